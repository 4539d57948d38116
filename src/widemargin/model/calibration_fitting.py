"""Fit a calibration to out-of-fold scores: a sigmoid for each output, then one temperature."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.calibration import CERTAIN, Calibration, fit_sigmoids
from widemargin.model.prediction import get_max_block_rows
from widemargin.model.temperature import fit_temperature
from widemargin.model.voting import Voting

# The logit of a one-vs-rest class with zero weight. Its sigmoid underflows to 0.
_ABSENT_LOGIT = -1e30
# A sigmoid overfits small classes, which would make the temperature too low. Below this median class size, each
# sample is therefore evaluated with sigmoids that were fitted without its group.
_CROSS_FIT_CLASS_SIZE, _GROUP_COUNT = 200, 3
# Pairs of equally small classes share one slope and need no offset. Their own sigmoids would be mostly noise.
_MAX_POOLED_CLASS_SIZE = 4
# The temperature is fitted on a subsample, since coupling a sample takes a matrix of n_classes² entries.
_MIN_SAMPLES, _MAX_SAMPLES, _MAX_SCORES = 200, 3000, 2**24


class CalibrationFitter:
    """Collects the sigmoids, then fits the temperature on the samples in `temperature_indices`."""

    def __init__(self, voting: Voting, classes: Index, weights: Floats, is_absent: NDArray[np.bool_]) -> None:
        """`weights` is zero for a sample that was not held out. `is_absent` marks the classes with zero weight."""
        self._voting, self._classes = voting, classes
        weights = weights * ~is_absent[classes]
        class_sizes = np.bincount(classes[weights > 0], minlength=voting.n_classes)
        self.temperature_indices, self._temperature_weights = np.empty(0, np.intp), np.empty(0)
        self._weights, self._groups = [weights], np.zeros(len(classes), np.intp)
        """The weights of the final sigmoids, then of each group's; and each sample's index into that list."""
        # Holding out the only sample of a class removes the class, so its scores say nothing about the final model.
        # Two samples each train the model that scores the other, so one-vs-rest sigmoids would fit their similarity.
        positive_sizes, negative_sizes = voting.side_totals(class_sizes)
        has_scores = np.minimum(positive_sizes, negative_sizes) > (2 if voting.against_rest else 1)
        is_small_pair = (positive_sizes == negative_sizes) & (positive_sizes <= _MAX_POOLED_CLASS_SIZE)
        self._is_pooled = has_scores & is_small_pair & voting.by_pairs
        self._is_fittable = has_scores & ~self._is_pooled
        self._pooled_square_sum = 0.0
        self._pooled_margin_sum = 0.0
        if voting.n_classes > 2 and np.count_nonzero(class_sizes > 1) > 1:
            order = np.flatnonzero(weights)
            order = order[classes[order].argsort(kind="stable")]
            self._select_temperature_samples(order, weights[order])
            if np.median(class_sizes[class_sizes > 0]) < _CROSS_FIT_CLASS_SIZE:
                self._groups[order] = 1 + np.arange(len(order)) % _GROUP_COUNT
                self._weights += [
                    _exclude_samples(weights, classes, self._groups == 1 + group) for group in range(_GROUP_COUNT)
                ]
        defaults = _build_default_sigmoids(voting, class_sizes, is_absent)
        self._slopes, self._offsets = (np.tile(values, (len(self._weights), 1)) for values in defaults)

    def _select_temperature_samples(self, indices: Index, weights: Floats) -> None:
        """Systematic sampling in proportion to weight. `indices` is sorted by class, which stratifies it."""
        sample_count = min(max(_MAX_SCORES // len(self._voting.positive), _MIN_SAMPLES), _MAX_SAMPLES)
        if len(indices) > sample_count:
            cumulative = weights.cumsum()
            selected = cumulative.searchsorted((np.arange(sample_count) + 0.5) / sample_count * cumulative[-1])
            indices, weights = indices[selected], np.ones(sample_count)
        self.temperature_indices, inverse = np.unique(indices, return_inverse=True)
        self._temperature_weights = np.bincount(inverse, weights).astype(np.float64)

    def add_sigmoids(self, outputs: Index, sizes: Index, indices: Index, scores: Floats, signs: Floats) -> None:
        """Fit `outputs[p]` to the next `sizes[p]` scores. `indices` gives the sample of each score."""
        is_fittable = self._is_fittable[outputs]
        if self._is_pooled[outputs].any():
            pooled_weights = self._weights[0][indices] * self._is_pooled[outputs].repeat(sizes)
            self._pooled_square_sum += (pooled_weights * np.square(scores)).sum()
            self._pooled_margin_sum += (pooled_weights * signs * scores).sum()
        counts = np.add.reduceat(self._weights[0][indices] > 0, sizes.cumsum() - sizes, dtype=np.intp)
        for slopes, offsets, weights in zip(self._slopes, self._offsets, self._weights, strict=True):
            fitted = fit_sigmoids(sizes, scores, signs, weights[indices], counts)
            slopes[outputs[is_fittable]], offsets[outputs[is_fittable]] = (values[is_fittable] for values in fitted)

    def build_calibration(self, score_blocks: Iterable[Floats]) -> Calibration:
        """Fit the temperature. The blocks' columns hold all outputs' scores on `temperature_indices`, in order.

        If the blocks end early, the samples so far are used.
        """
        indices, sample_count = self.temperature_indices, 0
        probabilities = np.empty((self._voting.n_classes, len(indices)))
        if self._pooled_square_sum > 0:  # The least-squares slope of the signs on the scores, which is 0 on noise.
            self._slopes[:, self._is_pooled] *= max(self._pooled_margin_sum, 0.0) / self._pooled_square_sum
        calibrations = list(map(Calibration, self._slopes, self._offsets))
        for scores in score_blocks:
            groups = self._groups[indices[sample_count : sample_count + scores.shape[1]]]
            for group in np.unique(groups):
                columns = np.flatnonzero(groups == group)
                calibration = calibrations[group]
                probabilities[:, sample_count + columns] = calibration.probabilities(self._voting, scores[:, columns])
            sample_count += scores.shape[1]
        temperature = 1.0
        if sample_count:
            targets = np.zeros(probabilities.shape)
            targets[self._classes[indices], np.arange(len(indices))] = self._temperature_weights
            temperature = fit_temperature(probabilities[:, :sample_count], targets[:, :sample_count])
        return Calibration(self._slopes[0].copy(), self._offsets[0].copy(), temperature)


def compute_fold_weights(weights: Floats, classes: Index, is_held_out: NDArray[np.bool_], n_outputs: int) -> Floats:
    """Compute the weights that a fold is trained with.

    Scores grow with the classes' total weights, and a temperature would magnify a difference in scale between the
    folds and the final model. So with more than two classes each fold keeps those totals.
    """
    return _exclude_samples(weights, classes, is_held_out) if n_outputs > 1 else weights * ~is_held_out


def _exclude_samples(weights: Floats, classes: Index, is_excluded: NDArray[np.bool_]) -> Floats:
    """Move the weight of the excluded samples to the others of their class, which keeps the class totals."""
    remaining = weights * ~is_excluded
    totals, remaining_totals = (np.bincount(classes, each)[classes] for each in (weights, remaining))
    return np.divide(remaining, remaining_totals, out=np.zeros(len(weights)), where=remaining > 0) * totals


def _build_default_sigmoids(voting: Voting, class_sizes: Index, is_absent: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """For outputs with too few held-out scores to fit: Platt's targets are reached at the margins, 1 and -1."""
    positive_logit, negative_logit = (np.log1p(np.maximum(sizes, 1)) for sizes in voting.side_totals(class_sizes))
    slopes, offsets = (positive_logit + negative_logit) / 2, (positive_logit - negative_logit) / 2
    if voting.against_rest:
        slopes[is_absent], offsets[is_absent] = 0.0, _ABSENT_LOGIT
    else:
        is_constant = is_absent[voting.positive] | is_absent[voting.negative]
        slopes[is_constant], offsets[is_constant] = CERTAIN, 0.0
    return slopes, offsets


