"""Fill in the page's template. Jinja escapes every value but the drawings, which hold none of the user's text."""

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from widemargin.report import figures, wording
from widemargin.report.cases import build_case_tables
from widemargin.report.class_curves import compute_class_curves
from widemargin.report.confusion import build_confusion
from widemargin.report.findings import Findings

_SHOWN_IMPORTANCES = 20


def _fold_span(findings: Findings, name: str) -> str:
    values = [fold[name] for fold in findings.by_fold if name in fold]
    return wording.span(name, min(values), max(values)) if values else "none"


def page_of(findings: Findings) -> str:
    environment = Environment(
        loader=PackageLoader("widemargin.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    importances = findings.importances[:_SHOWN_IMPORTANCES]
    return environment.get_template("page.html").render(
        f=findings,
        say=wording,
        verdict=wording.verdict(findings),
        scores={name: about for name, about in wording.SCORES.items() if name in findings.scores},
        folds={name: _fold_span(findings, name) for name in findings.scores},
        curves=figures.curves(findings),
        heat_maps=figures.heat_maps(findings),
        importances=importances,
        longest=np.max([importance.mean for importance in importances], initial=1e-12),
        confusion=build_confusion(findings),
        class_curves=compute_class_curves(findings),
        case_tables=build_case_tables(findings),
    )
