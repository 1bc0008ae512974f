"""Conditional logits on a user's table of choices, and their cross-validated errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from regression.choice_fit import MAX_MAGNITUDE, Penalty
from regression.conditional_logit import ConditionalLogit, ConditionalLogitCV
from regression.errors import Refusal
from regression.least_squares import Array
from regression.rivals import Score, impute_means
from regression.tables import read_table, reading, to_matrix
from regression.terminal import progress
from regression.tuning import FOLDS, interleaved_folds

Model = ConditionalLogit | ConditionalLogitCV


@dataclass(frozen=True)
class Choices:
    names: list[str]
    X: Array  # NaN where a cell is missing
    chosen: Array
    member: NDArray[np.intp]  # each row's set, counted in order of appearance
    sets: int
    dropped_rows: int
    missing_cells: int


def load_choices(
    path: Path,
    set_column: str,
    chosen_column: str,
    predictors: Sequence[str],
    categories: Sequence[str] = (),
    decimal: str | None = None,
) -> Choices:
    """One row for each alternative. Rows with no set or no choice are dropped, with any set that lost its choice."""
    columns, as_text = [set_column, chosen_column, *predictors], [set_column, *categories]
    frame = read_table(path, columns, numbers=[chosen_column], categories=as_text, decimal=decimal)
    labels, chosen = frame.pop(frame.columns[0]), frame.pop(frame.columns[0])
    with reading(path):
        if len(odd := chosen[chosen.notna() & ~chosen.isin((0, 1))]):
            raise Refusal(f"row {odd.index[0]}, column {chosen.name!r}: {odd.iloc[0]:g} is neither 0 nor 1")
        member, sets = labels.factorize()
        made = np.bincount(member + 1, chosen == 1)[member + 1]
        unknown = np.bincount(member + 1, chosen.isna())[member + 1] > 0
        keep = (member >= 0) & chosen.notna().to_numpy() & ~(unknown & (made == 0))
        if (wrong := np.flatnonzero(keep & (made != 1))).size:
            raise Refusal(f"set {sets[member[wrong[0]]]!r} has {made[wrong[0]]:g} chosen rows, and must have one")
        kept, member = np.unique(member[keep], return_inverse=True)
        if len(kept) == len(member):
            raise Refusal(f"no set in column {labels.name!r} has two rows to choose from")
        X, names, _ = to_matrix(frame[keep])
    missing = int(frame[keep].isna().to_numpy().sum())
    return Choices(names, X, chosen.to_numpy()[keep], member, len(kept), int((~keep).sum()), missing)


def make_model(penalty: Penalty, alpha: float | None, **options: Any) -> Model:
    """With a penalty and no alpha, one that cross-validates."""
    if alpha is None and penalty != "none":
        return ConditionalLogitCV(penalty, n_jobs=-1, **options)
    if alpha and penalty == "none":
        raise Refusal("--alpha needs a --penalty: stew or ridge")
    return ConditionalLogit(alpha or 0.0, penalty, **options)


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
    with progress("Cross-validating", min(FOLDS, choices.sets)) as advance:
        for _, test in interleaved_folds(choices.sets):
            held = np.isin(choices.member, test)
            training = impute_means(choices.X[~held]), choices.chosen[~held], choices.member[~held]
            held_out = impute_means(choices.X[held], choices.X[~held]), choices.member[held]
            for name, each in models.items():
                losses[name].append(-each.fit(*training).predict_log_proba(*held_out)[choices.chosen[held] == 1])
            advance()
    losses["chance"] = [np.log(np.bincount(choices.member))]
    return {name: Score.of(np.concatenate(parts)) for name, parts in losses.items()}
