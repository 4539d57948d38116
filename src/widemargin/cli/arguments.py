"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import NoReturn

from widemargin import __version__
from widemargin.cli import explore, export

_FORMATS = "a CSV, TSV, Excel, Parquet, ARFF or LIBSVM file, which may be compressed"


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def _missing(text: str) -> tuple[str, str]:
    if text == "none":
        return "", text
    column, equals, value = text.partition("=")
    if not (column and equals):
        raise ArgumentTypeError(f"write it as COLUMN=VALUE, not {text!r}")
    return column.strip(), value


def _class_weight(text: str) -> str | dict[str, float]:
    if text == "balanced":
        return text
    try:
        return {label.strip(): float(weight) for label, _, weight in (part.rpartition("=") for part in text.split(","))}
    except ValueError:
        raise ArgumentTypeError(f"write balanced, or weights such as yes=5,no=1, not {text!r}") from None


def _gamma(text: str) -> str | float:
    try:
        return text if text in ("scale", "auto") else float(text)
    except ValueError:
        raise ArgumentTypeError(f"write a number, scale or auto, not {text!r}") from None


def _add_reading(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading the file (found out if not given)").add_argument
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252, gbk or big5")
    add("--sheet", metavar="NAME", help="a workbook's sheet: a name, or a number from 1")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--delimiter", metavar="CHAR", help="one character, or tab, space, comma, semicolon or bar")
    add("--transpose", action="store_true", help="the samples are columns, and the features are rows")
    add("--labels", metavar="FILE", help="take the target from this file, by sample identifier or by position")


def _add_training(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", nargs="?", metavar="DATA", help=_FORMATS)
    add("--example", choices=["wdbc", "wine", "digits"], help="use a built-in data set instead of a file")
    add("-o", "--output", metavar="MODEL", help="the model file (default: DATA's name with .wm, in this folder)")
    add("--report", metavar="HTML", help="the report (default: MODEL's name with .report.html)")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--scheduler", metavar="ADDRESS", help="tune on a Dask cluster, such as tcp://10.0.0.5:8786")

    add = command.add_argument_group("the question (COL is a name, or a number from 1)").add_argument
    add("--target", metavar="COL", action="append", help="the column to predict; several get one model each")
    add("--task", choices=["classification", "regression", "novelty"], help="default: from the target's values")
    add("--drop", metavar="COL", action="append", help="leave a column out; repeat it, or use commas")
    add("--missing", metavar="COL=VALUE", type=_missing, action="append", help="a missing-value code, or none")
    add("--categorical", metavar="COL", action="append", default=[], help="use a column as categories")
    add("--text", metavar="COL", action="append", default=[], help="use a column as free text (TF-IDF)")
    add("--keep", metavar="COL", action="append", default=[], help="use a column that would be left out")
    add("--positive", metavar="CLASS", help="the class to detect (default: 1, yes or true, or else the rarer)")
    add("--sensitivity", metavar="SHARE", type=float, help="set the threshold to find this share of positives")
    add("--class-weight", metavar="WEIGHTS", type=_class_weight, help="balanced, or such as yes=5,no=1")
    add("--metric", metavar="NAME", help="accuracy, balanced_accuracy, f1, auc, average_precision, r2, rmse or mae")

    add = command.add_argument_group("the split (groups and time are detected; none turns either off)").add_argument
    add("--group", metavar="COL", help="keep rows with the same value, such as a patient's, on one side")
    add("--time", metavar="COL", help="train on earlier rows, and test on later ones")
    add("--test", metavar="FILE", help="test on this file, and train on all of DATA")
    add("--test-labels", metavar="FILE", help="the label file of the --test file (default: the --labels file)")
    add("--holdout", action="store_true", help="on small data too, test on a fifth and save the model that was tested")
    add("--seed", metavar="N", type=int, default=0, help="default: 0")

    add = command.add_argument_group("the model (C and gamma are tuned if not given)").add_argument
    add("--kernel", choices=["linear", "rbf", "poly", "sigmoid"], help="default: the better of linear and rbf")
    add("--C", "-C", type=float, help="the price of a margin error")
    add("--nu", type=float, help="use a nu model; for novelty, the share of normal rows to flag (default: 0.05)")
    add("--gamma", type=_gamma, help="the kernel's scale, on scaled features")
    add("--degree", type=int, help="of poly (default: 3)")
    add("--coef0", type=float, help="the constant of poly (default: 1) and sigmoid (default: 0)")
    add("--epsilon", type=float, help="errors that regression ignores, in the target's units")
    add("--multi-class", choices=["ovo", "ovr"], help="a model for each pair (default), or each class")
    add("--approximate", metavar="N", type=int, nargs="?", const=True, help="for very many rows: N landmarks (1000)")


def parser() -> Parser:
    main = Parser(
        prog="widemargin",
        description="Support vector machines, from a data file to a model and a report.",
        epilog="To see it work: widemargin train --example wdbc",
    )
    main.add_argument("--version", action="version", version=f"widemargin {__version__}")
    commands = main.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, purpose: str, usage: str | None = None) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", usage=usage)

    train = add("train", "tune and test a model, and write it and a report", "%(prog)s DATA [--target COL] [options]")
    _add_training(train)
    predict, evaluate = add("predict", "predict each row of a file, as CSV"), add("evaluate", "score a labelled file")
    for command in (predict, evaluate):
        command.add_argument("model", metavar="MODEL", help="a file that train wrote")
        command.add_argument("data", metavar="DATA", help=_FORMATS)
    predict.add_argument("-o", "--output", metavar="CSV", help="default: standard output")
    evaluate.add_argument("--json", action="store_true", help="print the result as one JSON object")
    export.add_arguments(add("export", "write a model as C, ONNX or LIBSVM, and check the result"))
    explorer = add("explore", "open a page that refits a model as you change it")
    explore.add_arguments(explorer)
    for command in (train, predict, evaluate, explorer):
        _add_reading(command)
    return main
