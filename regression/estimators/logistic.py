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
from regression.inputs.clean import new_rows
from regression.inputs.directions import Directions
from regression.inputs.sparse import as_dense
from regression.solvers.least_squares import Array
from regression.solvers.logistic import COMMON_RIDGE, LogisticPenalty, check_size
from regression.solvers.tuning import TrainingSet


class _LogisticModel(ClassifierMixin, DirectedModel):
    common_ridge: float
    _numeric_y: ClassVar = False

    def decision_function(self, X: ArrayLike) -> Array:
        """Predict the log odds of the second of `classes_`.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            The log odds of each row.
        """
        return new_rows(self, X) @ self.coef_ + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Array:
        """Predict the probability of each of `classes_`.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            The probabilities, of shape (rows, 2).
        """
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Predict the log probability of each of `classes_`.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            The natural logarithms, of shape (rows, 2).
        """
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict the class of new rows.

        Args:
            X: New rows, with the columns that `fit` saw.

        Returns:
            The more probable class of each row.
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _validate(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, scan: bool = True) -> TrainingSet:
        data = super()._validate(as_dense(X), y, sample_weight, scan)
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

    Args:
        alpha: The strength of the penalty.
        directions: As for `STEW`, where +1 raises the probability of the second class. By default all are unknown.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.
        common_ridge: Holds back the mean of the directed weights, which alone often separates a small table.

    Attributes:
        coef_: Each column's weight in the log odds of the second class, in the column's own units and sign.
        intercept_: The log odds for a row of zeros.
        classes_: The two classes, sorted.
        directions_: The +1, -1 or 0 that each column got.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(40, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.logistic(size=40) > 0
        >>> model = LogisticSTEW(alpha=1.0, directions=[1, 1, -1]).fit(X, y)
        >>> model.predict_proba([[1.0, 0.0, -1.0]]).round(2)
        array([[0.24, 0.76]])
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
        """Fit the weights at `alpha`.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The class of each row. There must be two.
            sample_weight: How many times each row counts; once by default.

        Returns:
            The fitted estimator.
        """
        alpha = checked_strength("alpha", self.alpha)
        tests_weights = isinstance(self.directions, str) and self.directions == "auto"
        data, problems, roles = self._prepare(X, y, sample_weight, needs_gram=tests_weights)
        _, coefs, intercepts = self._penalty(roles).path(data, problems, np.array([alpha]))
        self.coef_, self.intercept_ = coefs[0], float(intercepts[0])
        return self


class LogisticSTEWCV(_LogisticModel, CrossValidatedModel):
    """`LogisticSTEW` with the alpha of least cross-validated log-loss.

    Each fold learns its own scaling and directions.

    Args:
        directions: As for `STEW`, where +1 raises the probability of the second class. By default all are unknown.
        standardize: Whether to divide each column by its standard deviation, so that its units do not matter.
        fit_intercept: Whether to fit an intercept, which is never penalized.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.
        common_ridge: Holds back the mean of the directed weights, as in `LogisticSTEW`.
        alphas: The penalties to try. By default 100, log-spaced from a weak penalty to equal weights.
        cv: By default at most 10 folds, which do not depend on the order of the rows. Or a number of folds, a splitter
            or a list of splits, as in scikit-learn.

    Attributes:
        coef_: Each column's weight in the log odds of the second class, in the column's own units and sign.
        intercept_: The log odds for a row of zeros.
        classes_: The two classes, sorted.
        directions_: The +1, -1 or 0 that each column got.
        alpha_: The chosen penalty; the largest, if several are equally good.
        alphas_: The penalties tried, rising.
        log_loss_path_: The held-out mean log-losses, of shape (penalties, folds). NaN for a fold whose training rows
            have one class.
        coef_path_: The weights fitted to all rows, of shape (penalties, columns).

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(40, 3))
        >>> y = X @ [1.0, 1.2, -0.8] + rng.logistic(size=40) > 0
        >>> LogisticSTEWCV(directions=[1, 1, -1]).fit(X, y).predict([[1.0, 0.0, -1.0]])
        array([ True])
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
        """Choose the penalty, and fit all rows with it.

        Args:
            X: The predictors, of shape (rows, columns): an array, a data frame or a sparse matrix.
            y: The class of each row. There must be two.
            sample_weight: How many times each row counts; once by default.
            groups: A label for each row. Rows with one label share a fold, so `cv` must split by group.

        Returns:
            The fitted estimator.
        """
        folds, roles = self._folds(X, y, sample_weight, groups)
        path = self._penalty(roles).tune(folds, checked_grid(self.alphas))
        self.alphas_, self.log_loss_path_, self.coef_path_ = path.alphas, path.fold_errors.T, path.coefs
        self.alpha_, (self.coef_, self.intercept_) = float(path.alphas[path.best]), path.chosen
        return self
