"""The marginal likelihood of a `GroupedRidge` as a function of its groups' penalties: its peak, and its spread.

It often has several peaks, since the same signal can pass for one group's, another's, or noise. Along one group's
penalty it has a closed form, so each step here sees a whole line of a grid and cannot be caught on a lesser peak of it.
"""

import math
from bisect import bisect_left
from collections import Counter
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtpqrt, dtrtri
from scipy.optimize import minimize
from scipy.special import ndtri, stdtrit
from scipy.stats import qmc

from regression.solvers.least_squares import Array
from regression.two_group.grouped_ridge import GroupedRidge

STEP = 0.5  # of the grid, in log penalty
MARGIN = 25.0  # how far the grid goes beyond the scales of a group's columns, in log penalty
START_MARGIN = 8.0
PEAK_MARGIN = 2.0  # a peak of the grid this close to the best, in deviance, may be the best between its points
MAX_STARTS, MAX_PEAKS = 32, 4
LEAST_DRAWS, MAX_DRAWS = 12, 256
WORK = 2e9  # about the most arithmetic to spend on draws
LEAST_SQUARES = 1e-300  # stands for a perfect fit

Point = tuple[int, ...]  # a place on each group's axis


class Posterior(NamedTuple):
    """The weights' normal posterior at fixed penalties, in the coordinates of `GroupedRidge.rows`."""

    penalties: Array
    weights: Array
    root: Array  # root @ root.T, times the noise variance, is their covariance
    variance: float  # of the noise, at its most likely
    deviance: float  # -2 log marginal likelihood


class Spread(NamedTuple):
    """What is not known of a prediction, averaged over the penalties and the noise."""

    noise: float  # variance
    weights: Array  # the expected products of the weights' errors
    priors: Array  # each group's prior variance


