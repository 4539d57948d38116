"""The Python code that reproduces a fit. Every value enters by `repr`, so a user's text stays a string literal."""

from widemargin.explorer.request import MODELS, FitRequest
from widemargin.model.whole import NOVELTY


def format_data_code(request: FitRequest) -> str:
    if request.generator_code:
        return request.generator_code
    lines = ["import numpy as np", ""]
    for split, points in (("train", request.train), ("test", request.test)):
        if len(points):
            X, y = request.split_points(points)
            lines += [f"X_{split} = np.array({X.tolist()!r})", f"y_{split} = np.array({y.tolist()!r})"]
    return "\n".join(lines)


def format_model_expression(request: FitRequest) -> str:
    keywords = ", ".join(f"{name}={expression}" for name, expression in request.arguments.expressions.items())
    estimator = f"{request.model_name}({keywords})"
    return f"make_pipeline(StandardScaler(), {estimator})" if request.is_scaled else estimator


def format_model_code(request: FitRequest) -> str:
    lines = ["import matplotlib.pyplot as plt", *request.arguments.imports]
    if request.is_scaled:
        lines += ["from sklearn.pipeline import make_pipeline", "from sklearn.preprocessing import StandardScaler"]
    if request.model_name in MODELS[NOVELTY]:
        fit_arguments = "X_train"
        score_template = "(model.predict(X_{0}) == 1).mean()"
    else:
        fit_arguments = "X_train, y_train"
        score_template = "model.score(X_{0}, y_{0})"
    scores = ", ".join(map(score_template.format, ["train", "test"] if len(request.test) else ["train"]))
    lines += [
        f"from widemargin import {request.model_name}, plot",
        "",
        f"model = {format_model_expression(request)}",
        f"model.fit({fit_arguments})",
        f"print({scores})",
        f"ax = plot.boundary(model, {fit_arguments})",
        *(f"ax.set_{axis}label({name!r}, parse_math=False)" for axis, name in zip("xy", request.axes, strict=True)),
        "plt.show()",
    ]
    return "\n".join(lines)
