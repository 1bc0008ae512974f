"""`Rules` is the one list of the rules."""

import dataclasses
from typing import Literal

import gymnasium as gym
import pytest

from tetris_gym import Rules, Simulator, TetrisEnv, TetrisVectorEnv
from tetris_gym.rules import allowed_values
from tetris_gym.states import refusal, signature

MAKERS = [
    lambda **keywords: gym.make("StewTetris-v0", **keywords).unwrapped,
    lambda **keywords: gym.make_vec("StewTetris-v0", 2, **keywords),
]


@dataclasses.dataclass(frozen=True)
class MoreRules(Rules):
    """A further rule of each kind."""

    spare_rows: int = dataclasses.field(default=0, metadata={"range": range(7)})
    mirrored: bool = False
    floor: Literal["flat", "ragged"] = "flat"
    letters: str = dataclasses.field(default="IO", metadata={"check": str.upper})


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("rule", dataclasses.fields(Rules), ids=lambda rule: rule.name)
def test_each_rule_is_a_checked_keyword(make, rule):
    assert f"{rule.name}: " in Rules.__doc__
    for value in allowed_values(rule)[-1:]:
        changes = {"preview": 1, rule.name: value}
        assert make(**changes).rules == Rules(**changes)
    with pytest.raises(ValueError, match=rule.name):
        make(**{rule.name: None})


@pytest.mark.parametrize("make", MAKERS)
def test_an_unknown_keyword_is_named_beside_the_rules(make):
    with pytest.raises(TypeError, match=r"unknown keyword 'widht'.*width, height"):
        make(widht=5)


def test_the_size_needs_no_keywords():
    assert TetrisEnv(4, 5).rules == TetrisVectorEnv(2, 4, 5).rules == Rules(4, 5)


@pytest.mark.parametrize("kind", [Rules, MoreRules])
@pytest.mark.parametrize(
    ("values", "label", "number"),
    [
        ((), "10x10, uniform, before_clear", 0x01000A0A),
        ((4, 50, "bag"), "4x50, bag, before_clear", 0x01013204),
        ((16, 4, "uniform", "after_clear"), "16x4, uniform, after_clear", 0x01020410),
        ((10, 20, "bag", "after_clear"), "10x20, bag, after_clear", 0x0103140A),
    ],
)
def test_stored_labels_and_signatures_outlast_further_rules(kind, values, label, number):
    assert (str(kind(*values)), signature(kind(*values))) == (label, number)
    assert f"other rules ({label})" in str(refusal(number, kind(7, 7)))


@pytest.mark.parametrize(("name", "value"), [("spare_rows", 3), ("mirrored", True), ("floor", "ragged")])
def test_a_further_rule_is_checked_labelled_and_signed(name, value):
    changed, plain = MoreRules(**{name: value}), MoreRules()
    assert str(changed) == f"{plain}, {name}={value}"
    assert f"other rules ({changed}), not from these ({plain})" in str(refusal(signature(changed), plain))
    assert f"other rules ({plain}), not from these ({changed})" in str(refusal(signature(plain), changed))
    with pytest.raises(ValueError, match=name):
        MoreRules(**{name: 7})


def test_a_state_from_rules_that_cannot_be_told_is_refused():
    simulator = Simulator()
    states = simulator.new_games(1)
    states["signature"] = signature(MoreRules(letters="sz"))
    assert states["signature"] == signature(MoreRules(letters="SZ")) != signature(MoreRules(letters="ZS"))
    with pytest.raises(ValueError, match="other rules than these"):
        simulator.boards(states)
