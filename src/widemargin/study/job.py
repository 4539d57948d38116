"""The whole job, from a table to a judged model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.estimators.inputs import check_fits
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION
from widemargin.modelfile.container import PathLike, check_outputs
from widemargin.report.evaluation import Method, describe_evaluation
from widemargin.report.findings import Aim, Findings
from widemargin.study import judging
from widemargin.study.command import format_command
from widemargin.study.conformal import SUMMARY_KEY, summarize_coverage
from widemargin.study.dataset import Dataset, dataset_of, log_preprocessing
from widemargin.study.dependence import describe_dependence, find_dependence, is_disabled, set_aside_split_columns
from widemargin.study.encoding import aligned, expecting, raw_rows
from widemargin.study.evaluation import Evaluation, Plan, plan_evaluation, run_evaluation, score_random_split
from widemargin.study.fitting import Fitter, get_validated_rows
from widemargin.study.judging import TestPart
from widemargin.study.keywords import name_keywords_in_messages
from widemargin.study.leaks import warn_of_giveaways, warn_of_other_labels, warn_of_overlap
from widemargin.study.measures import estimates_on, scores_on
from widemargin.study.metric import select_objective
from widemargin.study.multitarget import build_output_paths, list_targets, mark_other_targets
from widemargin.study.options import Journal, Options, reading_of, warning_journal
from widemargin.study.splitting import Grouping, Splitter
from widemargin.study.target import targets_in
from widemargin.study.trained import Study, score_summary
from widemargin.study.tuning import tried
from widemargin.study.units import equal_cells
from widemargin.tables.reading import is_path, read_table
from widemargin.tables.table import Reading, Table

_SCORINGS = {
    "brier_skill": "Brier skill (the R² of the probabilities)",
    "weighted_brier_skill": "Brier skill with class weights",
    "r2": "R²",
    "neg_mean_squared_error": "negated squared error",
    "neg_mean_absolute_error": "negated absolute error",
    "roc_auc": "AUC",
}


@name_keywords_in_messages
def train(
    data: Any,
    target: str | int | Sequence[str | int] | None = None,
    *,
    output: PathLike | None = None,
    report: PathLike | None = None,
    verbose: bool = False,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    transpose: bool = False,
    labels: Any = None,
    test_labels: Any = None,
    **options: Any,
) -> Any:
    """Tune, calibrate and judge a model on a table, as `widemargin train` does.

    Parameters
    ----------
    data : path or data frame
        A CSV, TSV, Excel, Parquet, ARFF or LIBSVM file, or a pandas, Polars or Arrow table.
    target : str, int or list, default=None
        The column to predict: a name, or a number from 1. It may be left out where it is plain. With several, one model
        is trained for each, and each file's name gets the target's before its extension.
    output, report : path, default=None
        Where to write the model file and the HTML report. By default nothing is written.
    verbose : bool, default=False
        Print what was decided, and show progress. Doubts are always raised as warnings.
    encoding, sheet, header, decimal : default=None
        How to read the file, where it does not show: a codec, a sheet's name or number, a bool, and "point" or "comma".
    delimiter : str, default=None
        The field delimiter of a text file: one character, or "tab", "space", "comma", "semicolon" or "bar".
    transpose : bool, default=False
        Whether `data` and `test` have a column for each sample and a row for each feature.
    labels, test_labels : path, data frame, series, dict or list, default=None
        The target of `data` and of `test`, matched by sample identifier or, for a single column, by position.
    **options
        The command's other options: `task`, `drop` (a list), `group`, `time`, `test` (a path or data frame),
        `positive`, `class_weight` ("balanced" or a dict), `missing` (a dict from column to value or values),
        `categorical`, `text` and `keep` (lists of columns),
        `sensitivity`, `kernel`, `C`, `nu`, `gamma`, `degree`, `coef0`, `epsilon`, `multi_class`, `approximate` (True,
        or a number of landmarks), `metric`, `holdout` and `seed`. `group` and `time` may be "none".

    Returns
    -------
    study : Study or dict
        It has `summary`, `predict`, `predict_proba`, `evaluate`, `save` and `write_report`. With several targets, a
        dict maps each name to its study.
    """
    reading = reading_of(encoding, sheet, header, decimal, delimiter, transpose, labels, test_labels)
    return run_study(data, Options(target, **options), reading, warning_journal(verbose), verbose, output, report)


def run_study(
    source: Any,
    options: Options,
    reading: Reading,
    journal: Journal,
    progress: bool,
    output: PathLike | None,
    report: PathLike | None,
    title: str | None = None,
) -> Study | dict[str, Study]:
    """`title` names a source that is not a file."""
    files = [
        Path(given).expanduser()
        for given in (source, options.test, reading.labels, reading.test_labels)
        if is_path(given)
    ]
    check_outputs([path for path in (output, report) if path is not None], files)
    for path in files:
        check_fits(4 * path.stat().st_size, f"Reading {path.name}", "Train on a sample of its rows.")
    table = read_table(source, reading)
    table = replace(table, source=title or table.source)
    digests = {table.source: judging.digest_of(source, table)}
    for path in filter(is_path, (reading.labels, reading.test_labels)):
        digests[f"{Path(path).name} (labels)"] = judging.digest_of(path, table)
    targets = list_targets(table, options)
    reader = partial(_own_test, source=options.test, reading=reading, digests=digests)

    def run_for_target(target: str | None, journal: Journal, output: PathLike | None, report: PathLike | None) -> Study:
        other_targets = [name for name in targets if name != target]
        target_options = replace(options, target=target, drop=(*options.dropped, *other_targets))
        command = format_command(source, options, reading, table.names)
        study = _run_table(table, target_options, other_targets, reader, journal, progress, digests, command)
        if output is not None:
            study.save(output)
        if report is not None:
            study.write_report(report)
        return study

    if len(targets) < 2:
        return run_for_target(next(iter(targets), None), journal, output, report)
    outputs, reports = (build_output_paths(path, targets) for path in (output, report))
    check_outputs([path for path in outputs + reports if path is not None], files)
    return {
        target: run_for_target(target, Journal(journal.on_note, journal.on_warning), *paths)
        for target, *paths in zip(targets, outputs, reports, strict=True)
    }


def _run_table(
    table: Table,
    options: Options,
    other_targets: list[str],
    read_test: Callable[..., TestPart],
    journal: Journal,
    progress: bool,
    digests: dict[str, str],
    command: str,
) -> Study:
    disabled: dict[str, Any] = {name: None for name in ("group", "time") if is_disabled(getattr(options, name), table)}
    column_options = replace(options, **disabled)
    original = dataset_of(table, column_options, journal)
    warn_of_other_labels(original, journal)
    grouping, ordering = find_dependence(original, options, journal, other_targets)
    data = set_aside_split_columns(table, original, column_options, grouping, ordering)
    data = mark_other_targets(data, other_targets)
    for reason in (reasons := describe_dependence(grouping, ordering)):
        journal.show(reason)
    splitter = Splitter(data, grouping, ordering, options.seed, journal)
    fitter = Fitter(options, select_objective(data, splitter.is_scored, options, journal), progress)
    plan = plan_evaluation(data, splitter, options)
    train_rows = plan.final.train
    known = data.as_seen_in(train_rows)
    test = _held_out(known, plan, splitter) if options.test is None else read_test(known, grouping, journal=journal)
    if plan.outer:
        journal.note(f"Scoring {len(test.y):,} held-out rows ({test.origin}), and fitting the saved model on all rows.")
    else:
        journal.note(f"Training on {len(train_rows):,} rows, and testing on {len(test.y):,} ({test.origin}).")
        warn_of_overlap(known, train_rows, test.table, test.raw, options.test is not None, journal)
    if data.task != NOVELTY:
        warn_of_giveaways(known, train_rows, journal)

    evaluation = run_evaluation(data, plan, test, fitter, journal)
    model = evaluation.fit.model
    log_preprocessing(model, journal)
    findings = _findings(evaluation, plan, test, fitter, journal, digests)
    # A few repeated ids do not justify a second search.
    is_dependent = ordering is not None or (grouping is not None and grouping.codes.max() < 0.95 * len(data.y))
    has_comparison = is_dependent and options.test is None and data.task != NOVELTY
    split_summary = {
        "method": plan.method.value,
        "refitted": bool(plan.outer),
        "group": grouping and (grouping.column or grouping.name),
        "time": ordering and (ordering.column or ordering.name),
        "reasons": reasons,
        "random_split": score_random_split(original, fitter) if has_comparison else None,
    }
    summary = _summary(data, findings, options, digests) | {"split": split_summary}
    summary |= _summarize_thresholds(evaluation, test, fitter)
    findings = replace(findings, evaluation_lines=describe_evaluation(summary), command=command)
    return Study(model, summary, evaluation.fit.tuned.search, findings)


def _held_out(data: Dataset, plan: Plan, splitter: Splitter) -> TestPart:
    rows, origin = plan.test_rows, "a random part of the data"
    if plan.method == Method.NESTED:
        origin = f"the {len(plan.outer)} outer folds of a nested cross-validation"
    elif splitter.ordering is not None:
        origin = "the latest rows"
    return TestPart(data.table.take(rows), data.raw[rows], data.y[rows], splitter.get_interval_units(rows), origin)


def _own_test(
    data: Dataset, grouping: Grouping | None, source: Any, reading: Reading, journal: Journal, digests: dict[str, str]
) -> TestPart:
    named, inputs = data.table.named, data.inputs
    table = read_table(source, expecting(reading.select_test_labels(), inputs, named, data.table.encoding, data.target))
    table = table if is_path(source) else replace(table, source="the test data")
    digests[f"{table.source} (test)"] = judging.digest_of(source, table)
    table, y = (
        aligned(table, inputs, tuple(data.table.names), named, data.target, journal),
        np.zeros(len(table), np.intp),
    )
    if data.target is not None:
        table, y = targets_in(table, data.target, journal)
    if not len(y):
        raise ValueError(f"{table.source} has no row with a label.")
    group = table.match(data.group) if data.group else None
    units = np.arange(len(y))
    if group is not None and grouping is not None:
        units = equal_cells(grouping.extract_key(table[group]) if grouping.extract_key else table[group])
    return TestPart(table, raw_rows(table, inputs), y, units, f"all of {table.source}")


def _build_aim(evaluation: Evaluation, test: TestPart, sensitivity: float, journal: Journal) -> Aim:
    fit = evaluation.fit
    assert fit.model.head.threshold is not None
    positive_count = int(fit.training.y[get_validated_rows(fit.tuned)].sum())
    if not fit.has_enough_positives:
        journal.warn(
            f"There are too few positives ({positive_count:,} in training) to promise a sensitivity of "
            f"{100 * sensitivity:g}%. The threshold is set to find every one of them."
        )
    reference_scores = scores_on(CLASSIFICATION, 2, test.y, evaluation.predictions.reference)
    return Aim(sensitivity, fit.model.head.threshold.cut, fit.has_enough_positives, positive_count, reference_scores)


def _summarize_thresholds(evaluation: Evaluation, test: TestPart, fitter: Fitter) -> dict[str, Any]:
    """Return the metric, the scores at the default threshold if the metric moved it, and the prediction interval."""
    data, predictions, objective = evaluation.fit.data, evaluation.predictions, fitter.objective
    reference_scores = interval = None
    if fitter.options.sensitivity is None and (objective.is_balanced or objective.metric == "f1"):
        reference_scores = scores_on(data.task, len(data.classes), test.y, predictions.reference)
    if data.task == REGRESSION:
        is_covered = np.abs(predictions.answers.predictions - test.y) <= predictions.half_widths
        interval = summarize_coverage(evaluation.fit.half_width, is_covered, test.units)
    return {"metric": objective.metric, "default_threshold": reference_scores, SUMMARY_KEY: interval}


def _findings(
    evaluation: Evaluation, plan: Plan, test: TestPart, fitter: Fitter, journal: Journal, digests: dict[str, str]
) -> Findings:
    fit, options, linear = evaluation.fit, fitter.options, evaluation.predictions.linear
    data, model, tuned, training = fit.data, fit.model, fit.tuned, fit.training
    aim = None if options.sensitivity is None else _build_aim(evaluation, test, options.sensitivity, journal)
    has_f1, baselines = options.metric == "f1", {}
    if linear is not None:
        # With an ordering, the constant must not come from the rows that it is scored on.
        constant_y = data.y[plan.outer[0].train] if plan.outer and plan.method != Method.NESTED else training.y
        constant = judging.constant_scores(replace(training, y=constant_y), test)
        baselines["Mean" if data.task == REGRESSION else "Majority"] = constant
        baselines["Linear"] = scores_on(data.task, len(data.classes), test.y, linear, has_f1)
    answers, y = evaluation.predictions.answers, None if data.target is None else test.y
    two_classes = data.task == CLASSIFICATION and len(data.classes) == 2
    estimates = estimates_on(data.task, len(data.classes), y, answers, test.units, options.seed, has_f1)
    return Findings(
        source=data.table.source,
        task=data.task,
        target=data.target.name if data.target else None,
        classes=data.classes,
        n_train=len(training.y),
        test_origin=test.origin,
        is_refitted=bool(plan.outer),
        is_balanced=fitter.objective.is_balanced,
        evaluation_lines=[],
        y=y,
        answers=answers,
        scores=evaluation.widen_scores(estimates),
        by_fold=judging.fold_scores(tuned, training, y is not None),
        baselines=baselines,
        by_class=evaluation.widen_class_results(judging.class_results(model, test, answers)),
        aim=aim,
        cut=tuned.head.threshold.cut if two_classes and tuned.head.threshold else None,
        params=tuned.params,
        tried=tried(tuned.search) if tuned.search else [],
        scoring=_SCORINGS.get(training.scoring, training.scoring.replace("_", " ")),
        importances=evaluation.importances,
        cases=judging.telling_cases(model, test, answers),
        features=data.feature_kinds,
        ignored=data.ignored,
        notes=journal.notes,
        warnings=journal.warnings,
        provenance=judging.provenance(options, digests),
    )


def _summary(data: Dataset, findings: Findings, options: Options, digests: dict[str, str]) -> dict[str, Any]:
    aim = findings.aim
    return {
        "task": data.task,
        "rows": len(data.y),
        "target": findings.target,
        "classes": list(data.classes),
        "positive": data.classes[1] if len(data.classes) == 2 else None,
        "features": data.inputs.names,
        "ignored": data.ignored,
        "params": findings.params,
        "threshold": findings.cut,
        "sensitivity_aim": None if aim is None else {"wanted": aim.wanted, "enough_positives": aim.enough},
        "train_rows": findings.n_train,
        "test_rows": len(findings.answers.scores),
        **score_summary(findings.scores),
        "baselines": {name.lower(): scores for name, scores in findings.baselines.items()},
        "warnings": findings.warnings,
        "seed": int(options.seed),
        "sha256": digests[data.table.source],
    }