def fit_calibration(voting: Voting, scores: Floats, classes: Index, weights: Floats) -> Calibration:
    """Fit to out-of-fold `scores` of shape (n_outputs, n_samples), NaN where missing.

    A class whose `weights` are all zero gets a probability of zero.
    """
    is_absent = np.bincount(classes, weights, voting.n_classes) == 0
    weights = weights * ~np.isnan(np.fmax.reduce(scores))
    fitter = CalibrationFitter(voting, classes, weights, is_absent)
    held_out = np.flatnonzero(weights)
    members = [held_out[classes[held_out] == label] for label in range(voting.n_classes)] if voting.by_pairs else []
    for output, positive in enumerate(voting.positive):
        indices = np.append(members[positive], members[voting.negative[output]]) if members else held_out
        indices = indices[~np.isnan(scores[output, indices])]
        is_positive = classes[indices] == positive
        if 0 < np.count_nonzero(is_positive) < len(indices):
            sizes, signs = np.array([len(indices)]), 2.0 * is_positive - 1
            fitter.add_sigmoids(np.array([output]), sizes, indices, scores[output, indices], signs)
    indices, step = fitter.temperature_indices, get_max_block_rows(len(scores))
    # A class that a fold's training set lacked has no score there, and counts as on the negative margin.
    blocks = (np.nan_to_num(scores[:, indices[i : i + step]], nan=-1.0) for i in range(0, len(indices), step))
    return fitter.build_calibration(blocks)
