"""Compilation, and the vector widths that this processor would not choose."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import widemargin
from widemargin.machine.jit import source_stamp
from widemargin.machine.vectors import FEATURES

FIT = """
from reference import kkt_gap, noisy_classes, scores
from widemargin import SVC
from widemargin.machine.vectors import REGISTER_BYTES

X, y = noisy_classes(2200, 130)
model = SVC(C=10).fit(X, y)
assert kkt_gap(model, X, y) <= 2e-3
assert abs(model.decision_function(X) - scores(model, X, X, y)[:, 0]).max() < 1e-10
assert (model.predict(X) == (model.decision_function(X) > 0)).all()
print(REGISTER_BYTES)
"""


def python(code, **environment):
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | environment | {"PYTHONPATH": paths}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()


@pytest.mark.skipif(platform.machine() != "x86_64" or "+avx2" not in FEATURES, reason="needs hardware: AVX2")
@pytest.mark.parametrize(("cpu", "features", "width"), [("haswell", "+avx,+avx2,+fma", "32"), ("generic", "", "16")])
def test_narrower_vectors(cpu, features, width):
    assert python(FIT, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features) == width


def test_an_edit_to_a_callee_changes_the_name_of_cached_code(tmp_path):
    from widemargin.solvers.direct import advance

    package = shutil.copytree(Path(widemargin.__file__).parent, tmp_path / "copy", ignore=lambda *_: ["__pycache__"])
    assert advance.py_func.__qualname__.endswith(source_stamp(package))
    with (package / "machine" / "elementary.py").open("a") as file:
        file.write("# edited\n")
    assert not advance.py_func.__qualname__.endswith(source_stamp(package))


def test_importing_loads_no_peer_and_no_plotting():
    code = "import sys; from widemargin import SVC; print({'sklearn.svm', 'matplotlib'} & sys.modules.keys())"
    assert python(code) == "set()"
