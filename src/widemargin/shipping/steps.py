"""A pipeline's steps, or a study's preprocessing, as the `Features` that the writers take."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from widemargin.compression.anatomy import STEPS
from widemargin.exporters.features import Features
from widemargin.model.preprocessing import widths_of
from widemargin.model.whole import WholeModel

_MOST_FEATURES = 2**22


def features_of_study(model: WholeModel) -> Features:
    from widemargin.tables.numbers import parse  # An estimator needs no table library.

    steps, columns = model.preprocessing, model.inputs.columns
    if text_names := [column.name for column in columns if column.is_text]:
        raise ValueError(
            f"A model with text features ({', '.join(map(repr, text_names))}) cannot be exported: the C, ONNX and "
            "LIBSVM exports take numbers only. Predict from the model file, or train again with the text dropped."
        )
    source = np.arange(len(steps.levels)).repeat(widths_of(steps.levels))
    code = np.where(steps.levels[source] > 0, np.arange(len(source)) - steps.starts[source], -1)
    gaps = np.full((len(steps.levels), max((len(column.missing) for column in columns), default=0)), np.nan)
    for place, column in enumerate(columns):
        values = [written.by_point for written in map(parse, column.missing) if written and column.categories is None]
        gaps[place, : len(values)] = values
    fill = np.where(code >= 0, code == steps.fill[source], steps.fill[source])
    plain = Features.plain(len(steps.levels))
    if log := steps.log_transform:
        plain.log_origin[log.indices] = log.origins
        plain.log_factor[log.indices] = log.factors
    gaps = gaps[source][:, ~np.isnan(gaps).all(axis=0)]
    features = replace(plain.take(source), code=code, fill=fill, gaps=gaps).scaled(steps.centre, steps.factor)
    return features.append_indicators(steps.starts[list(steps.indicator_indices)])


def features_of_steps(steps: list[Any], n_features: int) -> Features:
    """`n_features` is what the estimator after them takes."""
    if n_features > _MOST_FEATURES:
        raise ValueError(f"The model has {n_features:,} features, and an export can take {_MOST_FEATURES:,}.")
    for step in steps:
        if type(step) not in STEPS.values():
            raise ValueError(
                f"A pipeline with {type(step).__name__} cannot be exported: its earlier steps must be among "
                f"{', '.join(STEPS)}. A study from widemargin.train exports the encoding of categories too."
            )
        check_is_fitted(step)
    features = Features.plain(getattr(steps[0], "n_features_in_", n_features) if steps else n_features)
    for step in steps:
        if features.norm:
            raise ValueError("A Normalizer can be exported only as the last step before the SVM.")
        if type(step) is Normalizer:
            features = replace(features, norm=step.norm)
        else:
            features = _imputed(features, step) if type(step) is SimpleImputer else _scaled(features, step)
    return features


def _scaled(features: Features, step: Any) -> Features:
    if type(step) is MinMaxScaler:
        features, limits = features.scaled(-step.min_ / step.scale_.astype(float), step.scale_), step.feature_range
    else:
        centre = step.mean_ if type(step) is StandardScaler and step.with_mean else getattr(step, "center_", None)
        factor = 1 if step.scale_ is None else 1 / step.scale_.astype(float)
        features, limits = features.scaled(0 if centre is None else centre, factor), (-1, 1)
    if type(step) in (MinMaxScaler, MaxAbsScaler) and getattr(step, "clip", False):
        return replace(
            features, **{name: np.clip(getattr(features, name), *limits) for name in ("fill", "low", "high")}
        )
    return features


def _imputed(features: Features, step: Any) -> Features:
    tables, n = features.tables(), len(features.source)
    by_value = isinstance(step.missing_values, int | float | np.number) and not np.isnan(step.missing_values)
    if "fill" in tables or (by_value and tables):
        raise ValueError("A pipeline can be exported with one SimpleImputer, which is first unless it looks for NaN.")
    fill = step.statistics_.astype(float)
    kept = np.flatnonzero(~np.isnan(fill))
    flagged = step.indicator_.features_ if step.add_indicator else kept[:0]
    features = replace(
        features, fill=fill, gaps=np.full((n, int(by_value)), step.missing_values if by_value else 0, float)
    )
    return features.append_indicators(flagged).take(np.append(kept, n + np.arange(len(flagged))))
