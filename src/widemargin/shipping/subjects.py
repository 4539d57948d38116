"""The model to export: its portable form, and its own answers, which the export must match."""

import copy
import sys
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_array

from widemargin.cluster.blocks import is_dask
from widemargin.compression.anatomy import decision_of, is_study, joined, on_processor, steps_of
from widemargin.compression.sampling import some_rows
from widemargin.exporters.portable import Portable, Results
from widemargin.kernels.layout import Floats
from widemargin.kernels.samples import Matrix, slice_rows
from widemargin.model.compressed import Compression
from widemargin.model.decision import KernelExpansion
from widemargin.model.packing import folded
from widemargin.model.preprocessing import Column
from widemargin.model.voting import Voting
from widemargin.model.whole import Head
from widemargin.shipping.converting import FAMILIES, from_sklearn, is_sklearn_svm
from widemargin.shipping.steps import features_of_steps, features_of_study

_MAX_DASK_ROWS = 20_000


class Subject(ABC):
    model: Any
    portable: Portable
    compression: Compression | None
    vectors: Matrix | None
    """Rows of features that the model holds, even if it does not need them to predict."""

    @abstractmethod
    def rows(self, X: Any) -> Matrix:
        """What `predict` takes, as the export takes it, in a random order. Of a Dask collection, a sample."""

    @abstractmethod
    def compute_features(self, inputs: Matrix) -> Matrix:
        """Apply Python's own preprocessing, which keeps sparse rows sparse."""

    @abstractmethod
    def results(self, inputs: Floats) -> Results: ...


def subject_of(model: Any) -> Subject:
    if is_study(model):
        return _Study(model)
    return _Estimator(from_sklearn(model) if is_sklearn_svm(steps_of(model)[-1][1]) else model)


class _Study(Subject):
    def __init__(self, study: Any) -> None:
        self.model, self.compression, whole = study, getattr(study, "compression_", None), study.model
        head, decision, self.vectors = whole.head, folded(whole.decision), getattr(whole.decision, "vectors", None)
        decision = replace(decision, intercepts=decision.intercepts * head.scale + head.shift)
        if isinstance(decision, KernelExpansion):
            decision = replace(decision, coef=decision.coef._replace(values=decision.coef.values * head.scale))
        else:
            decision = replace(decision, weights=decision.weights * head.scale)
        labels = study.classes_ if whole.classes else np.empty(0)
        columns = whole.inputs.columns or tuple(map(Column, whole.inputs.names))
        shown, head = "own" if len(labels) > 2 else "outputs", replace(head, scale=1.0, shift=0.0)
        self.portable = Portable(features_of_study(whole), decision, head, labels, columns, shown)

    def rows(self, X: Any) -> Matrix:
        return some_rows(self.model.raw_rows(X), sys.maxsize)

    def compute_features(self, inputs: Matrix) -> Matrix:
        return self.model.model.preprocessing.features(inputs)

    def results(self, inputs: Floats) -> Results:
        features, raw = self.portable.features, inputs.copy()
        rows, places = np.nonzero((inputs[:, features.source, None] == features.gaps).any(axis=2))
        raw[rows, features.source[places]] = np.nan  # As reading a table does.
        predictions, scores, probabilities = self.model.model.answers(raw)
        return Results(predictions, scores[:, None], raw[:, :0] if probabilities is None else probabilities)


class _Estimator(Subject):
    def __init__(self, model: Any) -> None:
        steps = steps_of(model)
        first, last = steps[0][1], steps[-1][1]
        decision = folded(decision_of(last, "exported"))
        self.model, self.compression = joined(steps, last), getattr(last, "compression_", None)
        self._judge = joined(steps, on_processor(last))
        self.vectors = getattr(last, "support_vectors_", getattr(last, "components_", None))
        width = (decision.vectors if isinstance(decision, KernelExpansion) else decision.weights).shape[1]
        features = features_of_steps([step for _, step in steps[:-1]], width)
        columns = tuple(map(Column, getattr(first, "feature_names_in_", ())))
        family = FAMILIES.get(type(last).__name__, "epsilon_svr" if is_regressor(last) else "c_svc")
        self.portable = Portable(features, decision, Head(), np.empty(0), columns, family=family)
        if is_classifier(last):
            voting, classes = last._voting, last.classes_
            if len(set(classes.tolist())) < len(classes):
                raise ValueError(f"classes_ must be distinct to be exported. Got {classes.tolist()[:12]} instead.")
            self._classes = classes
            if voting.n_classes == 2 and not hasattr(last, "kernel"):
                voting = replace(voting, tie_order=(0, 1))  # As in LinearSVC.
            self.portable = replace(
                self.portable,
                head=Head(voting=voting, calibration=last._calibration if hasattr(last, "predict_proba") else None),
                labels=classes.astype(str) if classes.dtype.kind in "mM" else np.array(classes.tolist()),
                shown="classes" if voting.by_pairs and last.decision_function_shape == "ovr" else "outputs",
                break_ties=voting.by_pairs and bool(last.break_ties),
            )
        elif not is_regressor(last):
            self._classes = np.array([-1, 1])
            self.portable = replace(self.portable, head=Head(voting=Voting(2)), labels=self._classes)

    def rows(self, X: Any) -> Matrix:
        X = some_rows(X, _MAX_DASK_ROWS if is_dask(X) else sys.maxsize)
        self._judge.predict(copy.deepcopy(slice_rows(X, 0, 1)))  # It checks the width, and the names and their order.
        return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")

    def compute_features(self, inputs: Matrix) -> Matrix:
        *steps, (_, last) = steps_of(self._judge)
        features = inputs.copy()  # A step may work in place.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            for _, step in steps:
                features = step.transform(features)
            return last._asked(features)

    def results(self, inputs: Floats) -> Results:
        model, none = self._judge, inputs[:, :0]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            predictions = model.predict(inputs.copy())  # A step may work in place.
            if not len(self.portable.labels):
                return Results(predictions, predictions[:, None], none)
            scores = model.decision_function(inputs.copy()).reshape(len(inputs), -1)
            chances = model.predict_proba(inputs.copy()) if self.portable.head.calibration else none
        return Results((predictions[:, None] == self._classes).argmax(axis=1), scores, chances)
