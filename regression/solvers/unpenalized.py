"""Columns that no penalty touches. They are fitted first, as the intercept is, and any solver gets what they leave.

With W the unpenalized columns, the best weights of W for any others b are (W'W)^+ W'(y - Xb). So b solves the same
problem on the residuals of X and y from W (Frisch, Waugh and Lovell).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from regression.solvers.least_squares import Array, Rows, Signs, StackedProblems

NEGLIGIBLE_SHARE = 1e-12  # of a column's squares. With no more left, it is a mix of the unpenalized columns

DirectedSolver = Callable[
    [StackedProblems, Array | None, Signs], tuple[Array, Array]
]  # a `PathSolver`, given directions


class Partialled(NamedTuple):
    rest: StackedProblems  # on the residuals. The unpenalized columns, and mixes of them, are not live
    columns: Rows  # the unpenalized ones
    root: Array  # (K, f, f) root root' = (W'W)^+. A column is zero for each dependence among them
    slopes: Array  # (K, f, p + 1) of [X, y] on them

    @classmethod
    def of(cls, problems: StackedProblems, columns: Rows) -> Self:
        if problems.wide:
            products = problems.matrix[:, :, columns].mT @ problems.matrix
        else:
            products = np.concatenate([problems.matrix[:, columns], problems.xy[:, columns, None]], axis=2)
        values, vectors = np.linalg.eigh(products[:, :, columns])
        root = vectors / np.sqrt(np.where(values > problems.rounding[:, None], values, np.inf))[:, None]
        explained = root.mT @ products  # [X, y] in an orthonormal basis of W
        slopes, of_x, of_y = root @ explained, explained[:, :, :-1], explained[:, :, -1:]
        squares = problems.column_squares - (of_x**2).sum(axis=1)
        live = squares > NEGLIGIBLE_SHARE * problems.column_squares
        live[:, columns] = False
        if problems.wide:
            matrix = problems.matrix - problems.matrix[:, :, columns] @ slopes
            matrix[:, :, :-1] *= live[:, None]
        else:
            matrix = (problems.matrix - of_x.mT @ of_x) * live[:, None] * live[:, :, None]
        rest = replace(
            problems,
            scale=problems.scale * live,
            xy=(problems.xy - (of_x * of_y).sum(axis=1)) * live,
            yy=np.maximum(problems.yy - (of_y**2).sum(axis=(1, 2)), 0),
            column_squares=squares * live,
            matrix=matrix,
            first=0,
            inherited_rounding=problems.rounding,
        )
        return cls(rest, columns, root, slopes)

    def completed(self, weights: Array) -> Array:
        """The weights (K, L, p) of `rest`, with those of the unpenalized columns filled in."""
        weights = weights * (self.rest.scale != 0)[:, None]
        weights[:, :, self.columns] = self.slopes[:, None, :, -1] - weights @ self.slopes[:, :, :-1].mT
        return weights


def sparing_path(
    problems: StackedProblems,
    alphas: Array | None,
    solver: DirectedSolver,
    directions: Signs,
    unpenalized: Rows,
) -> tuple[Array, Array]:
    """The path of `solver` with the `unpenalized` columns left out of its penalty."""
    if not len(unpenalized):
        return solver(problems, alphas, directions)
    partialled = Partialled.of(problems, unpenalized)
    alphas, weights = solver(partialled.rest, alphas, problems.all_directions(directions))
    return alphas, partialled.completed(weights)
