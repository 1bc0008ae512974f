"""Conditional logits on a user's table of choices, and their cross-validated errors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import clone

from regression.choice_fit import MAX_MAGNITUDE, Penalty
from regression.conditional_logit import ConditionalLogit, ConditionalLogitCV
from regression.errors import Refusal
from regression.inputs.directions import is_learned
from regression.progress import progress
from regression.rivals import Score
from regression.solvers.folds import assign_set_folds, splits
from regression.solvers.least_squares import SIGNIFICANCE, Array
from regression.tables.directions import contradictions, listed
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.tables.reading import check_complete, check_flag, check_magnitudes, load_table, reading, to_matrix
from regression.tables.reading.cells import refuse_cell
from regression.tables.saved_model import SavedModel

Model = ConditionalLogit | ConditionalLogitCV


@dataclass(frozen=True)
class Choices:
    set_column: str  # this and the next three as the table spells them
    chosen_column: str
    available: str | None
    predictors: list[str]
    levels: dict[str, list[str]]  # of the predictors that are categories
    names: list[str]  # the columns of X
    X: Array
    chosen: Array
    member: NDArray[np.intp]  # each row's set, counted in the order of the labels
    sets: int
    dropped_rows: int  # for want of a set or a choice
    unavailable_rows: int


def load_choices(
    path: Path,
    set_column: str,
    chosen_column: str,
    predictors: Sequence[str],
    *,
    available: str | None = None,
    categories: Sequence[str] = (),
    format: TableFormat = DEFAULT_FORMAT,
) -> Choices:
    """One row for each alternative on offer.

    Rows with no set or no choice are dropped, with any set that lost its choice.
    """
    flags = [chosen_column] if available is None else [chosen_column, available]
    table = load_table(
        path, [set_column, *flags, *predictors], numbers=flags, categories=[set_column, *categories], format=format
    )
    with reading(path):
        rows = table.frame
        check_flag(rows.iloc[:, 1])
        if available is not None:
            rows = rows[_on_offer(rows.iloc[:, 2], rows.iloc[:, 1])]
        labels, chosen = table.settle_levels(rows.iloc[:, [0]]).iloc[:, 0], rows.iloc[:, 1]
        member, sets = labels.factorize(sort=True)
        made = np.bincount(member + 1, chosen == 1)[member + 1]
        unknown = np.bincount(member + 1, chosen.isna())[member + 1] > 0
        keep = (member >= 0) & chosen.notna().to_numpy() & ~(unknown & (made == 0))
        if (wrong := np.flatnonzero(keep & (made != 1))).size:
            raise Refusal(f"set {sets[member[wrong[0]]]!r} has {made[wrong[0]]:g} chosen rows, and must have one")
        kept, member = np.unique(member[keep], return_inverse=True)
        if len(kept) == len(member):
            raise Refusal(f"no set in column {labels.name!r} has two rows to choose from")
        attributes = table.settle_levels(rows.iloc[keep, 1 + len(flags) :])
        advice = ": fill it in, or mark alternatives that were not on offer with 0 in a column given as --available"
        check_complete(attributes, advice if available is None else ", though the alternative is marked --available")
        check_magnitudes(attributes, MAX_MAGNITUDE)
        X, names, levels = to_matrix(attributes)
    return Choices(
        set_column=str(labels.name),
        chosen_column=str(chosen.name),
        available=None if available is None else str(rows.columns[2]),
        predictors=list(attributes),
        levels=levels,
        names=names,
        X=X,
        chosen=chosen.to_numpy()[keep],
        member=member,
        sets=len(kept),
        dropped_rows=int((~keep).sum()),
        unavailable_rows=len(table.frame) - len(rows),
    )


def _on_offer(available: pd.Series, chosen: pd.Series) -> pd.Series:
    check_flag(available)
    check_complete(available[chosen.notna()].to_frame(), ", and --available needs 0 or 1 in every row")
    impossible = ((available == 0) & (chosen == 1)).to_numpy()
    if impossible.any():
        raise refuse_cell(available, impossible, "marks the chosen alternative as not on offer")
    return available != 0


def make_model(penalty: Penalty, alpha: float | None, **options: Any) -> Model:
    """With a penalty and no alpha, one that cross-validates."""
    if alpha is None and penalty != "none":
        return ConditionalLogitCV(penalty, n_jobs=-1, **options)
    if alpha and penalty == "none":
        raise Refusal("--alpha needs a --penalty: stew or ridge")
    return ConditionalLogit(alpha or 0.0, penalty, **options)


def saved(choices: Choices, model: Model, alpha: float, missing: Iterable[str] = ()) -> SavedModel:
    """A fitted model, which keeps the marks of `missing` values."""
    return SavedModel(
        model="conditional-logit",
        alpha=alpha,
        target=choices.chosen_column,
        predictors=choices.predictors,
        levels=choices.levels,
        intercept=0.0,
        coefficients=dict(zip(choices.names, model.coef_.tolist(), strict=True)),
        means=dict(zip(choices.names, choices.X.mean(axis=0).tolist(), strict=True)),
        missing=sorted(set(missing)),
        link="choice",
        set_column=choices.set_column,
        available=choices.available,
    )


def notes(choices: Choices, model: Model) -> list[str]:
    """What a reader of a fitted model's weights should know."""
    found = []
    if model.constant_.any():
        found.append(
            f"Note: the weight is 0 for {listed(choices.names, model.constant_)}. "
            "A column that is constant within every set cannot explain a choice between its alternatives."
        )
    undetermined = np.isinf(model.std_error_) & ~model.constant_
    if undetermined.any():
        found.append(
            "Note: the data leave the weight open, with an infinite standard error, "
            f"for {listed(choices.names, undetermined)}. "
            "Such a column depends on others, or predicts choices perfectly."
        )
    # A penalty or a constraint bends the weights toward the directions, so they are checked against a free fit.
    free = ConditionalLogit().fit(choices.X, choices.chosen, choices.member)
    if not is_learned(model.directions):
        intervals = free.coef_[:, None] + np.outer(free.std_error_, [1, -1]) * ndtri(SIGNIFICANCE / 2)
        found += contradictions(choices.names, model.directions_, model.coef_, intervals)
    elif (against := free.coef_ * model.directions_ < 0).any():
        found.append(
            f"Note: the learned direction contradicts the unpenalized fit for {listed(choices.names, against)}. "
            "STEW, equal weights and --nonnegative follow the directions: give --directions if you know the signs."
        )
    return found


