"""A model's scores over a grid, as the shading and lines that the plots and the explorer both draw."""

from typing import NamedTuple

import numpy as np
from contourpy import FillType, contour_generator
from matplotlib.colors import to_hex, to_rgba_array
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.voting import Voting
from widemargin.plots.style import PALETTE

_COLOURS = to_rgba_array(PALETTE)
_BAND_SCORES = (0.0, 0.2, 0.4, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 6.0, 10.0, 20.0)


def _compute_opacity(scores: Floats) -> Floats:
    return 0.08 + 0.46 * scores / (scores + 2)


def padded(values: Floats) -> tuple[float, float]:
    """A range that holds the values with room to spare."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = 0.1 * (high - low) or 0.1 * abs(high) or 1.0
    return low - room, high + room


def own_scores(voting: Voting, scores: Floats) -> Floats:
    """A row for each class: its score in the problem where it does worst. From 1 up, it clears all its margins."""
    own = np.full((voting.n_classes, scores.shape[1]), np.inf)
    for classes, sign in ((voting.positive, 1), (voting.negative, -1)):
        for line, code in zip(scores, classes, strict=False):
            np.minimum(own[code], sign * line, out=own[code])
    return own


class Landscape(NamedTuple):
    """Each array's last axis runs over the grid, x fastest."""

    xs: Floats
    ys: Floats
    winners: Index
    own: Floats
    closeness: Floats
    """Falls smoothly to zero wherever the winner changes."""
    has_margins: bool

    @classmethod
    def of(
        cls, xs: Floats, ys: Floats, voting: Voting | None, scores: Floats, merits: Floats | None = None
    ) -> "Landscape":
        """A one-class model has no `voting`. With `merits`, a row for each class, the highest wins."""
        if voting is None:  # Its scores have no natural unit, and inliers take the first colour.
            unit = np.abs(scores).max() / 2 or 1.0
            return cls.of(xs, ys, Voting(2), -scores / unit)._replace(has_margins=False)
        own, merits = own_scores(voting, scores), scores if merits is None and voting.against_rest else merits
        if merits is None:
            # A class that wins all its pairs stays the winner until one of those changes sign. Other pairs' zeros
            # would make the boundary jagged.
            best_scores = own.max(axis=0)
            closeness = np.where(best_scores > 0, best_scores, np.abs(scores).min(axis=0))
            return cls(xs, ys, voting.choose(np.ascontiguousarray(scores)), own, closeness, True)
        second, first = np.sort(merits, axis=0)[-2:]
        return cls(xs, ys, merits.argmax(axis=0), own, first - second, True)

    def shading(self, colours: Index | None = None) -> NDArray[np.uint8]:
        """An RGBA image, lowest row first, in the winner's colour and deeper as its score rises.

        `colours` is each class's place in the palette, where that is not its own number.
        """
        depth = np.clip(self.own[self.winners, np.arange(len(self.winners))], 0, 1e6)
        image = _COLOURS[(self.winners if colours is None else colours[self.winners]) % len(_COLOURS)]
        image[:, 3] = _compute_opacity(depth)
        return (255 * image).astype(np.uint8).reshape(len(self.ys), len(self.xs), 4)

    def compute_bands(self, palette_indices: Index) -> list[tuple[str, list[Floats]]]:
        """Return `shading` on white as (opaque color, polygons), to be filled in order by the even-odd rule."""
        bands = []
        for code in np.unique(self.winners):
            region = self._compute_region_field(code)
            color = _COLOURS[palette_indices[code] % len(_COLOURS), :3]
            for score, opacity in zip(_BAND_SCORES, _compute_opacity(np.array(_BAND_SCORES)), strict=True):
                field = np.minimum(region, self.own[code] - score) if score else region
                if field.max() < 0:
                    break
                generator = contour_generator(
                    self.xs, self.ys, field.reshape(len(self.ys), len(self.xs)), fill_type=FillType.OuterOffset
                )
                vertices, offsets = generator.filled(-1e-300, np.inf)[:2]
                polygons = [
                    ring
                    for points, starts in zip(vertices, offsets, strict=True)
                    for ring in np.split(np.asarray(points), np.asarray(starts)[1:-1])
                ]
                bands.append((to_hex(1 - opacity * (1 - color)), polygons))
        return bands

    def _compute_region_field(self, code: int) -> Floats:
        """Return a field that is positive where class `code` wins, and crosses zero at its boundary."""
        return np.where(self.winners == code, self.closeness, -self.closeness)

    def _lines(self, field: Floats, level: float) -> list[Floats]:
        lines = contour_generator(self.xs, self.ys, field.reshape(len(self.ys), len(self.xs))).lines(level)
        return [np.asarray(line) for line in lines]

    def boundaries(self) -> list[Floats]:
        """Lines of (x, y) points."""
        fields = map(self._compute_region_field, np.unique(self.winners)[1:])
        return [line for field in fields for line in self._lines(field, 0)]

    def margins(self) -> list[list[Floats]]:
        """Each class's lines."""
        return [self._lines(own, 1) for own in self.own] if self.has_margins else []
