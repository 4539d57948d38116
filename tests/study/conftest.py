import numpy as np
import pandas as pd
import pytest

import widemargin
from widemargin.cli.main import main


def make_patients(n=150, seed=0):
    rng = np.random.default_rng(seed)
    size, ward = rng.normal(20, 5, n).round(2), rng.choice(["north", "south", "none"], n)
    risk = (size - 21) / 2 + 1.5 * (ward == "south") + rng.normal(size=n)
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04}" for number in range(n)],
            "size": size,
            "cost": rng.normal(1500, 2000, n).round(1),
            "ward": ward,
            "diagnosis": np.where(risk > 1, "malignant", "benign"),
        }
    )


@pytest.fixture(scope="session")
def patients():
    """Makes a table with an id, two numbers, a category and two classes."""
    return make_patients


@pytest.fixture(scope="session")
def study():
    return widemargin.train(make_patients(), "diagnosis")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
