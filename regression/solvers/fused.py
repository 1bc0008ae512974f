"""Paths on which weights fuse exactly: STEW with q = 1, and total variation."""

import numpy as np

from regression.errors import warn_unconverged
from regression.solvers.kernels import kernel
from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems
from regression.solvers.quadratic import equal_weights, stew_path
from regression.solvers.tuning import grid_below


def fused_path(
    problems: StackedProblems, alphas: Array | None, directions: Signs = None, chain: Rows | None = None
) -> tuple[Array, Array]:
    """Penalizes |w_i - w_j| for the neighbours in `chain`, or without one for all pairs.

    That is among the k columns of known direction. Any other pays |w_j| in a chain, and otherwise max(k, 1) |w_j|.
    """
    u = problems.directions(directions)
    order = np.arange(u.shape[1]) if chain is None else chain
    if alphas is None:
        alphas = grid_below(_fusing_penalty(problems, directions, order, chain is None), problems)
    weights = np.zeros((len(u), len(alphas), u.shape[1]))
    penalized = np.flatnonzero(alphas)
    if len(penalized) < len(alphas):
        weights[:] = stew_path(problems, np.zeros(1), directions)[1]
    for k, rounding in enumerate(problems.rounding):
        joined, alone = _joined_and_alone(problems.scale[k], u[k], order)
        # The solver needs a joined column. One that is multiplied by 0 stands in.
        columns = np.concatenate([joined if len(joined) else [0], alone])
        flips = np.concatenate([u[k, joined] if len(joined) else [0], np.ones(len(alone))])
        matrix, xy = _directed_matrix(problems, k, columns, flips), problems.xy[k, columns] * flips
        solver = kernel.FusionSolver(matrix, problems.wide, xy, len(columns) - len(alone), chain is None, rounding)
        tolerance = 1e-5 * np.sqrt(rounding * abs(problems.yy[k]))  # about 1e-12 |X| |y|
        path = np.empty((len(penalized), len(columns)))
        converged = True
        for alpha, out in zip(alphas[penalized][::-1], path[::-1], strict=True):  # from equal weights, downward
            converged &= solver.solve(alpha, tolerance, out)
        if not converged:
            warn_unconverged("the weights are short of the optimum: try a larger alpha")
        real = slice(0 if len(joined) else 1, None)
        weights[k, penalized[:, None], columns[real]] = (path * flips)[:, real]
    return alphas, weights


def total_variation_path(
    problems: StackedProblems, alphas: Array | None, directions: Signs = None
) -> tuple[Array, Array]:
    """`fused_path` with the columns chained in their own order."""
    return fused_path(problems, alphas, directions, chain=np.arange(problems.xy.shape[1]))


def _joined_and_alone(scale: Array, directions: Array, order: Rows) -> tuple[Rows, Rows]:
    """The live columns of known direction, in this order, and those of unknown direction."""
    return order[directions[order] != 0], np.flatnonzero((scale != 0) & (directions == 0))


def _directed_matrix(problems: StackedProblems, k: int, columns: Rows, flips: Array) -> Array:
    """X'X of these directed columns of one problem, or if it is wide, X'."""
    if not problems.wide:
        return problems.matrix[k][columns[:, None], columns] * flips * flips[:, None]
    transposed = np.ascontiguousarray(problems.matrix[k].T[columns])
    transposed *= flips[:, None]
    return transposed


def _fusing_penalty(problems: StackedProblems, directions: Signs, order: Rows, all_pairs: bool) -> float:
    """The least alpha at which the first problem has equal weights: no step gains more than it costs."""
    u = problems.directions(directions)[0]
    joined, alone = _joined_and_alone(problems.scale[0], u, order)
    pulls = problems.xy[0] - problems.times_gram(equal_weights(problems, directions)[:, None])[0, 0]
    directed = (pulls * u)[joined]
    places = np.arange(1, len(joined))
    gains = np.abs(np.cumsum(np.sort(directed) if all_pairs else directed)[:-1])
    costs = places * places[::-1] if all_pairs else 1  # the penalized pairs that a step at each place separates
    lone_cost = max(len(joined), 1) if all_pairs else 1
    return 2 * max((gains / costs).max(initial=0), np.abs(pulls[alone]).max(initial=0) / lone_cost)
