"""Closed forms: equal weights, STEW with q = 2, and ridge. One eigendecomposition gives a whole path.

Write the weights as g u + d, where u holds the directions. Since `penalty.stew_matrix` is p times a projection, the
penalty is p |d|^2 at the best g. So STEW is ridge regression on what is left after the common weight g is fitted.
A column of unknown direction has 0 in u, and p counts only the others. So it is shrunk toward zero, just as strongly.
"""

import numpy as np

from regression.solvers.least_squares import Array, Signs, StackedProblems
from regression.solvers.tuning import GRID_SIZE

GRID_STEPS = np.arange(GRID_SIZE) / (GRID_SIZE - 1)
CLEAR_OF_ROUNDING = 1e6  # a penalty this many times the rounding leaves under 1e-8 of error in the null space
ENDLESS = 1e290  # a penalty as good as any larger, that cannot overflow


def equal_weights(problems: StackedProblems, directions: Signs = None) -> Array:
    """(K, p): the directions, times the least-squares weight of the sum of the directed columns."""
    u = problems.directions(directions)
    return u * np.vecdot(u, problems.xy)[:, None] * _common_column(problems, u)[1]


def stew_path(problems: StackedProblems, alphas: Array | None, directions: Signs = None) -> tuple[Array, Array]:
    u = problems.directions(directions)
    return _shrink(problems, alphas, u, np.maximum(np.vecdot(u, u), 1))


def ridge_path(problems: StackedProblems, alphas: Array | None) -> tuple[Array, Array]:
    """Minimizes |y - Xw|^2 + alpha |w|^2."""
    return _shrink(problems, alphas, np.zeros_like(problems.scale), np.ones_like(problems.yy))


def _common_column(problems: StackedProblems, u: Array) -> tuple[Array, Array]:
    """For the column c = Xu: X'c, or if the problem is wide c itself. And 1 / c'c, or 0 where the columns cancel."""
    if problems.wide:
        image = (problems.matrix[:, :, :-1] @ u[:, :, None])[:, :, 0]
    else:
        image = problems.times_gram(u[:, None])[:, 0]
    squares = np.vecdot(image if problems.wide else u, image)
    return image, 1 / np.where(squares > problems.rounding, squares, np.inf)[:, None]


def _shrink(problems: StackedProblems, alphas: Array | None, u: Array, multiple: Array) -> tuple[Array, Array]:
    image, inverse = _common_column(problems, u)
    common = np.vecdot(u, problems.xy)[:, None] * inverse
    # The ridge regression on what the common column c leaves: (gram + multiple x alpha I) x = target, and d = x.
    # `slopes` says how much of the common weight each entry of x stands in for.
    if problems.wide:
        # The same in the space of the rows, where d = X'x. With R = I - cc' / c'c, gram is R XX' R and target R y.
        X, y, column = problems.matrix[:, :, :-1], problems.matrix[:, :, -1:], image[:, :, None]
        gram = X @ X.mT
        slopes = gram @ column * inverse
        gram -= slopes * column.mT
        gram -= column * (column.mT @ gram * inverse)
        target = y - common * column
    else:
        slopes = (image * inverse)[:, :, None]
        gram = problems.matrix - image[:, :, None] * slopes.mT
        target = (problems.xy - common * image)[:, :, None]

    def weights_of(x: Array) -> Array:
        """(K, L, p) for each x: its d, and the common weight less the part that d stands in for."""
        if problems.wide:
            x = x - (x @ column * inverse) * column.mT
        weights = x @ X if problems.wide else x
        weights += (common[:, None] - x @ slopes) * u[:, None]
        return weights

    if alphas is not None and len(alphas) == 1 and alphas[0] > CLEAR_OF_ROUNDING * (problems.rounding / multiple).max():
        # One such penalty needs no eigenvectors.
        np.einsum("kii->ki", gram)[:] += multiple[:, None] * np.minimum(alphas, ENDLESS)
        return alphas, weights_of(np.linalg.solve(gram, target).mT)
    values, vectors = np.linalg.eigh(gram)
    # Leaving out the null space makes alpha = 0 the limit of small penalties, even if least squares has many answers.
    values = np.where(values > problems.rounding[:, None], values, np.inf)
    if alphas is None:
        alphas = _grid(values[0]) / multiple[0]
    # x = sum_i v_i (v_i . target) / (value_i + multiple x alpha), over the eigenvectors v_i
    ridges = multiple[:, None, None] * np.minimum(alphas, ENDLESS)
    amounts = (vectors.mT @ target / (values[:, :, None] + ridges)).mT  # (K, L, components)
    return alphas, weights_of(amounts @ vectors.mT)


def _grid(values: Array) -> Array:
    """From shrinking no component by more than 0.1%, to leaving under 0.01% of each."""
    values = values[values < np.inf]
    least, greatest = (values[0], values[-1]) if len(values) else (1.0, 1.0)
    return 1e-3 * least * (1e7 * greatest / least) ** GRID_STEPS
