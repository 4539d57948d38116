"""What each command does."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from widemargin.cli.scheduler import searches_on
from widemargin.cli.terminal import say, warn
from widemargin.modelfile.container import check_outputs, opened_model, written_whole
from widemargin.modelfile.studies import study_from
from widemargin.report.evaluation import format_prediction_interval
from widemargin.report.findings import Estimate
from widemargin.report.wording import score_lines, verdict
from widemargin.study.options import Journal, Options, reading_of
from widemargin.study.trained import Study
from widemargin.tables.table import Reading
from widemargin.tables.writing import write_rows


def _reading(given: Namespace) -> Reading:
    names = ("encoding", "sheet", "header", "decimal", "delimiter", "transpose", "labels", "test_labels")
    return reading_of(**{name: value for name, value in vars(given).items() if name in names})


def _get_stem(path: str) -> str:
    """Return the file name without its extension, counting .csv.gz as one."""
    return Path(re.sub(r"(?i)(?<=[^/\\])(\.tar)?\.(gz|bz2|xz|zip)$", "", path)).stem


def _options(given: Namespace) -> Options:
    missing: dict[str | int, Any] = {}
    for column, value in given.missing or ():
        missing.setdefault(column, []).append(value)
    values = {field.name: getattr(given, field.name) for field in fields(Options)}
    values.update(missing=missing or None, drop=given.drop or ())
    values.update({name: tuple(values[name]) for name in ("categorical", "text", "keep")})
    if missing.pop("", None):  # `--missing none` turns detection off, which naming values for a column does already.
        if missing:
            raise ValueError("--missing none cannot be combined with --missing COL=VALUE. Use --missing COL=none.")
        values["missing"] = "none"
    return Options(**values)


def train(given: Namespace) -> None:
    from widemargin.study.job import run_study  # Predicting needs none of the training code.
    from widemargin.study.multitarget import build_output_paths

    source, title = given.data, None
    if given.example:
        from widemargin.study.examples import example

        source, target, title = example(given.example)
        given.target = given.target or (None if given.task == "novelty" else target)
    output = Path(given.output or f"{given.example or _get_stem(source)}.wm")
    report = Path(given.report or output.parent / f"{output.stem}.report.html")
    tell = partial(say, stream=sys.stderr if given.json else sys.stdout)
    with searches_on(given.scheduler):
        result = run_study(source, _options(given), _reading(given), Journal(tell, warn), True, output, report, title)
    if isinstance(result, Study):
        summary = _print_study(result, output, report, given.json, tell)
    else:
        paths = zip(result.items(), *(build_output_paths(path, list(result)) for path in (output, report)), strict=True)
        summary = {
            "targets": {
                name: _print_study(study, model, page, given.json, tell) for (name, study), model, page in paths
            }
        }
    if given.json:
        print(json.dumps(summary, indent=2))


def _print_study(
    study: Study, output: Path | None, report: Path | None, is_quiet: bool, tell: Callable[[str], None]
) -> dict[str, Any]:
    """Print the result unless `is_quiet`, and return the summary with the paths."""
    if not is_quiet and (findings := study.findings) is not None:
        for line in ["", *verdict(findings), *findings.evaluation_lines, "", *score_lines(findings.scores), ""]:
            tell(line)
    tell(f"Wrote the model to {output} and the report to {report}.")
    return study.summary | {"model": str(output), "report": str(report)}


def _study(path: str) -> Study:
    """Not through `load`, which brings all of scikit-learn."""
    with opened_model(path) as record:
        if record["kind"] == "study":
            return Study(*study_from(record))
    from widemargin.saving import load

    raise ValueError(
        f"{path} holds a bare {type(load(path)).__name__}, which cannot read a table. Use it from Python with "
        "widemargin.load, or make a model with widemargin train."
    )


def predict(given: Namespace) -> None:
    check_outputs(
        [given.output] if given.output else [], [path for path in (given.model, given.data, given.labels) if path]
    )
    study = _study(given.model)
    with written_whole(given.output) if given.output else nullcontext(sys.stdout.buffer) as file:
        for count, block in enumerate(study.blocks(given.data, _reading(given), Journal(say, warn))):
            names, columns = zip(*study.columns(block), strict=True)
            if not count:
                write_rows(file, [[name] for name in names])
            write_rows(file, columns)
        file.flush()


def evaluate(given: Namespace) -> None:
    result = _study(given.model).judge(given.data, _reading(given), Journal(say, warn))
    if given.json:
        print(json.dumps(result, indent=2))
        return
    scores = {name: Estimate(value, *result["intervals"][name]) for name, value in result["test"].items()}
    for line in [f"On {result['rows']:,} rows of {Path(given.data).name}:", *score_lines(scores)]:
        say(line, sys.stdout)
    if interval := result.get("prediction_interval"):
        say(format_prediction_interval(interval), sys.stdout)


COMMANDS = {"train": train, "predict": predict, "evaluate": evaluate}
