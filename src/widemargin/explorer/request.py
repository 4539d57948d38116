"""A validated request to fit a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from widemargin.explorer.datasets import MAX_CLASSES, MAX_POINTS, format_generator_code
from widemargin.explorer.kernels import KERNEL_PARAMS, EstimatorArguments, build_arguments
from widemargin.kernels.layout import Floats
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION

MODELS = {
    CLASSIFICATION: ["SVC", "NuSVC", "LinearSVC", "ApproximateSVC", "OneClassSVM"],
    REGRESSION: ["SVR", "NuSVR", "LinearSVR", "ApproximateSVR"],
    NOVELTY: ["OneClassSVM"],
}
_PARAMS = ("kernel", "C", "nu", "epsilon", "gamma", "degree", "coef0", "n_components", "class_weight", "multi_class")


def _list_active_params(model_name: str) -> dict[str, list[str]]:
    """Return, for each kernel, the parameters that affect this model."""
    defaults = getattr(widemargin, model_name)().get_params()
    if defaults.get("multi_class") != "ovo":
        defaults.pop("multi_class", None)
    kernel_params = {name for names in KERNEL_PARAMS.values() for name in names}
    return {
        kernel: [name for name in _PARAMS if name in defaults and (name in names or name not in kernel_params)]
        for kernel, names in KERNEL_PARAMS.items()
    }


ACTIVE_PARAMS = {name: _list_active_params(name) for names in MODELS.values() for name in names}


def _parse_points(rows: Any, class_count: int) -> Floats:
    points = np.array(rows, np.float64).reshape(len(rows), 3)
    if len(points) > MAX_POINTS:
        raise ValueError(f"The page holds up to {MAX_POINTS:,} points; got {len(points):,}.")
    if not (np.isfinite(points).all() and np.isin(points[:, 2], range(max(class_count, 1))).all()):
        raise ValueError("Each point must be two finite numbers and a class index.")
    return points


def _parse_params(settings: dict[str, Any], classes: list[Any], train: Floats) -> dict[str, Any]:
    params = {name: settings[name] for name in ACTIVE_PARAMS[settings["model"]][settings["kernel"]]}
    if isinstance(params.get("class_weight"), list):
        class_index, weight = params["class_weight"]
        params["class_weight"] = {classes[class_index]: weight} if class_index in train[:, 2] else None
    if len(classes) < 3:
        params.pop("multi_class", None)
    return {name: value for name, value in params.items() if value is not None}


@dataclass(frozen=True)
class FitRequest:
    model_name: str
    arguments: EstimatorArguments
    is_scaled: bool
    train: Floats
    test: Floats
    classes: list[Any]
    axes: list[str]
    bounds: Floats
    generator_code: str | None
    """The code that generates the points, if they are an unedited built-in sample."""
    lifted_class: int | None
    """The index of the class whose score is drawn as a height."""
    use_vector_shading: bool

    @classmethod
    def from_json(cls, message: dict[str, Any]) -> "FitRequest":
        settings = message["settings"]
        classes = list(message["classes"])
        if len(classes) > MAX_CLASSES or not all(isinstance(label, str | int) for label in classes):
            raise ValueError(f"classes must be at most {MAX_CLASSES} strings or integers.")
        train = _parse_points(message["train"], len(classes))
        params = _parse_params(settings, classes, train)
        if "SVC" in settings["model"] and len(np.unique(train[:, 2])) < 2:
            raise ValueError("Add points of at least two classes to fit a model.")
        if not len(train):
            raise ValueError("Add points to fit a model.")
        x_name, y_name = map(str, message["axes"])
        return cls(
            model_name=settings["model"],
            arguments=build_arguments(params),
            is_scaled=bool(settings.get("scaled")),
            train=train,
            test=_parse_points(message["test"], len(classes)),
            classes=classes,
            axes=[x_name, y_name],
            bounds=np.array(message["bounds"], np.float64).reshape(2, 2),
            generator_code=format_generator_code(message["source"]) if message.get("source") else None,
            lifted_class=message.get("liftedClass"),
            use_vector_shading=bool(message.get("useVectorShading")),
        )

    @property
    def is_regression(self) -> bool:
        return self.model_name in MODELS[REGRESSION]

    def build_model(self) -> Any:
        svm = getattr(widemargin, self.model_name)(**self.arguments.values)
        return make_pipeline(StandardScaler(), svm) if self.is_scaled else svm

    def split_points(self, points: Floats) -> tuple[Floats, Any]:
        """Return the points as `X` and `y`."""
        if self.is_regression:
            return points[:, :1], points[:, 1]
        return points[:, :2], np.array(self.classes)[points[:, 2].astype(np.intp)]
