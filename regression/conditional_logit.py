"""The conditional logit as scikit-learn estimators, thin over `choice_fit`."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from regression.choice_fit import ChoiceSets, Floats, Indices, Penalty, Scoring
from regression.errors import Refusal

Directions = ArrayLike | Literal["correlation", "lasso"] | None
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
    directions: Directions

    def _weights(self, sets: ChoiceSets, direct: Direct) -> tuple[float, Floats]:
        """The alpha to use, and the weights of the directed columns."""
        raise NotImplementedError

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One row for each alternative, in any order: `y` is 1 if it was chosen, and `groups` names its set.

        A set counts as many times as the `sample_weight` of its chosen row.
        """
        X, chosen, sizes, counts = self._sorted(X, y, groups, sample_weight, reset=True)
        sets = ChoiceSets(X, chosen, sizes, counts)
        direct = self._director(X, chosen, sizes, counts)
        self.directions_ = direct(np.ones(len(sizes), bool))
        directed = sets.directed(self.directions_)
        alpha, weights = self._weights(sets, direct)
        self.coef_ = weights * self.directions_ + 0.0
        self.std_error_ = directed.std_error(weights, alpha, penalty=self.penalty, nonnegative=self.nonnegative)
        self.log_likelihood_ = directed.log_likelihood(weights)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Each row's utility."""
        check_is_fitted(self, "coef_")
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_

    def predict_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Each row's probability of being chosen from its set."""
        return np.exp(self.predict_log_proba(X, groups))

    def predict_log_proba(self, X: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        utility = self.decision_function(X)
        labels, member = _membership(groups, utility)
        top = np.full(len(labels), -np.inf)
        np.maximum.at(top, member, utility)
        utility -= top[member]
        return utility - np.log(np.bincount(member, np.exp(utility)))[member]

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> Indices:
        """1 in each set's most probable row, the first of any that tie, and 0 elsewhere."""
        utility = self.decision_function(X)
        member = _membership(groups, utility)[1]
        order = np.lexsort((-utility, member))
        return np.bincount(order[np.diff(member[order], prepend=-1) > 0], minlength=len(order))

    def score(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log probability of the choices made."""
        check_is_fitted(self, "coef_")
        X, chosen, sizes, counts = self._sorted(X, y, groups, sample_weight, reset=False)
        return float(ChoiceSets(X, chosen, sizes, counts).log_likelihood(self.coef_) / counts.sum())

    def _sorted(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[Floats, Floats, Indices, Floats]:
        """The rows and the choices set by set, and the sizes and weights of the sets."""
        rows, marks = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=reset)
        labels, member = _membership(groups, rows)
        if (other := ~np.isin(marks, (0, 1))).any():
            raise Refusal(f"the choices must be 0 or 1, not {marks[other][0].item()!r}")
        chosen = marks.astype(np.float64)
        counts = np.bincount(member, chosen)
        if (wrong := np.flatnonzero(counts != 1)).size:
            raise Refusal(f"choice set {labels[wrong[0]]} has {counts[wrong[0]]:g} chosen rows, and must have one")
        order = np.argsort(member, kind="stable")
        weights = np.ones(len(rows)) if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
        check_consistent_length(weights, rows)
        return rows[order], chosen[order], np.bincount(member), weights[order][chosen[order] == 1]

    def _director(self, X: Floats, chosen: Floats, sizes: Indices, counts: Floats) -> Direct:
        """A function from a mask of the sets to the directions that they suggest."""
        if not isinstance(self.directions, str):
            given = np.ones(X.shape[1]) if self.directions is None else np.array(self.directions, dtype=np.float64)
            return lambda keep: given
        if self.directions not in ("correlation", "lasso"):
            raise Refusal(f'directions must be "correlation", "lasso" or +1s and -1s, not {self.directions!r}')
        from regression.lasso import lasso_directions

        starts = np.cumsum(sizes) - sizes
        within = np.column_stack([X, chosen])
        within -= np.repeat(within[starts], sizes, axis=0)
        within -= np.repeat(np.add.reduceat(within, starts) / sizes[:, None], sizes, axis=0)
        within *= np.repeat(np.sqrt(counts), sizes)[:, None]

        def direct(keep: NDArray[np.bool_]) -> Floats:
            rows = within[np.repeat(keep, sizes)]
            if self.directions == "lasso":
                return lasso_directions(rows[:, :-1], rows[:, -1])
            return np.where(rows[:, -1] @ rows[:, :-1] < 0, -1.0, 1.0)

        return direct

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class ConditionalLogit(_ChoiceModel):
    """McFadden's model of choice: an alternative's probability is proportional to exp(x . b) within its set.

    Minimizes the summed negative log-likelihood plus `alpha` times the penalty, on directed, unscaled columns.

    Parameters
    ----------
    alpha : the strength of the penalty.
    penalty : "stew" for the sum over pairs of (b_i - b_j)^2, "ridge" for the sum of b_i^2, or "none".
    nonnegative : whether each weight must be zero or follow its direction.
    directions : +1 or -1 for each column, all +1 by default; or "correlation" or "lasso", to learn them from the
        columns and choices centred within each set.

    Attributes
    ----------
    coef_ : the weights, in the units and signs of the columns given.
    std_error_ : from the curvature of the objective. inf where the data leave a weight open, and NaN where
        `nonnegative` holds it at zero.
    log_likelihood_, directions_
    """

    def __init__(
        self, alpha: float = 0.0, penalty: Penalty = "stew", nonnegative: bool = False, directions: Directions = None
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.nonnegative = nonnegative
        self.directions = directions

    def _weights(self, sets: ChoiceSets, direct: Direct) -> tuple[float, Floats]:
        directed = sets.directed(self.directions_)
        return self.alpha, directed.fit(self.alpha, penalty=self.penalty, nonnegative=self.nonnegative)


class ConditionalLogitCV(_ChoiceModel):
    """`ConditionalLogit` with alpha chosen by cross-validation over whole choice sets.

    Parameters
    ----------
    penalty, nonnegative, directions : as for `ConditionalLogit`. Learned directions are learned in each fold.
    alphas : the values to try. By default 0 and 99 more, evenly spaced in logarithm from no effect to the limit.
    cv : the most folds. The sets are dealt out in the sorted order of their labels.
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
        directions: Directions = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.nonnegative = nonnegative
        self.directions = directions
        self.n_jobs = n_jobs

    def _weights(self, sets: ChoiceSets, direct: Direct) -> tuple[float, Floats]:
        if not isinstance(self.cv, Integral):
            raise Refusal(f"cv must be a number of folds, not {self.cv!r}")
        self.alphas_ = sets.grid() if self.alphas is None else np.array(self.alphas, dtype=np.float64)
        best = sets.cross_validate(
            self.alphas_,
            penalty=self.penalty,
            nonnegative=self.nonnegative,
            folds=self.cv,
            scoring=self.scoring,
            threads=effective_n_jobs(self.n_jobs),
            direct=direct,
        )
        path = sets.directed(self.directions_).path(self.alphas_, penalty=self.penalty, nonnegative=self.nonnegative)
        self.alpha_, self.cv_scores_, self.coef_path_ = best.alpha, best.scores, path * self.directions_
        return best.alpha, best.coef * self.directions_


def _membership(groups: ArrayLike | None, rows: Floats) -> tuple[NDArray[Any], Indices]:
    """The sorted labels of the sets, and each row's place among them."""
    if groups is None:
        raise Refusal("groups is required: give each row the label of its choice set")
    labels = column_or_1d(groups, input_name="groups")
    check_consistent_length(labels, rows)
    try:
        if (labels != labels).any():
            raise Refusal("groups has a missing label")
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise Refusal("groups has a missing label, or mixes numbers with text") from error
