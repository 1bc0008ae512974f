"""STEW for yes-or-no outcomes."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from regression.errors import Refusal
from regression.estimators.directed import CrossValidatedModel, DirectedModel, Roles, checked_grid, checked_strength
from regression.inputs.directions import Directions
from regression.solvers.least_squares import Array
from regression.solvers.logistic import COMMON_RIDGE, LogisticPenalty, check_size
from regression.solvers.tuning import TrainingSet


class _LogisticModel(ClassifierMixin, DirectedModel):
    common_ridge: float
    _numeric_y: ClassVar = False

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds of the second of `classes_`."""
        return self._new_rows(X) @ self.coef_ + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Array:
        """(n, 2) the probability of each of `classes_`."""
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: ArrayLike) -> Array:
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The more probable class."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _validate(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> TrainingSet:
        data = super()._validate(X, y, sample_weight)
        check_size(data.X)
        return data

    def _numbers(self, y: Any, weights: Array | None) -> Array:
        labels = np.asarray(y)
        if labels.dtype.kind not in "biu":
            check_classification_targets(labels)
        classes = np.unique(labels if weights is None else labels[weights > 0])
        if len(classes) > 2:
            raise Refusal(f"Only binary classification is supported, but y has {len(classes)} classes")
        if len(classes) < 2:
            where = "" if weights is None else " in the rows with a weight above 0"
            raise Refusal(f"y has only one class{where}, {classes.tolist()[0]!r}, and a logistic fit needs two")
        self.classes_ = classes
        return (labels == classes[1]).astype(np.float64)

    def _penalty(self, roles: Roles) -> LogisticPenalty:
        return LogisticPenalty(*roles, checked_strength("common_ridge", self.common_ridge))


class LogisticSTEW(_LogisticModel):
    """Logistic regression with shrinkage toward equal weights, for two classes.

    Minimizes the summed negative log-likelihood plus `alpha * sum_{i<j} (b_i - b_j)^2 + common_ridge * mean(b)^2`,
    on the directed, standardized columns. Columns of unknown direction are shrunk toward zero, as in `STEW`.

    Parameters
    ----------
    alpha : the strength of the penalty.
    directions : as for `STEW`, where +1 raises the probability of the second class. By default all are unknown.
    standardize, fit_intercept, unpenalized : as for `STEW`.
    common_ridge : holds back the mean of the directed weights, which alone often separates a small table.

    Attributes
    ----------
    coef_, intercept_ : of the log odds of the second class, in the units and signs of the columns as given.
    classes_, directions_
    """

    def __init__(
        self,
        alpha: float = 1.0,
        directions: Directions | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
        common_ridge: float = COMMON_RIDGE,
    ) -> None:
        self.alpha = alpha
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized
        self.common_ridge = common_ridge

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row counts as many times as its `sample_weight`."""
        alpha = checked_strength("alpha", self.alpha)
        data, problems, roles = self._prepare(X, y, sample_weight)
        _, coefs, intercepts = self._penalty(roles).path(data, problems, np.array([alpha]))
        self.coef_, self.intercept_ = coefs[0], float(intercepts[0])
        return self


class LogisticSTEWCV(_LogisticModel, CrossValidatedModel):
    """`LogisticSTEW` with the alpha of least cross-validated log-loss. Each fold learns its own scaling and directions.

    Parameters
    ----------
    directions, standardize, fit_intercept, unpenalized, common_ridge : as for `LogisticSTEW`.
    alphas : the values to try. By default 100, log-spaced from a weak penalty to equal weights.
    cv : by default at most 10 folds, which do not depend on the order of the rows. Or anything that scikit-learn takes.

    Attributes
    ----------
    coef_, intercept_, classes_, directions_ : as for `LogisticSTEW`, fitted to all rows.
    alpha_ : the chosen value; the largest, if several are equally good.
    alphas_ : (L,) the values tried, rising.
    log_loss_path_ : (L, folds) the mean log-loss in each fold. NaN for a fold whose training rows have one class.
    coef_path_ : (L, p) the coefficients on all rows.
    """

    def __init__(
        self,
        directions: Directions | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: ArrayLike | None = None,
        common_ridge: float = COMMON_RIDGE,
        alphas: ArrayLike | None = None,
        cv: Any = None,
    ) -> None:
        self.directions = directions
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized
        self.common_ridge = common_ridge
        self.alphas = alphas
        self.cv = cv

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """A row counts as many times as its `sample_weight`. Rows with one label in `groups` share a fold."""
        folds, roles = self._folds(X, y, sample_weight, groups)
        path = self._penalty(roles).tune(folds, checked_grid(self.alphas))
        self.alphas_, self.log_loss_path_, self.coef_path_ = path.alphas, path.fold_errors.T, path.coefs
        self.alpha_, (self.coef_, self.intercept_) = float(path.alphas[path.best]), path.chosen
        return self
