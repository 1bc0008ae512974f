"""The directions that a command is given, as text: a rule to learn them by, a list of signs, or signs by name."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
from numpy.typing import ArrayLike

from regression.errors import Refusal
from regression.inputs.directions import is_learned
from regression.solvers.least_squares import Array
from regression.tables.reading.cells import PLAIN_DIGITS, name_key

SIGN = r"[+-]1?|[10?]"
NAMED_SIGN = re.compile(rf"\s*(.+?)\s*=\s*({SIGN})\s*(?:,|$)")  # a name may hold = and commas, as a level's does
FORMS = "signs by name such as size=+,age=-, or one for each weight such as +,0,-, or auto, correlation or lasso"


def read_directions(text: str, names: Sequence[str]) -> str | list[int]:
    """The rule, or +1, -1 or 0 (unknown) for each of the coded columns `names`."""
    if is_learned(text):
        return text
    if re.fullmatch(r"[-+10?, ]+", plain := text.translate(PLAIN_DIGITS)):
        signs = [_value(sign) for sign in re.findall(SIGN, plain)]
        if len(signs) != len(names):
            raise Refusal(
                f"--directions has {len(signs)} signs, but the weights are the {len(names)} of {list(names)!r:.200}:"
                " give 0 for each that is unknown, or give signs by name, such as size=+,age=-"
            )
        return signs
    given: dict[int, int] = {}
    rest = text.replace("=\u2212", "=-").strip()
    while rest or not given:
        if not (entry := NAMED_SIGN.match(rest)):
            raise Refusal(f"--directions must be {FORMS}, not {rest!r:.80}")
        if (place := _place(entry[1], names)) in given:
            raise Refusal(f"--directions names {names[place]!r} twice")
        given[place], rest = _value(entry[2]), rest[entry.end() :].strip()
    return [given.get(place, 0) for place in range(len(names))]


def listed(names: Sequence[str], mask: ArrayLike) -> str:
    """The names that a mask marks, for a note."""
    return ", ".join(repr(names[place]) for place in np.flatnonzero(mask).tolist())


def contradictions(names: Sequence[str], given: Array, coef: Array, free_intervals: Array) -> list[str]:
    """Notes on the directions that the data go against. `free_intervals` are from a fit without directions."""
    with np.errstate(invalid="ignore"):  # 0 times an infinite end
        clear = (free_intervals * given[:, None] < 0).all(axis=1)
    found = []
    if clear.any():
        found.append(
            f"Warning: the data contradict the direction given for {listed(names, clear)}. "
            "Fitted with no directions, the weight's whole 95% interval has the other sign."
        )
    if (unclear := (coef * given < 0) & ~clear).any():
        found.append(
            f"Note: the weight has the other sign than the direction given for {listed(names, unclear)}, "
            "but the data alone do not settle its sign."
        )
    return found


def _value(sign: str) -> int:
    return {"-": -1, "0": 0, "?": 0}.get(sign[0], 1)


def _place(name: str, names: Sequence[str]) -> int:
    if name in names:
        return names.index(name)
    key, keys = name_key(name), [name_key(each) for each in names]
    if keys.count(key) == 1:
        return keys.index(key)
    if levels := [each for each, its_key in zip(names, keys, strict=True) if its_key.startswith(f"{key}=")]:
        raise Refusal(
            f"--directions names the category {name!r}: give a sign to a level, against the first,"
            f" such as {levels[0] + '=+'!r}"
        )
    nearest = [names[keys.index(each)] for each in get_close_matches(key, keys, n=3, cutoff=0)]
    raise Refusal(f"--directions names {name!r:.80}, which is not a predictor: the nearest names are {nearest}")
