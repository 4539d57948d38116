import ctypes
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import widemargin as wm

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"]


def call(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_c(exported, rows, n_scores, n_classes):
    """Labels or values, scores and probabilities, from the compiled code."""
    header, source, _ = exported.files
    call("gcc", *STRICT, "-shared", "-fPIC", source, "-lm", "-o", source.with_suffix(".so"))
    library, name = ctypes.CDLL(source.with_suffix(".so")), header.stem
    real = {"float": np.float32, "double": np.float64}[exported.precision]
    rows, predict = np.ascontiguousarray(rows, real), library[f"{name}_predict"]
    predict.restype = ctypes.c_int if n_classes else np.ctypeslib.as_ctypes_type(real)
    predictions = np.array([predict(row.ctypes) for row in rows])
    if not n_classes:
        return predictions, predictions, None
    scores, chances = np.zeros((len(rows), n_scores), real), np.zeros((len(rows), n_classes), real)
    for arrays in zip(rows, scores, chances, strict=True):
        library[f"{name}_evaluate"](
            *[array.ctypes for array in arrays][: 3 if "probabilities" in header.read_text() else 2]
        )
    labels = np.array([label.decode() for label in (ctypes.c_char_p * n_classes).in_dll(library, f"{name}_labels")])
    return labels[predictions], scores.squeeze(1) if n_scores == 1 else scores, chances


def run_onnx(exported, rows):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(exported.files[0], full_check=True)
    assert {node.domain for node in onnx.load(exported.files[0]).graph.node} == {""}
    session = runtime.InferenceSession(exported.files[0])
    found = session.run(None, {"X": rows.astype(np.float32 if exported.precision == "float" else np.float64)})
    return dict(zip([output.name for output in session.get_outputs()], found, strict=True))


@pytest.fixture
def program():
    """Runs a system program, and returns what it prints."""
    return call


@pytest.fixture(params=["c", "onnx"])
def export_format(request):
    """Each format is a test of its own, so that C still runs where onnxruntime is not installed."""
    if request.param == "onnx":
        pytest.importorskip("onnxruntime")
    return request.param


@pytest.fixture
def ship(export_and_compare, export_format):
    """Exports a model in the test's format, runs it on rows, and compares with the model's own answers."""
    return partial(export_and_compare, to=export_format)


@pytest.fixture
def export_and_compare(tmp_path_factory):
    def export_and_compare(model, asked, to, tolerance=None, **options):
        rows = model.raw_rows(asked) if hasattr(model, "raw_rows") else asked
        rows = rows.toarray() if sp.issparse(rows) else np.asarray(rows, float)
        exported = wm.export(model, tmp_path_factory.mktemp(to) / "out", to, **options)
        python = exported.model
        predictions = python.predict(asked)
        classes = getattr(python, "classes_", () if predictions.dtype.kind == "f" else (-1, 1))
        scores = python.decision_function(asked) if len(classes) else predictions
        if to == "c":
            labels, found, chances = run_c(exported, rows, scores[0].size, len(classes))
            assert "self-test" in exported.checked_by
            predictions = np.array(list(map(str, predictions))) if len(classes) else predictions
        else:
            outputs = run_onnx(exported, rows)
            labels, found = outputs["label" if len(classes) else "value"], outputs["scores"]
            chances = outputs.get("probabilities")
        error = tolerance or {"float": 3e-4, "double": 1e-8}[exported.precision]
        assert found.shape == scores.shape
        np.testing.assert_allclose(
            found,
            scores,
            rtol=1e-6 * (exported.precision == "float"),
            atol=error * max(1, np.std(scores)),
        )
        if len(classes):
            assert labels.tolist() == predictions.tolist()
        else:
            np.testing.assert_array_equal(labels, found)
        if python.model.head.calibration if hasattr(python, "raw_rows") else hasattr(python, "predict_proba"):
            np.testing.assert_allclose(chances, python.predict_proba(asked), atol=error)
        return exported

    return export_and_compare
