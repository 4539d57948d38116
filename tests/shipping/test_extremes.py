"""Exports at the edges: inputs that have no answer, huge values, narrow kernels and unusual labels."""

import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import widemargin as wm

RAW, y = load_wine(return_X_y=True)
X = StandardScaler().fit_transform(RAW)


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize(
    ("model", "values"),
    [
        (wm.SVC(), ["nan", "inf"]),
        (wm.SVC(kernel="sigmoid", probability=True), ["-inf"]),
        (wm.OneClassSVM(), ["nan", "-inf"]),
        (wm.SVR(), ["nan", "inf"]),
        (make_pipeline(SimpleImputer(), MinMaxScaler(clip=True), wm.LinearSVC()), ["inf", "-inf"]),
    ],
    ids=["rbf", "sigmoid", "one-class", "regression", "imputed"],
)
def test_what_python_refuses_gets_no_answer(model, values, precision, export_format, program, tmp_path):
    model, classifies = model.fit(X, y), hasattr(model, "decision_function")
    exported = wm.export(model, tmp_path / "out", export_format, precision=precision)
    if export_format == "c":
        source = """#include <stdio.h>
            #include <stdlib.h>
            #include "out/model.h"
            int main(int n, char **v) { model_real x[13] = {0, atof(v[1])}; printf("%f", (double)model_predict(x)); }"""
        program("gcc", "-O2", "-xc", "-", "out/model.c", "-lm", "-o", "main", input=source, cwd=tmp_path)
    else:
        session = pytest.importorskip("onnxruntime").InferenceSession(exported.files[0])
    for value in values:
        rows = np.zeros((2, 13), {"float": np.float32, "double": np.float64}[precision])
        rows[1, 1] = value
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(rows)
        if export_format == "c":
            np.testing.assert_equal(float(program(tmp_path / "main", value)), -1 if classifies else np.nan)
        elif classifies:
            with pytest.raises(Exception, match="NaN or infinite"):
                session.run(None, {"X": rows})
        else:
            assert np.isnan(session.run(None, {"X": rows})[0]).tolist() == [False, True]


@pytest.mark.parametrize("row_count", [1, 3])
def test_onnx_rejects_nan_when_gather_clamps_indices(row_count, tmp_path):
    pytest.importorskip("onnxruntime")
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    class Gather(OpRun):
        op_domain = ""

        def _run(self, values, indices, axis=0):
            return (np.take(values, indices, axis=axis, mode="clip"),)

    model, rows = wm.SVC().fit(X, y), X[:row_count].copy()
    path = wm.export(model, tmp_path / "model.onnx", "onnx", precision="double").files[0]
    evaluator = ReferenceEvaluator(str(path), new_ops=[Gather])
    assert evaluator.run(["label"], {"X": rows})[0].tolist() == model.predict(rows).tolist()
    rows[-1, 0] = np.nan
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="reshape"):
        evaluator.run(["label"], {"X": rows})


@pytest.mark.parametrize(
    ("precision", "flags", "message"),
    [
        ("float", "-ffast-math", "-ffast-math"),
        ("float", "-ffinite-math-only", "-ffinite-math-only"),
        ("double", "-ffinite-math-only", "-ffinite-math-only"),
        ("double", "-funsafe-math-optimizations", "compensated sums"),
        ("double", "-fsingle-precision-constant", "constants_must_be_double"),
        ("double", "-U__DBL_MANT_DIG__ -D__DBL_MANT_DIG__=24", "64-bit double"),
        ("float", "-U__DBL_MANT_DIG__ -D__DBL_MANT_DIG__=24 -fsingle-precision-constant", None),
    ],
)
def test_c_does_not_compile_with_unsafe_arithmetic(precision, flags, message, program, tmp_path):
    program("gcc", "--version")
    source = wm.export(wm.SVC().fit(X, y), tmp_path, "c", precision=precision).files[1]
    result = subprocess.run(["gcc", "-fsyntax-only", *flags.split(), source], capture_output=True, text=True)
    assert (result.returncode == 0) == (message is None)
    assert (message or "") in result.stderr


@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
@pytest.mark.parametrize("passes_rows", [False, True])
def test_one_class_export_keeps_labels_of_training_rows(ship, kernel, passes_rows):
    model = make_pipeline(MinMaxScaler(), wm.OneClassSVM(kernel=kernel, nu=0.3, tol=1e-9)).fit(RAW)
    assert ship(model, RAW, X=RAW if passes_rows else None).difference.labels == 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_boundary_row_among_many_selects_double(ship, n_classes):
    model = wm.SVC().fit(X, y % n_classes)
    lower, upper = X[0], X[100]
    for _ in range(32):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if model.predict([middle]) == model.predict([lower]) else (lower, middle)
    assert ship(model, X, X=X).precision == "float"
    exported = ship(model, np.array([lower, upper]), X=np.vstack([X.repeat(100, axis=0), lower]))
    assert exported.precision == "double"
    assert "decision boundary" in exported.why_double


def test_string_dtype_labels_are_exported(ship):
    ship(wm.SVC().fit(X, np.array(["a", "bb", "東"], np.dtypes.StringDType())[y]), X)


@pytest.mark.parametrize(("precision", "huge"), [("float", 3e38), ("double", 1e150)])
def test_a_huge_value_is_an_outlier(ship, precision, huge):
    ship(wm.OneClassSVM().fit(X), np.vstack([np.eye(13) * huge, np.eye(13) * -huge]), precision=precision)


def test_an_overflow_in_float_leads_to_double(ship):
    assert ship(wm.SVC().fit(X * 1e40, y), X * 1e40).precision == "double"


def test_huge_negative_values_are_checked_like_any_others(ship):
    model = wm.SVR(C=1e35, epsilon=0, tol=1e32).fit(X, -1e35 * (y + 2))
    assert ship(model, X).difference.score


@pytest.mark.parametrize("gamma", [1e2, 1e4, 1e6])
def test_a_narrow_kernel_is_checked_within_its_reach(ship, gamma):
    ship(wm.SVC(gamma=gamma).fit(X, y), X, tolerance=3e-4)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_class_with_no_weight_does_not_cost_double(ship, multi_class):
    model = wm.SVC(class_weight={0: 0}, multi_class=multi_class, probability=True, random_state=0).fit(X, y)
    assert ship(model, X).precision == "float"


def test_labels_past_the_largest_signed_integer(ship):
    ship(wm.SVC().fit(X, y.astype(np.uint64) + np.uint64(2**63)), X)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_dates_as_labels_become_text(export_and_compare, export_format, unit, tmp_path):
    model = wm.SVC().fit(X, y.astype(f"datetime64[{unit}]"))
    if export_format == "c":
        export_and_compare(model, X, "c")
        return
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(wm.export(model, tmp_path / "onnx", "onnx", precision="double").files[0])
    assert session.run(None, {"X": X})[0].tolist() == model.predict(X).astype(str).tolist()


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC()], ids=str)
def test_a_wide_model_has_a_short_self_test(export_and_compare, model):
    rows = sp.hstack([sp.csr_array((len(X), 50_000)), sp.csr_array(X)], "csr")
    exported = export_and_compare(model.fit(rows, y), rows[::20], "c")
    assert exported.files[2].stat().st_size < 10_000
