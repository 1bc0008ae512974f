"""The marginal likelihood of a `GroupedRidge` as a function of its groups' penalties: its peak, and its spread.

It often has several peaks, since the same signal can pass for one group's, another's, or noise. Along one group's
penalty it has a closed form, so each step here sees a whole line of a grid and cannot be caught on a lesser peak of it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import qmc

from regression.solvers.least_squares import Array
from regression.two_group._triangles import Line, Posterior, Triangle
from regression.two_group.grouped_ridge import GroupedRidge, triangle_of

STEP = 0.5  # of the grid, in log penalty
MARGIN = 25.0  # how far the grid goes beyond the scales of a group's columns, in log penalty
START_MARGIN = 8.0
PEAK_MARGIN = 2.0  # a peak of the grid this close to the best, in deviance, may be the best between its points
MAX_STARTS, MAX_PEAKS = 32, 4
LEAST_DRAWS, MAX_DRAWS = 12, 256
WORK = 2e9  # about the most arithmetic to spend on draws

Point = tuple[int, ...]  # a place on each group's axis
ANYWHERE = -1  # as one of a point's places, it makes that the line along this axis


class Spread(NamedTuple):
    """What is not known of a prediction, averaged over the penalties and the noise."""

    noise: float  # variance
    weights: Array  # the expected products of the weights' errors
    priors: Array  # each group's prior variance


class Evidence:
    def __init__(self, model: GroupedRidge) -> None:
        self.model, self.freedom = model, model.n - 1
        self.ends = np.log(model.scale_ranges)
        self.axes = [
            low - MARGIN + STEP * np.arange(1 + round((high - low + 2 * MARGIN) / STEP))
            for low, high in self.ends.tolist()
        ]
        self._bounds = np.array([(axis[0], axis[-1]) for axis in self.axes]).T.copy()
        self._lowest: list[float] = self._bounds[0].tolist()
        self._triangle = Triangle(model.whole)
        sweep_work = len(self.axes) * (len(model.group_of) ** 3 + 1e6)
        self.draws = int(min(max(WORK / sweep_work, LEAST_DRAWS), MAX_DRAWS))

    def at(self, point: Point) -> Posterior:
        """In the coordinates of `GroupedRidge.rows`."""
        return Posterior(self._triangle, self.model.group_of, self.model.n, self._logs(point))

    @cached_property
    def peak(self) -> Posterior:
        """Climb the grid from starts all over it, then take Newton's steps from the highest ends."""
        shares = _even_shares(min(MAX_STARTS, self.draws // 4), len(self.axes))
        low, high = self.ends.T
        spread_out = low - START_MARGIN + shares * (high - low + 2 * START_MARGIN)
        ends = self._climb(self._nearest(np.concatenate([[low - START_MARGIN, high + MARGIN], spread_out])))
        heights = {point: self.at(point).deviance for point in sorted(ends)}
        # Ends of one height lie on one plateau, where a group is wholly in or out.
        least, levels = min(heights.values()), dict[float, Point]()
        for point, height in heights.items():
            levels.setdefault(round(height - least, 2), point)
        highest = sorted(level for level in levels if level <= PEAK_MARGIN)[:MAX_PEAKS]
        return min((self.at(levels[level]).summit(*self._bounds) for level in highest), key=lambda fit: fit.deviance)

    @cached_property
    def spread(self) -> Spread:
        """The errors to expect of the fit at the peak, by Gibbs sampling of the penalties on the grid."""
        peak, visits = self.peak, self._draw()
        # With the noise unknown the errors follow Student's t. This gives a normal its 95% interval.
        widening = (stdtrit(self.freedom, 0.975) / ndtri(0.975)) ** 2
        shares = np.array(list(visits.values())) / self.draws
        logs = np.array([self._logs(point) for point in visits])
        products, noises, means = np.zeros_like(peak.root), [], []
        for drawn, share in zip(map(self.at, visits), shares.tolist(), strict=True):
            noises.append(share * widening * drawn.variance)
            means.append(drawn.weights)
            products += noises[-1] * drawn.root.dot(drawn.root.T)
        shifts = means - peak.weights
        return Spread(sum(noises), products + (shifts.T * shares) @ shifts, noises @ np.exp(-logs))

    def _draw(self) -> Counter[Point]:
        """How often each point is drawn."""
        lines, priors = self._lines(), [self._prior(group) for group in range(len(self.axes))]
        (point,) = self._nearest(np.array([self.peak.logs]))
        visits: Counter[Point] = Counter()
        cumulatives: dict[Point, list[float]] = {}
        for chances in np.random.default_rng(0).random((self.draws, len(priors))).tolist():
            for group, chance in enumerate(chances):
                if (line := _moved(point, group, ANYWHERE)) not in cumulatives:
                    deviances = lines[group].deviances(self._logs(point))
                    cumulatives[line] = (priors[group] * np.exp((deviances.min() - deviances) / 2)).cumsum().tolist()
                point = _moved(point, group, bisect_left(cumulatives[line], chance * cumulatives[line][-1]))
            visits[point] += 1
        return visits

    def _climb(self, starts: Iterable[Point]) -> set[Point]:
        """From each start, move to the top of one group's line after another. Gives the points where that ends."""
        lines, ends = self._lines(), set()
        tops: dict[Point, Point] = {}
        first_seen: dict[Point, int] = {}  # by which climb. A later one that gets there would end as that did
        for climb, point in enumerate(starts):
            while point not in first_seen:
                first_seen[point] = climb
                for group, own in enumerate(lines):
                    if (line := _moved(point, group, ANYWHERE)) not in tops:
                        tops[line] = _moved(point, group, own.top(self._logs(point)))
                    point = tops[line]
            if first_seen[point] == climb:
                ends.add(point)
        return ends

    def _lines(self) -> list[Line]:
        """For each group, the deviance along its axis."""
        lines, group_of = [], self.model.group_of
        for group, axis in enumerate(self.axes):
            inside = group_of == group
            order = np.concatenate([inside.argsort(kind="stable"), [-1]])  # the others' columns, its own, and y
            triangle = Triangle(triangle_of(self.model.whole[1:, 1:][:, order]))
            lines.append(Line(triangle, group_of[~inside], np.exp(axis), self.freedom))
        return lines

    def _prior(self, group: int) -> Array:
        """Along a group's axis, the density that is uniform in its degrees of freedom, sum(s^2 / (s^2 + k))."""
        values = np.linalg.svd(self.model.whole[1:, 1:-1][:, self.model.group_of == group], compute_uv=False)
        ratios = values**2 / np.exp(self.axes[group])[:, None]
        return (ratios / (1 + ratios) / (1 + ratios)).sum(axis=1) if values.any() else np.eye(len(ratios))[-1]

    def _logs(self, point: Point) -> list[float]:
        return [lowest + STEP * place for lowest, place in zip(self._lowest, point, strict=True)]

    def _nearest(self, logs: Array) -> list[Point]:
        """For each row of log penalties."""
        least, most = self._bounds
        places = np.rint((np.minimum(np.maximum(logs, least), most) - least) / STEP)
        return list(map(tuple, places.astype(int).tolist()))


@cache
def _even_shares(count: int, groups: int) -> Array:
    return qmc.Halton(groups, rng=0).random(count)


def _moved(point: Point, group: int, place: int) -> Point:
    return (*point[:group], place, *point[group + 1 :])
