"""The one table of the methods that `fit` offers, and that it and the studies compare. `rivals` fits them.

The command's help reads this table, so it loads no solver until one is used.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from regression import solvers

if TYPE_CHECKING:
    from regression.solvers.lasso import NetPenalty
    from regression.solvers.least_squares import Array, Signs, StackedProblems
    from regression.solvers.tuning import PathSolver

Comparison = Literal["fit", "real", "simulation"]  # the errors that `fit` prints, and the two studies


@dataclass(frozen=True)
class ComparedMethod:
    """A least-squares one has `paths` or `weights`. A study's `REVISION` must rise when a method joins or leaves it."""

    name: str  # in tables and legends
    option: str | None  # the value of `fit --model`, if it has one
    # From the directions, the paths to cross-validate. The best point on any of them is the fit.
    paths: "Callable[[Signs], Sequence[PathSolver | NetPenalty]] | None" = None
    # With nothing to tune: from the problems and the directions, the weights (K, p).
    weights: "Callable[[StackedProblems, Signs], Array] | None" = None
    directed: bool = True  # whether it uses the directions
    takes_alpha: bool = True  # whether `fit --alpha` can stand in for the tuning
    compared_in: tuple[Comparison, ...] = ("fit", "real", "simulation")
    slow: bool = False  # if so, `fit` does not compare it on a table of many columns
    colour: str = "#999999"  # the others are Okabe and Ito's, which stay apart for colour-blind readers
    line: str = "-"


BAYESIAN = ComparedMethod(
    "Bayesian STEW",
    "bayesian-stew",
    weights=lambda problems, directions: solvers.posterior.posterior_mean(problems, directions),
    takes_alpha=False,
    colour="#E69F00",
)
# For the studies, where it shows how much of the gain is not due to the directions.
UNDIRECTED_BAYESIAN = ComparedMethod(
    "Bayesian STEW, no directions",
    None,
    weights=lambda problems, _: solvers.posterior.posterior_mean(problems, None),
    directed=False,
    takes_alpha=False,
    compared_in=("real", "simulation"),
    colour=BAYESIAN.colour,
    line="--",
)
METHODS = (
    BAYESIAN,
    UNDIRECTED_BAYESIAN,
    ComparedMethod(
        "STEW",
        "stew",
        paths=lambda directions: [partial(solvers.quadratic.stew_path, directions=directions)],
        colour="#D55E00",
    ),
    ComparedMethod(
        "STEW, q = 1",
        "stew-l1",
        paths=lambda directions: [partial(solvers.fused.fused_path, directions=directions)],
        compared_in=("fit",),
        slow=True,
    ),
    ComparedMethod(
        "equal weights",
        "equal-weights",
        weights=lambda problems, directions: solvers.quadratic.equal_weights(problems, directions),
        takes_alpha=False,
        colour="#000000",
    ),
    ComparedMethod(
        "total variation",
        "total-variation",
        paths=lambda directions: [partial(solvers.fused.total_variation_path, directions=directions)],
        compared_in=(),
    ),
    ComparedMethod(
        "ridge",
        "ridge",
        paths=lambda _: [solvers.quadratic.ridge_path],
        directed=False,
        colour="#0072B2",
    ),
    ComparedMethod(
        "lasso",
        "lasso",
        paths=lambda _: [solvers.lasso.LASSO],
        directed=False,
        colour="#009E73",
    ),
    ComparedMethod(
        "elastic net",
        "elastic-net",
        paths=lambda _: [solvers.lasso.LASSO, *solvers.lasso.ELASTIC_NETS, solvers.quadratic.ridge_path],
        directed=False,
        takes_alpha=False,
        compared_in=("fit", "real"),
        slow=True,
        colour="#56B4E9",
    ),
    ComparedMethod(
        "non-negative lasso",
        "non-negative-lasso",
        paths=lambda directions: [solvers.lasso.NetPenalty(nonnegative=True, directions=directions)],
        colour="#CC79A7",
    ),
)
# For a yes-or-no target. It is no least-squares method, and `rivals.fit_logistic` fits it.
LOGISTIC = ComparedMethod("logistic STEW", "logistic-stew", compared_in=())
BY_OPTION = {method.option: method for method in (*METHODS, LOGISTIC) if method.option}


def compared_in(comparison: Comparison) -> list[ComparedMethod]:
    return [method for method in METHODS if comparison in method.compared_in]
