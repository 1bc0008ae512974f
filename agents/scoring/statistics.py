"""Standard errors and intervals of scores, and how they are written."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tetris_gym import Rules

Values = Sequence[float] | NDArray[Any]

_BOOTSTRAP_VALUES = 1 << 20  # in memory at once


class Interval(NamedTuple):
    """An estimate and the ends of its 95% interval, which are NaN where there are too few values."""

    estimate: float
    low: float
    high: float

    @property
    def ends(self) -> list[float] | None:
        return None if math.isnan(self.low) else [self.low, self.high]


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def standard_error(values: Values) -> float:
    """Of the mean of independent values. It is NaN for a single one."""
    return float(np.std(values, ddof=1) / math.sqrt(np.size(values))) if np.size(values) > 1 else math.nan


def mean_interval(values: Values) -> Interval:
    """Student's t interval for the mean of independent values."""
    return _t_interval(float(np.mean(values)), standard_error(values), len(values) - 1)


def difference_interval(own: Values, other: Values) -> Interval:
    """Welch's interval for the difference between the means of two independent samples."""
    variances = np.square([standard_error(own), standard_error(other)])
    total = float(variances.sum())
    freedom = total**2 / (variances**2 / [len(own) - 1, len(other) - 1]).sum() if total > 0 else 1
    return _t_interval(float(np.mean(own) - np.mean(other)), math.sqrt(total), freedom)


def interquartile_mean(values: Values) -> Interval:
    """The mean of the middle half of independent values, with its percentile bootstrap interval."""
    from scipy import stats

    middle_mean = partial(stats.trim_mean, proportiontocut=0.25)
    ordered = np.sort(values)  # so that the interval does not depend on their order
    if len(ordered) < 2:
        return UNKNOWN._replace(estimate=float(ordered[0]))
    batch = math.ceil(_BOOTSTRAP_VALUES / len(ordered))
    found = stats.bootstrap([ordered], middle_mean, vectorized=True, batch=batch, method="percentile", rng=0)
    return Interval(float(middle_mean(ordered)), *map(float, found.confidence_interval))


def _t_interval(estimate: float, error: float, freedom: float) -> Interval:
    from scipy.special import stdtrit

    reach = float(stdtrit(freedom, 0.975)) * error
    return Interval(estimate, estimate - reach, estimate + reach)


def format_score(mean: float, error: float, capped: bool = False) -> str:
    """A mean over games of which some were capped is only a lower bound."""
    digits = 1 if abs(mean) < 100 and not error >= 10 else 0
    if 0 < error <= 0.5:  # so that it does not read as 0
        digits = min(math.ceil(-math.log10(error)), 4)
    text = f"{mean:,.{digits}f}" if math.isnan(error) else f"{mean:,.{digits}f} ± {error:,.{digits}f}"
    return f"≥ {text}" if capped else text


def format_scores(
    rules: Rules, lines: float, lines_error: float, points: float, points_error: float, capped: bool = False
) -> str:
    """The lines, and beside them the points where the rules have a scoring."""
    text = f"{format_score(lines, lines_error, capped)} lines"
    return text if rules.scoring == "lines" else f"{text} and {format_score(points, points_error, capped)} points"


def without_nan(summary: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, so a figure that is not defined becomes null."""
    return {name: None if value != value else value for name, value in summary.items()}