class Evidence:
    def __init__(self, model: GroupedRidge) -> None:
        self.model, self.freedom = model, model.n - 1
        self.group_of = np.repeat(np.arange(len(model.sizes)), model.sizes)
        self.ends = np.log(model.scale_ranges)
        self.axes = [
            low - MARGIN + STEP * np.arange(1 + round((high - low + 2 * MARGIN) / STEP)) for low, high in self.ends
        ]
        sweep_work = len(self.axes) * (len(self.group_of) ** 3 + 1e6)
        self.draws = int(np.clip(WORK / sweep_work, LEAST_DRAWS, MAX_DRAWS))
        # For each group, the columns of [X, y] with its own moved to the end of X.
        self._orders = [
            np.append(np.argsort(self.group_of == group, kind="stable"), -1) for group in range(len(self.axes))
        ]
        self._tops: dict[tuple[int, Point], int] = {}  # of the lines that `_climb` has seen

    def at(self, logs: Array) -> Posterior:
        model, penalties = self.model, np.exp(logs)
        T = _triangle(np.concatenate(([0], np.sqrt(penalties)[self.group_of], [0])), model.whole)
        root = dtrtri(T[:-1, :-1])[0]
        variance = max(T[-1, -1] ** 2 / self.freedom, LEAST_SQUARES)
        volume = 2 * np.log(np.abs(T.diagonal()[:-1])).sum() - math.log(model.n) - logs @ model.sizes
        deviance = self.freedom * (math.log(2 * math.pi * variance) + 1) + volume
        return Posterior(penalties, root @ T[:-1, -1], root, variance, deviance)

    @cached_property
    def peak(self) -> Posterior:
        """Climb the grid from starts all over it, then follow the gradient from the highest ends."""
        shares = _even_shares(min(MAX_STARTS, self.draws // 4), len(self.axes))
        low, high = self.ends.T
        starts = low - START_MARGIN + shares * (high - low + 2 * START_MARGIN)
        ends = sorted({self._climb(self._nearest(logs)) for logs in [low - START_MARGIN, high + MARGIN, *starts]})
        heights = np.array([self.at(self._logs(point)).deviance for point in ends])
        # Ends of one height lie on one plateau, where a group is wholly in or out.
        levels, firsts = np.unique((heights - heights.min()).round(2), return_index=True)
        bounds = [(axis[0], axis[-1]) for axis in self.axes]
        options = {"ftol": 1e-13, "gtol": 1e-6}
        found = [
            minimize(self._slope, self._logs(ends[index]), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
            for index in firsts[levels <= PEAK_MARGIN][:MAX_PEAKS]
        ]
        return self.at(min(found, key=lambda result: result.fun).x)

    @cached_property
    def spread(self) -> Spread:
        """The errors to expect of the fit at the peak, by Gibbs sampling of the penalties on the grid."""
        peak, priors = self.peak, [self._prior(group) for group in range(len(self.axes))]
        point = self._nearest(np.log(peak.penalties))
        visits: Counter[Point] = Counter()
        cumulatives: dict[tuple[int, Point], list[float]] = {}
        for chances in np.random.default_rng(0).random((self.draws, len(priors))).tolist():
            for group, chance in enumerate(chances):
                if (key := (group, _moved(point, group, 0))) not in cumulatives:
                    line = self._line(point, group)
                    cumulatives[key] = np.cumsum(priors[group] * np.exp((line.min() - line) / 2)).tolist()
                point = _moved(point, group, bisect_left(cumulatives[key], chance * cumulatives[key][-1]))
            visits[point] += 1
        # With the noise unknown the errors follow Student's t. This gives a normal its 95% interval.
        widening = (stdtrit(self.freedom, 0.975) / ndtri(0.975)) ** 2
        noise, products, prior_variances = 0.0, np.zeros_like(peak.root), np.zeros(len(self.axes))
        for point, count in visits.items():
            drawn, share = self.at(self._logs(point)), count / self.draws
            variance, shift = widening * drawn.variance, drawn.weights - peak.weights
            noise += share * variance
            products += share * (variance * (drawn.root @ drawn.root.T) + np.outer(shift, shift))
            prior_variances += share * variance / drawn.penalties
        return Spread(noise, products, prior_variances)

    def _slope(self, logs: Array) -> tuple[float, Array]:
        """The deviance and its gradient."""
        fit = self.at(logs)
        squares = fit.weights**2 / fit.variance + (fit.root**2).sum(axis=1)
        return fit.deviance, fit.penalties * self.model.by_group(squares[1:]) - self.model.sizes

    def _climb(self, point: Point) -> Point:
        """Move to the top of one group's line after another, until none is higher."""
        seen = set()
        while point not in seen:
            seen.add(point)
            for group in range(len(point)):
                if (key := (group, _moved(point, group, 0))) not in self._tops:
                    line = self._line(point, group)
                    self._tops[key] = int(np.flatnonzero(line <= line.min() + 1e-9)[-1])
                point = _moved(point, group, self._tops[key])
        return point

    def _line(self, point: Point, group: int) -> Array:
        """The deviance along one group's axis, up to a constant.

        Once the other groups are fitted, the rest is a ridge regression on singular values s, with targets u and a
        residual r. At the penalty k, its objective is r^2 + sum(u^2 k / (s^2 + k)), and the log determinant gains
        sum(log(1 + s^2 / k)).
        """
        inside = self.group_of == group
        groups_of_others = self.group_of[~inside]
        rows = self.model.whole[1:, 1:][:, self._orders[group]]
        roots = np.zeros(rows.shape[1])
        roots[: len(groups_of_others)] = np.exp(self._logs(point) / 2)[groups_of_others]
        rest = _triangle(roots, rows)[len(groups_of_others) :, len(groups_of_others) :]
        left, values, _ = np.linalg.svd(rest[:-1, :-1])
        ratios = values**2 / np.exp(self.axes[group])[:, None]
        objective = rest[-1, -1] ** 2 + 1 / (1 + ratios) @ (rest[:-1, -1] @ left) ** 2
        return self.freedom * np.log(objective + LEAST_SQUARES) + np.log1p(ratios).sum(axis=1)

    def _prior(self, group: int) -> Array:
        """Along a group's axis, the density that is uniform in its degrees of freedom, sum(s^2 / (s^2 + k))."""
        values = np.linalg.svd(self.model.whole[1:, 1:-1][:, self.group_of == group], compute_uv=False)
        ratios = values**2 / np.exp(self.axes[group])[:, None]
        return (ratios / (1 + ratios) / (1 + ratios)).sum(axis=1) if values.any() else np.eye(len(ratios))[-1]

    def _logs(self, point: Point) -> Array:
        return np.array([axis[place] for axis, place in zip(self.axes, point, strict=True)])

    def _nearest(self, logs: Array) -> Point:
        return tuple(int(np.abs(axis - log).argmin()) for axis, log in zip(self.axes, logs, strict=True))


def _triangle(diagonal: Array, rows: Array) -> Array:
    """The R of the QR of diag(diagonal) on top of `rows`. LAPACK has a routine for just this shape."""
    return dtpqrt(0, min(len(diagonal), 32), np.diag(diagonal), rows)[0]


@cache
def _even_shares(count: int, groups: int) -> Array:
    return qmc.Halton(groups, rng=0).random(count)


def _moved(point: Point, group: int, place: int) -> Point:
    return (*point[:group], place, *point[group + 1 :])
