"""The keys, and the rules that only this game has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

from tetris_gym.rules import MAX_HEIGHT, Rules, check_keywords, whole_number

DEFAULT_RULES = Rules(height=20, randomizer="bag", preview=5, hold=True, scoring="guideline")
"""The `Rules` of `StewTetrisKeys-v0`, unless others are given."""

MAX_RESTARTS = 15  # of the lock delay, until the piece reaches a new lowest row
STEPS_WITHOUT_GRAVITY = 1_000  # after which a piece is dropped


class Key(IntEnum):
    """The actions of `StewTetrisKeys-v0`.

    Attributes:
        NONE: Press nothing.
        LEFT: Move one column to the left.
        RIGHT: Move one column to the right.
        CLOCKWISE: Turn a quarter to the right.
        ANTICLOCKWISE: Turn a quarter to the left.
        DOWN: Move one row down.
        DROP: Fall all the way, and lock.
        HOLD: Swap with the held piece, once until a piece locks.
    """

    NONE = 0
    LEFT = 1
    RIGHT = 2
    CLOCKWISE = 3
    ANTICLOCKWISE = 4
    DOWN = 5
    DROP = 6
    HOLD = 7


@dataclass(frozen=True)
class KeyRules:
    """The rules of the game by key presses that `Rules` lacks.

    Attributes:
        gravity: The steps for each row that a piece falls, up to 1,000; or 0 for no gravity.
        lock_delay: The steps after which a piece that rests locks, up to 1,000. It needs gravity.
        garbage: The rows, each with one gap, that lie on the floor at the start.
        garbage_every: Another such row rises after every so many steps, up to 1,000,000; or 0 for never.
    """

    gravity: int = field(default=4, metadata={"most": 1_000})
    lock_delay: int = field(default=4, metadata={"most": 1_000})
    garbage: int = field(default=0, metadata={"most": MAX_HEIGHT - 1})
    garbage_every: int = field(default=0, metadata={"most": 1_000_000})

    def __post_init__(self) -> None:
        for rule in fields(self):
            checked = whole_number(rule.name, getattr(self, rule.name), 0, rule.metadata["most"])
            object.__setattr__(self, rule.name, checked)

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in vars(self).items() if value or name == "gravity")


def rules_from_arguments(size: Sequence[Any], keywords: dict[str, Any]) -> tuple[Rules, KeyRules]:
    """Both kinds of rules, from those arguments of an environment that are not its own."""
    shared, own = [rule.name for rule in fields(Rules)], [rule.name for rule in fields(KeyRules)]
    check_keywords(keywords, shared + own)
    defaults = {name: getattr(DEFAULT_RULES, name) for name in shared[len(size) :]}
    rules = Rules(*size, **defaults | {name: keywords[name] for name in shared if name in keywords})
    return rules, KeyRules(**{name: keywords[name] for name in own if name in keywords})


def counter_limits(rules: Rules, key_rules: KeyRules) -> dict[str, int]:
    """The counters that an observation shows, in order, and the greatest value of each: 0 where the rules lack it."""
    highest = rules.height + 3  # a kick lifts a box that overlaps the top row by 2, and I may lie 2 above its bottom
    falls = key_rules.gravity > 0
    return {
        "rows_below": highest,
        "hold_used": int(rules.hold),
        "fall_timer": (key_rules.gravity or STEPS_WITHOUT_GRAVITY) - 1,
        "lock_timer": key_rules.lock_delay if falls else 0,
        "restarts": MAX_RESTARTS if falls else 0,
        "fewest_rows_below": highest if falls else 0,
        "garbage_timer": max(key_rules.garbage_every - 1, 0),
    }
