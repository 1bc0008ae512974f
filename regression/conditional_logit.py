"""The conditional logit as scikit-learn estimators, thin over `choice_fit`."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from regression.choice_fit import ChoiceSets, Floats, Indices, Penalty, Scoring, unrestricted
from regression.errors import Refusal
from regression.inputs.choice_rows import ChoiceRows, number_sets
from regression.inputs.directions import Directions, given_directions, is_learned
from regression.inputs.labels import check_row_labels, some_columns
from regression.inputs.sparse import as_dense

# From a mask of the sets to the directions that they suggest: 0 for a column that is constant within each of them.
Direct = Callable[[NDArray[np.bool_]], Floats]


class _ChoiceModel(BaseEstimator):
    # With metadata routing on, pipelines and searches pass `groups` along without being asked.
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__predict: ClassVar = {"groups": True}
    __metadata_request__predict_proba: ClassVar = {"groups": True}
    __metadata_request__predict_log_proba: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    penalty: Penalty
    nonnegative: bool
    directions: Directions | None
    unpenalized: ArrayLike | None = None

    def _alpha(self, rows: ChoiceRows, choices: ChoiceSets, signs: Floats, direct: Direct) -> float:
        raise NotImplementedError

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the weights to observed choices.

        Args:
            X: A row for each alternative, in any order, and a column for each of their features.
            y: 1 for an alternative that was chosen, and 0 for the others.
            groups: For each row, the label of its choice set.
            sample_weight: A set counts as many times as the weight of its rows. A row of weight 0 is an alternative
                that was not on offer: it is left out, and may hold NaN.

        Returns:
            The fitted estimator.
        """
        rows = self._rows(X, y, groups, sample_weight, reset=True)
        self.constant_ = ~rows.varies.any(axis=0)
        p, names = self.n_features_in_, getattr(self, "feature_names_in_", None)
        unpenalized = np.isin(np.arange(p), some_columns("unpenalized", self.unpenalized, p, names))
        self.directions_ = np.where(unpenalized, 0.0, self._directions(rows))
        choices = rows.sets.loosened(self.directions_ == 0, unpenalized)
        flips = np.where(self.directions_ < 0, -1.0, 1.0)
        signs = flips * ~self.constant_

        def direct(keep: NDArray[np.bool_]) -> Floats:
            learn = is_learned(self.directions) and not keep.all()
            return (self._directions(rows.part(keep)) if learn else flips) * rows.varies[keep].any(axis=0)

        alpha, sets = self._alpha(rows, choices, signs, direct), choices.restricted(signs)
        weights = sets.fit(alpha, penalty=self.penalty, nonnegative=self.nonnegative)
        errors = sets.std_error(weights, alpha, penalty=self.penalty, nonnegative=self.nonnegative)
        self.coef_ = unrestricted(weights, signs) + 0.0
        self.std_error_ = np.where(self.constant_, np.inf, unrestricted(errors, np.abs(signs)))
        self.log_likelihood_ = sets.log_likelihood(weights)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Rate each alternative.

        Args:
            X: A row for each alternative, with the columns that `fit` saw.

        Returns:
            Each row's utility, `X @ coef_`.
        """
        check_is_fitted(self, "coef_")
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False) @ self.coef_

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Predict each alternative's probability of being chosen from its set.

        Args:
            X: A row for each alternative, with the columns that `fit` saw.
            groups: For each row, the label of its choice set.

        Returns:
            A probability for each row. Those of a set sum to 1.
        """
        return np.exp(self.predict_log_proba(X, groups))

    def predict_log_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Predict the logarithm of `predict_proba`, without underflow.

        Args:
            X: A row for each alternative, with the columns that `fit` saw.
            groups: For each row, the label of its choice set.

        Returns:
            A log probability for each row.
        """
        check_row_labels(X, groups=groups)
        utility = self.decision_function(X)
        labels, member = number_sets(groups, len(utility))
        top = np.full(len(labels), -np.inf)
        np.maximum.at(top, member, utility)
        utility -= top[member]
        return utility - np.log(np.bincount(member, np.exp(utility)))[member]

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> Indices:
        """Predict the choice from each set.

        Args:
            X: A row for each alternative, with the columns that `fit` saw.
            groups: For each row, the label of its choice set.

        Returns:
            1 in each set's most probable row, the first of any that tie, and 0 elsewhere.
        """
        check_row_labels(X, groups=groups)
        utility = self.decision_function(X)
        member = number_sets(groups, len(utility))[1]
        order = np.lexsort((-utility, member))
        return np.bincount(order[np.diff(member[order], prepend=-1) > 0], minlength=len(order))

    def score(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure how well the model predicts some choices.

        Args:
            X: A row for each alternative, with the columns that `fit` saw.
            y: 1 for an alternative that was chosen, and 0 for the others.
            groups: For each row, the label of its choice set.
            sample_weight: As for `fit`.

        Returns:
            The mean log probability of the choices made. Higher is better.
        """
        check_is_fitted(self, "coef_")
        rows = self._rows(X, y, groups, sample_weight, reset=False)
        return float(rows.sets.log_likelihood(self.coef_) / rows.counts.sum())

    def _rows(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None, reset: bool
    ) -> ChoiceRows:
        check_row_labels(X, y=y, groups=groups, sample_weight=sample_weight)
        matrix, marks = validate_data(
            self, as_dense(X), y, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan", reset=reset
        )
        return ChoiceRows.of(matrix, marks, groups, sample_weight)

    def _directions(self, rows: ChoiceRows) -> Floats:
        if self.directions is None:
            return np.ones(self.n_features_in_)
        if is_learned(self.directions):
            return rows.learned_directions(str(self.directions))
        return given_directions(self.directions, self.n_features_in_, getattr(self, "feature_names_in_", None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags


class ConditionalLogit(_ChoiceModel):
    """McFadden's model of choice: within its set, an alternative's probability is proportional to `exp(x . b)`.

    A *choice set* is the alternatives among which one choice was made. The fit minimizes the summed negative
    log-likelihood plus `alpha` times the penalty, on directed, unscaled columns.

    Args:
        alpha: The strength of the penalty.
        penalty: `"stew"` for the sum over pairs of `(b_i - b_j)^2`, `"ridge"` for the sum of `b_i^2`, or `"none"`.
        nonnegative: Whether each weight must be zero or follow its direction.
        directions: +1 or -1 for each column, in order or by name; all +1 by default. 0, or no entry, is unknown: such a
            weight may have either sign, and `"stew"` shrinks it toward zero. `"correlation"` and `"lasso"` learn them
            from the columns and choices centred within each set. `"auto"` is `"correlation"`, except where a column's
            unpenalized weight is significant and has the other sign.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        std_error_: Each weight's standard error, from the curvature of the objective. It is inf where the data leave a
            weight open, and NaN where `nonnegative` holds it at zero.
        constant_: Whether each column is constant within every set. Such a column cannot sway a choice, so it has
            weight 0 and no part in the penalty.
        log_likelihood_: The summed log probability of the choices, without the penalty.
        directions_: The +1, -1 or 0 that each column got.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(150, 2))  # 50 sets of 3 alternatives
        >>> sets = np.repeat(np.arange(50), 3)
        >>> utility = (X @ [1.0, -1.0] + rng.gumbel(size=150)).reshape(50, 3)
        >>> chosen = (utility == utility.max(axis=1, keepdims=True)).ravel()
        >>> model = ConditionalLogit(alpha=1.0, directions=[1, -1]).fit(X, chosen, groups=sets)
        >>> model.predict_proba(X[:3], groups=sets[:3]).round(2)
        array([0.37, 0.47, 0.16])
    """

    def __init__(
        self,
        alpha: float = 0.0,
        penalty: Penalty = "stew",
        nonnegative: bool = False,
        directions: Directions | None = None,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.nonnegative = nonnegative
        self.directions = directions
        self.unpenalized = unpenalized

    def _alpha(self, rows: ChoiceRows, choices: ChoiceSets, signs: Floats, direct: Direct) -> float:
        return self.alpha


class ConditionalLogitCV(_ChoiceModel):
    """`ConditionalLogit` with alpha chosen by cross-validation over whole choice sets.

    Args:
        penalty: `"stew"`, `"ridge"` or `"none"`, as for `ConditionalLogit`.
        alphas: The penalties to try. By default 0 and 99 more, log-spaced from no effect to the limit.
        cv: The most folds. They depend on neither the sets' labels nor the order of the rows.
        scoring: `"log_loss"`, or `"error"` for the share of choices missed. Ties go to the largest alpha.
        nonnegative: Whether each weight must be zero or follow its direction.
        directions: As for `ConditionalLogit`. Learned ones are learned again in each fold.
        n_jobs: Threads for the folds; -1 is one for each core.
        unpenalized: Columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes:
        coef_: The weight of each column, in its own units and sign.
        std_error_: Each weight's standard error, from the curvature of the objective. It is inf where the data leave a
            weight open, and NaN where `nonnegative` holds it at zero.
        constant_: Whether each column is constant within every set. Such a column cannot sway a choice, so it has
            weight 0 and no part in the penalty.
        log_likelihood_: The summed log probability of the choices, without the penalty.
        directions_: The +1, -1 or 0 that each column got.
        alpha_: The chosen penalty.
        alphas_: The penalties tried.
        cv_scores_: The mean held-out score at each.
        coef_path_: The weights fitted to all the sets, of shape (penalties, columns).

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(150, 2))  # 50 sets of 3 alternatives
        >>> sets = np.repeat(np.arange(50), 3)
        >>> utility = (X @ [1.0, -1.0] + rng.gumbel(size=150)).reshape(50, 3)
        >>> chosen = (utility == utility.max(axis=1, keepdims=True)).ravel()
        >>> ConditionalLogitCV(directions=[1, -1]).fit(X, chosen, groups=sets).coef_.round(1)
        array([ 0.7, -0.7])
    """

    def __init__(
        self,
        penalty: Penalty = "stew",
        alphas: ArrayLike | None = None,
        cv: int = 10,
        scoring: Scoring = "log_loss",
        nonnegative: bool = False,
        directions: Directions | None = None,
        n_jobs: int | None = None,
        unpenalized: ArrayLike | None = None,
    ) -> None:
        self.penalty = penalty
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.nonnegative = nonnegative
        self.directions = directions
        self.n_jobs = n_jobs
        self.unpenalized = unpenalized

    def _alpha(self, rows: ChoiceRows, choices: ChoiceSets, signs: Floats, direct: Direct) -> float:
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise Refusal(f"cv must be a number of folds, 2 or more, not {self.cv!r}")
        sets = choices.restricted(signs)
        self.alphas_ = sets.grid() if self.alphas is None else np.array(self.alphas, dtype=np.float64)
        best = choices.cross_validate(
            self.alphas_,
            penalty=self.penalty,
            nonnegative=self.nonnegative,
            folds=rows.folds(self.cv),
            scoring=self.scoring,
            threads=effective_n_jobs(self.n_jobs),
            direct=direct,
        )
        path = sets.path(self.alphas_, penalty=self.penalty, nonnegative=self.nonnegative)
        self.alpha_, self.cv_scores_, self.coef_path_ = best.alpha, best.scores, unrestricted(path, signs)
        return best.alpha
