"""A model as an ONNX graph of ordinary tensor operators. ONNX's own SVM operators hold float32 only."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto, helper, numpy_helper

import widemargin
from widemargin.exporters.features import Features
from widemargin.exporters.portable import REALS, Portable, dense, squared_lengths
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.model.calibration import MIN_TOP_LOGIT, Calibration
from widemargin.model.decision import KernelExpansion
from widemargin.model.voting import Voting

_OPSET, _IR_VERSION = 17, 8
# Vectors with a smaller share of non-zeros than this stay sparse.
_SPARSE = 0.02
# The name of the node that fails, which a runtime's error quotes.
NO_LABEL = "no label, since an input or a score is NaN or infinite"


class _Graph:
    """`graph.Add(a, b)` adds a node, and returns the name of its result. An operand is such a name, or a constant."""

    def __init__(self, real: Any) -> None:
        self.real, self.kind = real, helper.np_dtype_to_tensor_dtype(np.dtype(real))
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _operand(self, given: Any) -> str:
        if isinstance(given, str):
            return given
        values = np.asarray(given)
        values = values.astype({"f": self.real, "i": np.int64}.get(values.dtype.kind, values.dtype))
        if values.dtype.kind == "f" and values.size > 1000 and np.array_equal(values, values.clip(0, 255).round()):
            return self.number(self.constant(values.astype(np.uint8)))
        return self.constant(values)

    def constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*operands: Any, result: str = "", **attributes: Any) -> str:
            result = result or f"{operator.lower()}{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, list(map(self._operand, operands)), [result], **attributes))
            return result

        return add

    def number(self, condition: str) -> str:
        return self.Cast(condition, to=self.kind)

    def total(self, values: str, axis: int, keep: bool = False) -> str:
        return self.ReduceSum(values, [axis], keepdims=int(keep))

    def sigmoid(self, logits: str) -> str:
        """Runtimes approximate the Sigmoid operator, and round small results to 0."""
        return self.Div(
            1.0, self.Add(1.0, self.Exp(self.Min(self.Neg(logits), 80.0 if self.real is np.float32 else 690.0)))
        )


def _features(g: _Graph, features: Features) -> str:
    tables = features.tables()
    given = x = g.Gather("X", features.source, axis=1) if "source" in tables else "X"
    if "code" in tables:
        x = g.Where(features.code >= 0, g.number(g.Equal(given, features.code.astype(float))), given)
    if "log_factor" in tables:
        scaled = g.Mul(g.Sub(x, features.log_origin), features.log_factor)
        x = g.Where(features.log_factor != 0, g.Mul(g.Sign(scaled), g.Log(g.Add(g.Abs(scaled), 1.0))), x)
    for name, operator in {"centre": g.Sub, "factor": g.Mul, "shift": g.Add, "low": g.Max, "high": g.Min}.items():
        x = operator(x, tables[name]) if name in tables else x
    if "fill" in tables:
        gap = g.IsNaN(given)
        for values in features.gaps.T:
            gap = g.Or(gap, g.Equal(given, values))
        x = g.Where(gap, features.fill, x)
    if features.norm:
        norm = {"l1": g.ReduceL1, "l2": g.ReduceL2, "max": g.ReduceMax}[features.norm](g.Abs(x), axes=[1])
        x = g.Div(x, g.Where(g.Equal(norm, 0.0), 1.0, norm))
    return x


def _faults(g: _Graph, values: str) -> str:
    """For each row, 0 if its values are all finite, and otherwise NaN."""
    return g.total(g.Sub(values, values), 1, keep=True)


def _products(g: _Graph, x: str, rows: Any) -> str:
    """`x @ rows.T`."""
    if not (sp.issparse(rows) and 0 < rows.nnz < _SPARSE * rows.shape[0] * rows.shape[1]):
        return g.MatMul(x, dense(rows).T.astype(float))
    entries = sp.coo_array(rows)
    terms = g.Mul(g.Gather(x, g.constant(entries.col.astype(np.int32)), axis=1), entries.data)
    zeros = g.Expand(0.0, g.Concat(g.Shape(x, end=1), [rows.shape[0]], axis=0))
    owners = g.Expand(g.constant(entries.row.astype(np.int32)), g.Shape(terms))
    return g.ScatterElements(zeros, owners, terms, axis=1, reduction="add")


def _kernel_values(g: _Graph, x: str, f: KernelFunction, vectors: Any) -> str:
    if f.name != "rbf":
        # onnxruntime would fuse a product and a factor, and round the factor to float32.
        inner = g.Add(_products(g, x, f.gamma * vectors), f.coef0)
        return g.Tanh(inner) if f.name == "sigmoid" else g.Pow(inner, float(f.degree))
    if not sp.issparse(vectors):  # Distances come from dot products, which lose the fewest digits about the centre.
        centre = vectors.mean(axis=0).astype(g.real)
        x, vectors = g.Sub(x, centre), vectors - centre
    # So far out, every kernel value is 0. Farther, squares would overflow, and their difference be NaN.
    farthest = 1e15 if g.real is np.float32 else 1e150
    x = g.Min(g.Max(x, -farthest), farthest)
    lengths = g.Add(g.total(g.Mul(x, x), 1, keep=True), squared_lengths(vectors))
    return g.Exp(g.Mul(g.Max(g.Sub(lengths, g.Mul(_products(g, x, vectors), 2.0)), 0.0), -f.gamma))


def _balanced(coef: Floats) -> Index:
    """An order in which the two signs take turns, so that a running sum, and with it its rounding, stays small."""
    order, reach = np.random.default_rng(0).permutation(len(coef)), np.zeros(len(coef))
    for side in (order[coef[order] > 0], order[coef[order] < 0]):
        reach[side] = np.abs(coef[side].cumsum() - coef[side] / 2)
    return reach.argsort(kind="stable")


def _outputs(g: _Graph, x: str, model: Portable) -> str:
    decision, pairs = model.decision, model.pairs
    if not isinstance(decision, KernelExpansion):
        return g.Add(_products(g, x, decision.weights), decision.intercepts)
    order = _balanced(model.coefficients[:, 0])
    values, table = _kernel_values(g, x, decision.function, decision.vectors[order]), model.coefficients[order]
    if not pairs:
        return g.Add(g.MatMul(values, table), decision.intercepts)
    parts = []
    for owner in range(pairs.n_classes):
        own = np.flatnonzero(model.owners[order] == owner)
        coef = table[own] if len(own) else np.zeros((1, pairs.n_classes - 1))
        parts.append(g.MatMul(g.Gather(values, own if len(own) else [0], axis=1), coef))
    sides = np.argsort(pairs.duels.ravel(), kind="stable").reshape(-1, 2)
    return g.Add(g.total(g.Gather(g.Concat(*parts, axis=1), sides, axis=1), 2), decision.intercepts)


def _first(pairs: Voting) -> Any:
    """For each class and each of its duels, whether the output speaks for it."""
    return pairs.positive[pairs.duels] == np.arange(pairs.n_classes)[:, None]


def _for_each_class(g: _Graph, pairs: Voting, values: str) -> str:
    """A value of each pair, signed for each class: rows by classes by rivals."""
    return g.Mul(g.Gather(values, pairs.duels, axis=1), np.where(_first(pairs), 1.0, -1.0))


def _votes(g: _Graph, pairs: Voting, first_wins: str) -> str:
    won = g.total(_for_each_class(g, pairs, g.number(first_wins)), 2)
    return g.Add(won, (~_first(pairs)).sum(axis=1).astype(float))


def _coupled(g: _Graph, calibration: Calibration, pairs: Voting, logits: str) -> str:
    """The system of `model.calibration`, solved by Gauss-Jordan elimination, since ONNX has no solver."""
    k = pairs.n_classes
    loses = g.Max(g.sigmoid(g.Neg(_for_each_class(g, pairs, logits))), 1e-7)
    both = g.Sub(1.0, g.Mul(g.Max(g.sigmoid(logits), 1e-7), g.Max(g.sigmoid(g.Neg(logits)), 1e-7)))
    diagonal = g.Add(g.total(g.Mul(loses, loses), 2), 1 + 1e15 * calibration.absent(pairs))
    places = np.full((k, k + 1), k + len(pairs.positive))  # The last column is the right-hand side, of ones.
    places[pairs.positive, pairs.negative] = places[pairs.negative, pairs.positive] = k + np.arange(len(pairs.positive))
    places[range(k), range(k)] = range(k)
    system = g.Gather(g.Pad(g.Concat(diagonal, both, axis=1), [0, 0, 0, 1], 1.0), places, axis=1)
    for pivot in range(k):
        row = g.Gather(system, [pivot], axis=1)
        row = g.Div(row, g.Gather(row, [pivot], axis=2))
        cleared = g.Sub(system, g.Mul(g.Gather(system, [pivot], axis=2), row))
        system = g.Add(cleared, g.Mul(row, (np.arange(k) == pivot)[:, None] * 1.0))
    return g.Max(g.Gather(system, k, axis=2), 1e-15)


def _probabilities(g: _Graph, model: Portable, calibration: Calibration, outputs: str) -> str:
    logits = g.Add(g.Mul(outputs, calibration.slopes), calibration.offsets)
    if len(model.labels) == 2:
        return g.sigmoid(g.Concat(g.Neg(logits), logits, axis=1))
    if not model.pairs:
        logits = g.Sub(logits, g.Min(g.Sub(g.ReduceMax(logits, axes=[1]), MIN_TOP_LOGIT), 0.0))
    chances = _coupled(g, calibration, model.pairs, logits) if model.pairs else g.sigmoid(logits)
    if calibration.temperature != 1:
        ratios = g.Div(chances, g.ReduceMax(chances, axes=[1]))
        chances = g.Exp(g.Mul(g.Log(ratios), 1 / calibration.temperature))
    return g.Div(chances, g.total(chances, 1, keep=True))


def _classify(g: _Graph, model: Portable, outputs: str) -> dict[str, str]:
    """The chosen class numbers, the scores and any probabilities."""
    head, pairs, results = model.head, model.pairs, {}
    assert head.voting is not None
    if head.calibration:
        results["probabilities"] = _probabilities(g, model, head.calibration, outputs)
    merits = scores = outputs
    if pairs and (model.shown == "classes" or model.break_ties):
        sums = g.total(_for_each_class(g, pairs, outputs), 2)
        squeezed = g.Div(sums, g.Mul(g.Add(g.Abs(sums), 1.0), 3.0))
        merits = g.Add(_votes(g, pairs, g.GreaterOrEqual(outputs, 0.0)), squeezed)
        scores = merits if model.shown == "classes" else outputs
    if len(model.labels) == 2:
        second = (g.Greater if head.voting.ranks[1] else g.GreaterOrEqual)(outputs, head.boundary)
        chosen = g.Cast(second, to=TensorProto.INT64)
    else:
        if head.threshold:
            merits = g.Mul(results["probabilities"], head.threshold.weights)
        elif pairs and not model.break_ties:
            merits = g.Sub(_votes(g, pairs, g.Greater(outputs, 0.0)), pairs.ranks / pairs.n_classes)
        chosen = g.ArgMax(merits, axis=1)
    if model.shown == "own":
        leads = g.ReduceMin(_for_each_class(g, pairs, outputs), axes=[2], keepdims=0) if pairs else outputs
        scores = g.GatherElements(leads, chosen, axis=1)
    # No label can stand for NaN, so the run must fail. Such a row makes the target shape too long, which is an error
    # in every execution provider. An out-of-range index is not: some providers clamp it.
    invalid_count = g.total(g.Cast(g.IsNaN(_faults(g, outputs)), to=TensorProto.INT64), 0)
    label = g.Reshape(chosen, g.Add(g.Shape(chosen, end=1), invalid_count), name=NO_LABEL)
    return {"label": label, "scores": scores} | results


def onnx_model(model: Portable, precision: str, name: str) -> Any:
    g = _Graph(REALS[precision])
    outputs, labels = _outputs(g, _features(g, model.features), model), model.labels
    given = g.Where(g.IsNaN("X"), 0.0, "X") if "fill" in model.features.tables() else "X"
    outputs = g.Add(outputs, _faults(g, given))
    results = _classify(g, model, outputs) if len(labels) else {"value": g.Reshape(outputs, [-1]), "scores": outputs}
    kinds, widths = dict.fromkeys(results, g.kind), {"probabilities": [len(labels)], "scores": [model.n_scores]}
    if model.n_scores == 1:
        results["scores"], widths["scores"] = g.Reshape(results["scores"], [-1]), []
    if len(labels):
        table = g.constant(labels.astype({"U": object, "i": np.int64}.get(labels.dtype.kind, labels.dtype)))
        kinds["label"] = g.constants[-1].data_type
        results["label"] = g.Gather(table, results["label"])
    ends = [
        helper.make_tensor_value_info(g.Identity(source, result=end), kinds[end], ["N", *widths.get(end, [])])
        for end, source in results.items()
    ]
    start = helper.make_tensor_value_info("X", g.kind, ["N", model.features.n_inputs])
    built = helper.make_model(
        helper.make_graph(g.nodes, name, [start], ends, g.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="widemargin",
        producer_version=widemargin.__version__,
    )
    inputs = [{"name": column.name, "categories": column.categories} for column in model.columns]
    helper.set_model_props(built, {"inputs": json.dumps(inputs), "classes": json.dumps(labels.tolist())})
    return built
