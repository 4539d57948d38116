"""Write and read the model files of LIBSVM (Chang and Lin, 2011).

A file lists its classes in any order. Each pair's score speaks for the earlier class from above 0, and the earlier
class wins a tie of votes. So the order of the labels carries the order of ties.
"""

import io
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from widemargin.exporters.portable import Portable, dense
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.machine.warning import warn_caller
from widemargin.model.calibration import Calibration
from widemargin.model.decision import KernelExpansion
from widemargin.model.packing import coefficients_of, owners_of, packed, stored, unpacked
from widemargin.model.voting import Voting
from widemargin.model.whole import Head

_KERNELS = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}
_SETTINGS = {"linear": (), "poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_CLASSIFIERS, _OTHERS = ("c_svc", "nu_svc"), ("one_class", "epsilon_svr", "nu_svr")
_KEYS = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA probB prob_density_marks nr_sv"


class LibsvmModel(NamedTuple):
    family: str
    expansion: KernelExpansion
    owners: Index
    """Each vector's class. The vectors are sorted by it."""
    head: Head
    labels: Index


def _reordered(order: Index) -> tuple[Index, Floats]:
    """For each pair in a file that lists the classes in this `order`: our output, and the sign between the two."""
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    if len(order) == 2:
        return np.zeros(1, np.intp), np.where(first > second, 1.0, -1.0)
    return Voting(len(order)).duels[first, second - (second > first)], np.where(first < second, 1.0, -1.0)


def import_one_class_intercepts(intercepts: Floats) -> Floats:
    """Lower the intercept by one ulp: a score of exactly 0 is an outlier in LIBSVM, and an inlier here."""
    return np.nextafter(intercepts, -np.inf)


def refuse_what_is_lost(model: Portable) -> None:
    head, tables, labels = model.head, model.features.tables(), model.labels
    whole = labels.dtype.kind in "iuf" and all(label == int(label) and abs(label) < 2**31 for label in labels.tolist())
    scales = tables.keys() & {"centre", "factor", "shift"} and isinstance(model.decision, KernelExpansion)
    lost = {
        "imputing": "fill" in tables,
        "the encoding of categories": "code" in tables,
        "scaling": scales or tables.keys() & {"low", "high"} or model.features.norm,
        "a threshold on probabilities": head.threshold,
        "one-against-rest voting": head.voting and head.voting.against_rest,
        "break_ties": model.break_ties,
        "labels that are not whole numbers": len(labels) and not whole,
        "classes_ in descending or mixed order": whole and (labels[1:] < labels[:-1]).any(),
    }
    if names := [name for name, present in lost.items() if present]:
        raise ValueError(
            f"A LIBSVM model file cannot hold what this model needs: {', '.join(names)}. Export to C or ONNX instead."
        )


def _expansion(model: Portable) -> KernelExpansion:
    """A linear model's vectors are its weights, with any scaling folded in."""
    if isinstance(decision := model.decision, KernelExpansion):
        return decision
    features, weights = model.features, dense(decision.weights)
    intercepts = decision.intercepts + weights @ (features.shift - features.centre * features.factor)
    coef = coefficients_of(sp.csr_array(sp.identity(len(weights))))
    return KernelExpansion(intercepts, coef, KernelFunction("linear"), weights * features.factor)


def libsvm_text(model: Portable) -> str:
    """Feature k has index k + 1."""
    refuse_what_is_lost(model)
    decision, voting, calibration = _expansion(model), model.head.voting, model.head.calibration
    f, coef, intercepts, count = decision.function, decision.coef, decision.intercepts, decision.vectors.shape[0]
    owners, file_voting, more = np.zeros(count, np.intp), None, {}
    if model.family == "one_class":  # The inverse of `import_one_class_intercepts`.
        intercepts = np.nextafter(intercepts, np.inf)
    elif voting and model.family in _CLASSIFIERS:
        # Of two classes, the later wins a tie.
        order, file_voting = np.argsort(voting.ranks)[:: -1 if voting.n_classes == 2 else 1], Voting(voting.n_classes)
        outputs, signs = _reordered(order)
        coef, intercepts = coefficients_of(sp.csr_array(coef.matrix()[:, outputs] * signs)), intercepts[outputs] * signs
        owners = owners_of(coef, file_voting) if model.pairs else (coef.matrix().toarray()[:, 0] < 0).astype(np.intp)
        more["label"] = model.labels[order].astype(int)
        if calibration:
            more |= {"probA": -calibration.slopes[outputs], "probB": -calibration.offsets[outputs] * signs}
        more["nr_sv"] = np.bincount(owners, minlength=len(order))
    header = {"svm_type": model.family, "kernel_type": _KERNELS[f.name]}
    header |= {name: getattr(f, name) for name in _SETTINGS[f.name]}
    counts = {"nr_class": max(2, len(model.labels)), "total_sv": count, "rho": -intercepts}
    lines = [" ".join([key, *map(str, np.ravel(value).tolist())]) for key, value in (header | counts | more).items()]
    lines.append("SV")
    rows = np.argsort(owners, kind="stable")
    vectors = sp.csr_array(decision.vectors)[rows].sorted_indices()
    entries = list(map("{}:{!r}".format, (vectors.indices + 1).tolist(), vectors.data.tolist()))
    for line, (start, stop) in zip(
        packed(coef, file_voting, owners)[rows].tolist(), pairwise(vectors.indptr), strict=True
    ):
        lines.append(" ".join([*map(repr, line), *entries[start:stop]]) + " ")
    return "\n".join(lines) + "\n"


class _Header(dict[str, list[str]]):
    def __missing__(self, key: str) -> list[str]:
        raise ValueError(f"it has no `{key}` line")

    def numbers(self, key: str, count: int = 1, kind: type = float) -> Any:
        words = self[key]
        try:
            values: Any = np.array(list(map(kind, words)), kind)
        except (ValueError, OverflowError):
            values = np.empty(0)
        if len(values) != count or not np.isfinite(values).all():
            wanted = f"{count:,} {'whole ' if kind is int else ''}number{'s' * (count != 1)}"
            raise ValueError(f"`{key}` should have {wanted}, not {' '.join(words)[:60]!r}")
        return values

    def choice(self, key: str, allowed: Any) -> str:
        if (word := " ".join(self[key])) not in allowed:
            raise ValueError(f"its {key} is {word[:60]!r}, and only {', '.join(allowed)} can be read")
        return word


def _vectors(lines: list[tuple[int, list[str]]], n_coef: int) -> tuple[Floats, Any]:
    """The coefficients, and the vectors with a column for each index from 0."""
    try:
        coef = np.array([words[:n_coef] for _, words in lines], float).reshape(len(lines), n_coef)
        text = "".join(f"0 {' '.join(words[n_coef:])}\n" for _, words in lines)
        vectors = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
        if np.isfinite(coef).all() and np.isfinite(vectors.data).all():
            return coef, sp.csr_array(vectors)
    except (ValueError, OverflowError):
        pass
    if len(lines) > 1:  # Halve the lines until the faulty one is left.
        _vectors(lines[: len(lines) // 2], n_coef)
        _vectors(lines[len(lines) // 2 :], n_coef)
    raise ValueError(f"line {lines[0][0]} should have {n_coef} finite coefficient(s), then rising `index:value` pairs")


def _sized(vectors: Any, n_features: int | None, first_index: int | None) -> Any:
    from_zero = not vectors.indices.all()
    if (first := int(not from_zero) if first_index is None else first_index) and from_zero:
        raise ValueError("it uses index 0, so zero_based cannot be False")
    needed = int(vectors.indices.max(initial=first)) + 1 - first
    if n_features is not None and n_features < needed:
        raise ValueError(f"it uses {needed:,} features, more than n_features={n_features}")
    vectors = sp.csr_array(
        (vectors.data, vectors.indices - first, vectors.indptr), (vectors.shape[0], n_features or needed)
    )
    return stored(vectors)


def read_libsvm(text: str, n_features: int | None = None, first_index: int | None = None) -> LibsvmModel:
    lines = [(number, words) for number, line in enumerate(text.splitlines(), 1) if (words := line.split())]
    header = _Header()
    for number, (key, *words) in lines:
        if key == "SV":
            break
        if key == "solver_type":
            raise ValueError("it is LIBLINEAR's")
        if key not in _KEYS.split() or key in header:
            raise ValueError(f"line {number} starts with {key[:30]!r}, which is unknown or repeated")
        header[key] = words
    family = header.choice("svm_type", _CLASSIFIERS + _OTHERS)
    name = {theirs: ours for ours, theirs in _KERNELS.items()}[header.choice("kernel_type", _KERNELS.values())]
    settings = {key: header.numbers(key, 1, int if key == "degree" else float).item() for key in _SETTINGS[name]}
    k, total = (header.numbers(key, 1, int).item() for key in ("nr_class", "total_sv"))
    body = lines[len(header) + 1 :]
    if k < 2 or (k > 2 and family in _OTHERS):
        raise ValueError(f"nr_class is {k}, which a {family} model cannot have")
    if min(settings.get("gamma", 0), settings.get("degree", 0)) < 0 or settings.get("degree", 0) >= 2**31:
        raise ValueError("its gamma or degree is out of range")
    if len(body) != total or len(lines) == len(header):
        raise ValueError(f"total_sv is {total:,}, and {len(body):,} vectors follow an `SV` line. It may be cut short")
    intercepts, (table, vectors) = -header.numbers("rho", k * (k - 1) // 2), _vectors(body, k - 1)
    if family == "one_class":
        intercepts = import_one_class_intercepts(intercepts)
    decision = KernelExpansion(
        intercepts, coefficients_of(table), KernelFunction(name, **settings), _sized(vectors, n_features, first_index)
    )
    if family in _CLASSIFIERS:
        return _classifier(family, decision, header, table)
    if header.keys() & {"probA", "prob_density_marks"}:
        warn_caller(f"The file's estimate of this {family} model's uncertainty is not kept.")
    head, labels = (Head(voting=Voting(2)), [-1, 1]) if family == "one_class" else (Head(), [])
    return LibsvmModel(family, decision, np.zeros(total, np.intp), head, np.array(labels, np.intp))


def _classifier(family: str, decision: KernelExpansion, header: _Header, table: Floats) -> LibsvmModel:
    """With its classes sorted."""
    k = table.shape[1] + 1
    labels, order = np.unique(header.numbers("label", k, int), return_inverse=True)
    counts = header.numbers("nr_sv", k, int)
    if len(labels) < k or counts.min() < 0 or counts.sum() != len(table):
        raise ValueError("its labels repeat, or `nr_sv` does not add up to `total_sv`")
    (outputs, signs), listed = _reordered(order), np.arange(k).repeat(counts)
    back, rows = np.argsort(outputs), np.argsort(order[listed], kind="stable")
    matrix = sp.csr_array(unpacked(table, Voting(k), listed).matrix() * signs)[rows][:, back]
    coef = coefficients_of(matrix.sorted_indices() if k > 2 else matrix.toarray())
    decision = replace(
        decision, intercepts=(decision.intercepts * signs)[back], coef=coef, vectors=decision.vectors[rows]
    )
    calibration = None
    if header.keys() & {"probA", "probB"}:
        slopes, offsets = (-header.numbers(key, len(signs)) for key in ("probA", "probB"))
        calibration = Calibration(slopes[back], (offsets * signs)[back])
    voting = Voting(k, tie_order=tuple(order[:: -1 if k == 2 else 1].tolist()))
    return LibsvmModel(family, decision, order[listed][rows], Head(voting=voting, calibration=calibration), labels)
