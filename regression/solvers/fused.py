"""Paths on which weights fuse exactly: STEW with q = 1, and total variation."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from regression.solvers._fusion import FusionSolver
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, stew_path
from regression.solvers.tuning import grid_below


def fused_path(
    problems: StackedProblems, alphas: Array | None, directions: Signs = None, chain: Rows | None = None
) -> tuple[Array, Array]:
    """Penalizes |w_i - w_j| for the neighbours in `chain`, or without one for all pairs."""
    u = problems.directions(directions)
    order = np.arange(u.shape[1]) if chain is None else chain
    if alphas is None:
        top = _fusing_penalty(problems, directions, order[u[0, order] != 0], chain is None)
        alphas = grid_below(top, problems)
    weights = np.zeros((len(u), len(alphas), u.shape[1]))
    penalized = np.flatnonzero(alphas)
    if len(penalized) < len(alphas):
        weights[:] = stew_path(problems, np.zeros(1), directions)[1]
    for k, (flips, rounding) in enumerate(zip(u, problems.rounding, strict=True)):
        live = order[flips[order] != 0]
        if not len(live):
            continue
        flips, rank = flips[live], int(problems.count[k])
        solver = FusionSolver(
            _gram(problems, k, live, flips), problems.xy[k, live] * flips, chain is None, rank, rounding
        )
        tolerance = 1e-5 * np.sqrt(rounding * abs(problems.yy[k]))  # about 1e-12 |X| |y|
        path = np.empty((len(penalized), len(live)))
        converged = True
        for alpha, out in zip(alphas[penalized][::-1], path[::-1], strict=True):  # from equal weights, downward
            converged &= solver.solve(alpha, tolerance, out)
        if not converged:
            warnings.warn("the weights are short of the optimum: try a larger alpha", ConvergenceWarning, stacklevel=2)
        weights[k, penalized[:, None], live] = path * flips
    return alphas, weights


def total_variation_path(
    problems: StackedProblems, alphas: Array | None, directions: Signs = None
) -> tuple[Array, Array]:
    """`fused_path` with the columns chained in their own order."""
    return fused_path(problems, alphas, directions, chain=np.arange(problems.xy.shape[1]))


def _gram(problems: StackedProblems, k: int, live: Rows, flips: Array) -> Callable[[Array], Array]:
    """Multiplies by X'X of one problem's live, directed columns."""
    if problems.wide:
        X = problems.matrix[k][:, live] * flips
        return lambda weights: X @ weights @ X
    return (problems.matrix[k][live[:, None], live] * flips * flips[:, None]).dot


def _fusing_penalty(problems: StackedProblems, directions: Signs, live: Rows, all_pairs: bool) -> float:
    """The least alpha at which all of the first problem's weights are equal: no step gains more than it costs."""
    fitted = problems.times_gram(equal_weights(problems, directions)[:, None])[0, 0]
    pulls = ((problems.xy[0] - fitted) * problems.directions(directions)[0])[live]
    places = np.arange(1, len(live))
    gains = np.abs(np.cumsum(np.sort(pulls) if all_pairs else pulls)[:-1])
    costs = places * places[::-1] if all_pairs else 1  # the penalized pairs that a step at each place separates
    return 2 * (gains / costs).max(initial=0)