def compare(choices: Choices, model: Model) -> dict[str, Score]:
    """Each model's log-loss on held-out sets, with its standard error. All tuning is within the training sets."""
    if choices.sets < 3:
        raise Refusal("comparing models needs at least 3 choice sets")
    directions = model.directions
    models: dict[str, Model] = {
        "no penalty": make_model("none", None, directions=directions),
        "STEW": make_model("stew", None, directions=directions),
        "ridge": make_model("ridge", None, directions=directions),
        "non-negative": ConditionalLogit(nonnegative=True, directions=directions),
        "equal weights": ConditionalLogit(MAX_MAGNITUDE, directions=directions),
    }
    if all(model.get_params() != rival.get_params() for rival in models.values()):
        models = {"this fit": clone(model), **models}
    losses: dict[str, list[Array]] = {name: [] for name in models}
    fold_of = assign_set_folds(choices.X, choices.chosen, choices.member)
    with progress("Cross-validating", fold_of.max() + 1) as advance:
        for train, test in splits(fold_of[choices.member]):
            training = choices.X[train], choices.chosen[train], choices.member[train]
            held_out = choices.X[test], choices.member[test]
            for name, each in models.items():
                losses[name].append(-each.fit(*training).predict_log_proba(*held_out)[choices.chosen[test] == 1])
            advance()
    losses["chance"] = [np.log(np.bincount(choices.member))]
    return {name: Score.of(np.concatenate(parts)) for name, parts in losses.items()}
