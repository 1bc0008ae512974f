"""STEW that averages over its penalty."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from regression.errors import Refusal
from regression.estimators.directed import DirectedModel
from regression.inputs.clean import new_rows
from regression.inputs.directions import Directions, is_learned
from regression.inputs.sparse import as_dense
from regression.solvers.least_squares import Array
from regression.solvers.posterior import posterior


class BayesianSTEW(RegressorMixin, DirectedModel):
    """Linear regression that shrinks the weights of known direction toward each other, and the rest toward zero.

    How strongly is not tuned, but averaged over: by how well each strength, and each likeness of the directed weights,
    explains the data. With no known direction it is a Bayesian ridge regression. Nothing in it is random.

    Args:
        directions: The signs of the effects that you know beforehand: +1 or -1 by name, or a list with 0 where unknown.
            By default all are unknown. They are not learned from the rows, which would count those twice and narrow
            the intervals.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The posterior mean of each column's weight, in its own units and sign.
        intercept_: The prediction for a row of zeros.
        std_error_: Each weight's posterior standard deviation. It is inf for a constant column, for an unpenalized one
            that depends on other such, and with at most 2 rows more than the intercept and the unpenalized columns.
        sigma_: The size of the noise, in the units of y.
        directions_: +1, -1 or 0 for each column.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(20, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.normal(size=20)
        >>> model = BayesianSTEW(directions=[1, 1, 0]).fit(X, y)
        >>> model.coef_.round(1)
        array([ 1.3,  1.3, -1.3])
        >>> model.predict_interval([[1.0, 0.0, -1.0]], level=0.9).round(1)
        array([[0.8, 5.1]])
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
        """Work out the posterior.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The target of each row.
            sample_weight: How many times each row counts, so larger weights give narrower intervals.

        Returns:
            The fitted estimator.
        """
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
        """Predict the target of new rows.

        Args:
            X: New rows, with the columns that `fit` saw.
            return_std: Whether to give the standard deviations of new targets too, which include the noise.

        Returns:
            The predictive mean of each row, or with `return_std` the means and the standard deviations.
        """
        rows = new_rows(self, X)
        means = rows @ self.coef_ + self.intercept_
        if not return_std:
            return means
        spread = self._posterior.spread
        return means, spread.deviations(spread.of_rows(as_dense(rows)))

    def predict_interval(self, X: ArrayLike, level: float = 0.95) -> Array:
        """Give each new row an interval that holds its target with a given probability.

        Args:
            X: New rows, with the columns that `fit` saw.
            level: The probability, between 0 and 1.

        Returns:
            The lower and upper ends, of shape (rows, 2).
        """
        rows, spread = new_rows(self, X), self._posterior.spread
        return spread.intervals(rows @ self.coef_ + self.intercept_, spread.of_rows(as_dense(rows)), level)

    def coef_interval(self, level: float = 0.95) -> Array:
        """Give each weight an interval that holds it with a given probability.

        Args:
            level: The probability, between 0 and 1.

        Returns:
            The lower and upper ends, of shape (columns, 2).
        """
        check_is_fitted(self, "coef_")
        return self._posterior.intervals(level)
