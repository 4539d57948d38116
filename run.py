#!/usr/bin/env python3
"""Run a job in the project's own environment, which is made in .venv on first use.

python run.py example           train on the breast cancer data, and write a model and a report
python run.py test [ARGS]       run the tests; ARGS go to pytest
python run.py lint              run ruff, mypy and the layer contract
python run.py benchmark [ARGS]  time widemargin beside its peers; see --help
python run.py cluster           fit data larger than a worker's memory on a local Dask cluster
python run.py gpu               run the GPU's tests, then time it beside the processor
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# Each job's extras, and its commands. The caller's arguments go to the last one.
JOBS = {
    "example": ("", [["widemargin", "train", "--example", "wdbc"]]),
    "test": ("[dev]", [["pytest"]]),
    "lint": ("[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
    "benchmark": ("[benchmark]", [["python", "-m", "benchmarks"]]),
    "cluster": ("[benchmark,dask]", [["python", "-m", "benchmarks.cluster"]]),
    "gpu": ("[dev,gpu]", [["pytest", "-rs", "tests/beyond/test_device.py"], ["python", "-m", "benchmarks.gpu"]]),
}


def call(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install(extras):
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    prefix = f"installed-{sys.implementation.cache_tag}"
    marker = ENVIRONMENT / f"{prefix}-{digest[:12]}"
    if marker.exists():
        return
    print(f"Installing widemargin{extras} into {ENVIRONMENT.name} ...", file=sys.stderr, flush=True)
    if not any(ENVIRONMENT.glob(f"{prefix}-*")):  # Missing, incomplete, or created by another Python version.
        venv.create(ENVIRONMENT, with_pip=True, clear=True)
    call("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
    marker.touch()


def main():
    if sys.version_info < (3, 14):
        sys.exit("widemargin needs Python 3.14 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    extras, commands = JOBS[sys.argv[1]]
    install(extras)
    for command in commands[:-1]:
        call(*command)
    call(*commands[-1], *sys.argv[2:])


if __name__ == "__main__":
    main()
