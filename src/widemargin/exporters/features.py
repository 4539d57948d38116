"""Imputing, encoding and scaling in the one form that every writer takes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.model.log_transform import compute_signed_log

# What changes nothing.
_USUAL: dict[str, Any] = {
    "fill": np.nan,
    "code": -1,
    "log_origin": 0.0,
    "log_factor": 0.0,
    "centre": 0.0,
    "factor": 1.0,
    "shift": 0.0,
    "low": -np.inf,
    "high": np.inf,
}


def _departs(values: Floats, usual: float) -> bool:
    return not (np.isnan(values) if np.isnan(usual) else values == usual).all()


@dataclass(frozen=True, eq=False)
class Features:
    """Every array has an entry for each feature, which is made like this, in order.

    Take the input numbered `source`. If it is NaN or among the `gaps`, the feature is `fill`. If `code` is not -1,
    turn the input into whether it equals `code`. If `log_factor` is not 0, take the signed log of
    `(value - log_origin) * log_factor`. Compute `(value - centre) * factor + shift`, and clip that between `low` and
    `high`. Last, divide the whole row by its `norm`, if one is named.
    """

    source: Index
    gaps: Floats
    """With a column for each value that means a gap, padded with NaN."""
    fill: Floats
    code: Index
    log_origin: Floats
    log_factor: Floats
    centre: Floats
    factor: Floats
    shift: Floats
    low: Floats
    high: Floats
    n_inputs: int
    norm: str = ""

    @classmethod
    def plain(cls, n: int) -> Self:
        """The inputs as they are."""
        usual: dict[str, Any] = {name: np.full(n, value) for name, value in _USUAL.items()}
        return cls(np.arange(n), np.empty((n, 0)), n_inputs=n, **usual)

    def tables(self) -> dict[str, Any]:
        """The arrays that change anything."""
        used = {name: getattr(self, name) for name, usual in _USUAL.items() if _departs(getattr(self, name), usual)}
        if not np.array_equal(self.source, np.arange(self.n_inputs)):
            used["source"] = self.source
        return used | ({"gaps": self.gaps} if self.gaps.size else {})

    def take(self, places: Index) -> Self:
        arrays: Any = {name: each[places] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays)

    def append_indicators(self, indices: Index) -> Self:
        """Append a feature for each of these features, which is 1 where its input is missing, and otherwise 0."""
        count = len(self.source)
        features = self.take(np.append(np.arange(count), indices))
        indicator = _USUAL | {"fill": 1.0, "factor": 0.0}
        for name, value in indicator.items():
            getattr(features, name)[count:] = value
        return features

    def scaled(self, centre: Any, factor: Any) -> Self:
        """Followed by `(feature - centre) * factor`, where no factor is negative."""
        moved: dict[str, Any] = {name: getattr(self, name) - centre for name in ("fill", "low", "high")}
        for values in moved.values():
            np.multiply(values, factor, out=values, where=np.isfinite(values))
        live = self.factor != 0  # Subtracting before multiplying loses the fewest digits.
        back = np.divide(centre, self.factor, out=np.zeros(len(live)), where=live)
        shift = np.where(live, 0, (self.shift - centre) * factor)
        return replace(self, centre=self.centre + back, factor=self.factor * factor, shift=shift, **moved)

    def of(self, inputs: Reals) -> Reals:
        """In the precision of `inputs`."""
        own = {name: each.astype(inputs.dtype) for name, each in self.tables().items()}
        given = values = inputs[:, self.source]
        if "code" in own:
            values = np.where(self.code >= 0, given == own["code"], given)
        if "log_factor" in own:
            logs = compute_signed_log((values - own.get("log_origin", 0)) * own["log_factor"])
            values = np.where(self.log_factor != 0, logs, values)
        values = (values - own.get("centre", 0)) * own.get("factor", 1) + own.get("shift", 0)
        values = np.clip(values, own.get("low", -np.inf), own.get("high", np.inf))
        if "fill" in own:
            gaps = np.isnan(given) | (given[:, :, None] == self.gaps.astype(inputs.dtype)).any(axis=2)
            values = np.where(gaps, own["fill"], values)
        if self.norm:
            norms = np.linalg.norm(values, {"l1": 1, "l2": 2, "max": np.inf}[self.norm], axis=1, keepdims=True)
            values /= np.where(norms > 0, norms, 1)
        return values
