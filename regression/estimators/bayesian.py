"""STEW that averages over its penalty."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from regression.errors import Refusal
from regression.estimators.directed import DirectedModel
from regression.inputs.directions import Directions, is_learned
from regression.inputs.sparse import as_dense
from regression.solvers.least_squares import Array
from regression.solvers.posterior import posterior


class BayesianSTEW(RegressorMixin, DirectedModel):
    """Linear regression that shrinks the weights of known direction toward each other, and the rest toward zero.

    How strongly is not tuned, but averaged over: by how well each strength, and each likeness of the directed weights,
    explains the data. With no known direction it is a Bayesian ridge regression. Nothing in it is random.

    Parameters
    ----------
    directions : the signs that you know beforehand: +1 or -1 by name, or a list with 0 where unknown. By default all
        are unknown. They are not learned from the rows, which would count those twice and narrow the intervals.
    standardize, fit_intercept, unpenalized : as for `STEW`.

    Attributes
    ----------
    coef_, intercept_ : the posterior mean, in the units and signs of the columns as given.
    std_error_ : each weight's posterior standard deviation. It is inf for a constant column, for an unpenalized one
        that depends on other such, and with at most 2 rows more than the intercept and the unpenalized columns.
    sigma_ : the size of the noise.
    directions_ : +1, -1 or 0 for each column.
    """

    def __init__(
        self,
        directions: Directions | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row counts as many times as its `sample_weight`, so larger weights give narrower intervals."""
        if is_learned(self.directions):
            raise Refusal(
                f"BayesianSTEW takes only directions that are known beforehand, not {self.directions!r}:"
                " give those that you know, or none"
            )
        _, problems, roles = self._prepare(X, y, sample_weight)
        self._posterior = posterior(problems, *roles)
        self.coef_, self.intercept_ = self._posterior.coef, self._posterior.intercept
        self.std_error_, self.sigma_ = self._posterior.std_errors(), self._posterior.sigma
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive means, and on request the standard deviations of new targets, which include the noise."""
        rows = self._new_rows(X)
        means = rows @ self.coef_ + self.intercept_
        if not return_std:
            return means
        spread = self._posterior.spread
        return means, spread.deviations(spread.of_rows(as_dense(rows)))

    def predict_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """(n, 2) for each row, the ends of an interval that holds its target with this probability."""
        rows, spread = self._new_rows(X), self._posterior.spread
        return spread.intervals(rows @ self.coef_ + self.intercept_, spread.of_rows(as_dense(rows)), level)

    def coef_interval(self, level: float = 0.95) -> Array:
        """(p, 2) for each weight, the ends of an interval that holds it with this probability."""
        check_is_fitted(self, "coef_")
        return self._posterior.intervals(level)
