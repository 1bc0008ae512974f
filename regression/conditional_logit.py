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
        """One row for each alternative, in any order: `y` is 1 if it was chosen, and `groups` names its set.

        A set counts as many times as the `sample_weight` of its rows. A row of weight 0 is an alternative that was
        not on offer: it is left out, and may hold NaN.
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
        """Each row's utility."""
        check_is_fitted(self, "coef_")
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False) @ self.coef_

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Each row's probability of being chosen from its set."""
        return np.exp(self.predict_log_proba(X, groups))

    def predict_log_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        check_row_labels(X, groups=groups)
        utility = self.decision_function(X)
        labels, member = number_sets(groups, len(utility))
        top = np.full(len(labels), -np.inf)
        np.maximum.at(top, member, utility)
        utility -= top[member]
        return utility - np.log(np.bincount(member, np.exp(utility)))[member]

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> Indices:
        """1 in each set's most probable row, the first of any that tie, and 0 elsewhere."""
        check_row_labels(X, groups=groups)
        utility = self.decision_function(X)
        member = number_sets(groups, len(utility))[1]
        order = np.lexsort((-utility, member))
        return np.bincount(order[np.diff(member[order], prepend=-1) > 0], minlength=len(order))

    def score(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log probability of the choices made. `sample_weight` is as for `fit`."""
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
    """McFadden's model of choice: an alternative's probability is proportional to exp(x . b) within its set.

    Minimizes the summed negative log-likelihood plus `alpha` times the penalty, on directed, unscaled columns.

    Parameters
    ----------
    alpha : the strength of the penalty.
    penalty : "stew" for the sum over pairs of (b_i - b_j)^2, "ridge" for the sum of b_i^2, or "none".
    nonnegative : whether each weight must be zero or follow its direction.
    directions : +1 or -1 for each column, in order or by name; all +1 by default. 0, or no entry, is unknown: such a
        weight may have either sign, and "stew" shrinks it toward zero. "correlation" and "lasso" learn them from the
        columns and choices centred within each set. "auto" is "correlation", except where a column's unpenalized
        weight is significant and has the other sign.
    unpenalized : columns, by name or from 0, that have no direction and no part in the penalty.

    Attributes
    ----------
    coef_ : the weights, in the units and signs of the columns given.
    std_error_ : from the curvature of the objective. inf where the data leave a weight open, and NaN where
        `nonnegative` holds it at zero.
    constant_ : whether each column is constant within every set. Such a column cannot sway a choice, so it has
        weight 0 and no part in the penalty.
    log_likelihood_, directions_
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

    Parameters
    ----------
    penalty, nonnegative, directions, unpenalized : as for `ConditionalLogit`. Directions are learned in each fold.
    alphas : the values to try. By default 0 and 99 more, evenly spaced in logarithm from no effect to the limit.
    cv : the most folds. They depend on neither the sets' labels nor the order of the rows.
    scoring : "log_loss", or "error" for the share of choices missed. Ties go to the largest alpha.
    n_jobs : threads for the folds; -1 is one for each core.

    Attributes
    ----------
    alpha_, and those of `ConditionalLogit`.
    alphas_, cv_scores_, coef_path_ : each alpha tried, its mean held-out score, and its weights on all the sets.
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
