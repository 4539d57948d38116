"""The record of a trained study."""

from typing import Any

import numpy as np

from widemargin.model.log_transform import LogTransform
from widemargin.model.preprocessing import Column, Inputs, Preprocessing, widths_of
from widemargin.model.tfidf import Tfidf
from widemargin.model.threshold import Threshold
from widemargin.model.whole import TASKS, Head, WholeModel
from widemargin.modelfile.container import Record, require
from widemargin.modelfile.parts import floats, places, scoring_from, scoring_record


def _column_record(column: Column) -> Record:
    keys = ("name", "categories", "missing", "unit", "decimal", "is_text", "day_first")
    return {key: getattr(column, key) for key in keys}


def _column_from(record: Record) -> Column:
    categories = None if record["categories"] is None else tuple(record["categories"])
    optional = {key: record[key] for key in ("is_text", "day_first") if key in record}
    return Column(record["name"], categories, tuple(record["missing"]), record["unit"], record["decimal"], **optional)


def _build_preprocessing_record(steps: Preprocessing) -> Record:
    log = steps.log_transform
    return {
        "fill": steps.fill,
        "centre": steps.centre,
        "factor": steps.factor,
        "log": log and {"inputs": log.indices, "origins": log.origins, "factors": log.factors},
        "indicators": np.array(steps.indicator_indices, np.intp),
        "text": [{"input": each.input_index, "terms": each.terms, "idf": each.idf} for each in steps.vectorizers],
    }


def _read_preprocessing(record: Record, inputs: Inputs) -> Preprocessing:
    """The keys `log`, `indicators` and `text` are optional."""
    levels, input_count = inputs.levels, len(inputs.levels)
    centre, factor = (floats(record[key], int(widths_of(levels).sum()), key) for key in ("centre", "factor"))
    fill = floats(record["fill"], input_count, "fill")
    require((fill[levels > 0] == levels[levels > 0]).all(), "fill")
    log_transform = None
    if log := record.get("log"):
        indices = places(log["inputs"], input_count, "log")
        log_transform = LogTransform(indices, *(floats(log[key], len(indices), key) for key in ("origins", "factors")))
        require(not levels[indices].any() and (log_transform.factors > 0).all(), "log")
    indicator_indices = places(record.get("indicators", np.empty(0, np.intp)), input_count, "indicators")
    vectorizers = tuple(
        Tfidf(each["input"], tuple(each["terms"]), floats(each["idf"], len(each["terms"]), "idf"))
        for each in record.get("text", ())
    )
    text_indices = [index for index, column in enumerate(inputs.columns) if column.is_text]
    require([each.input_index for each in vectorizers] == text_indices, "text")
    require(all(type(term) is str for each in vectorizers for term in each.terms), "terms")
    return Preprocessing(levels, fill, centre, factor, log_transform, tuple(indicator_indices.tolist()), vectorizers)


def study_record(model: WholeModel, summary: dict[str, Any]) -> Record:
    inputs, preprocessing, head = model.inputs, model.preprocessing, model.head
    return {
        "kind": "study",
        "task": model.task,
        "classes": model.classes,
        "target": model.target and _column_record(model.target),
        "table": {"header": model.header, "named": model.named, "ids": model.ids, "encoding": model.encoding},
        "inputs": {
            "columns": [_column_record(column) for column in inputs.columns],
            "indices": inputs.indices,
            "sparse": bool(inputs.sparse),
            "low": inputs.low,
            "high": inputs.high,
        },
        "preprocessing": _build_preprocessing_record(preprocessing),
        **scoring_record(model.decision, head.voting, head.calibration),
        "scale": head.scale,
        "shift": head.shift,
        "threshold": head.threshold and {"cut": head.threshold.cut, "weights": head.threshold.weights},
        "summary": summary,
    }


def study_from(record: Record) -> tuple[WholeModel, dict[str, Any]]:
    """The model and its summary."""
    given, steps, table, classes = record["inputs"], record["preprocessing"], record["table"], tuple(record["classes"])
    require(record["task"] in TASKS, "task")
    columns = tuple(map(_column_from, given["columns"]))
    indices = None if given["indices"] is None else places(given["indices"], np.inf, "indices")
    n_inputs = len(columns if indices is None else indices)
    low, high = (floats(given[key], n_inputs, key) for key in ("low", "high"))
    inputs = Inputs(columns, indices, bool(given["sparse"]), low, high)
    preprocessing = _read_preprocessing(steps, inputs)
    decision, voting, calibration = scoring_from(record, preprocessing.feature_count, len(classes))
    rule = record["threshold"]
    threshold = rule and Threshold(float(rule["cut"]), floats(rule["weights"], len(classes), "threshold"))
    head = Head(float(record["scale"]), float(record["shift"]), voting, calibration, threshold)
    if interval := record["summary"].get("prediction_interval"):
        require(0 <= interval["half_width"] < np.inf, "half_width")
    target = record["target"] and _column_from(record["target"])
    about = (classes, target, tuple(table["ids"]), tuple(table["header"]), bool(table["named"]), table["encoding"])
    return WholeModel(record["task"], inputs, preprocessing, decision, head, *about), record["summary"]
