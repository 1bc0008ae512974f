import json
import math
from pathlib import Path

import numpy as np
import pytest
from commands import error, output
from hypothesis import given
from hypothesis import strategies as st

from agents import evaluate, load_policy
from agents.policies.files import decode_policy, save_policy
from tetris_gym import Rules

FIXTURE = Path(__file__).parents[2] / "fixtures" / "policy-mlp-v1.json"


def naive_action(observation, mask):
    signal, layers = observation.ravel().tolist(), json.loads(FIXTURE.read_text())["layers"]
    for layer in layers:
        sums = [math.fsum(w * x for w, x in zip(row, signal, strict=True)) for row in layer["weights"]]
        logits = [total + bias for total, bias in zip(sums, layer["biases"], strict=True)]
        signal = list(map(math.tanh, logits))
    return max(np.flatnonzero(mask), key=logits.__getitem__)


def test_the_stored_format_plays_as_it_reads_and_is_written_back_alike(tmp_path):
    policy = load_policy(FIXTURE)
    found = evaluate(policy, 200)
    naive = evaluate(lambda *batch: list(map(naive_action, *batch)), 200, rules=policy.rules, features=policy.features)
    assert found.pieces == naive.pieces and np.array_equal(found.lines, naive.lines) and found.lines.any()
    save_policy(policy, tmp_path / "again.json")
    again, first = json.loads((tmp_path / "again.json").read_text()), json.loads(FIXTURE.read_text())
    assert Rules(**again.pop("rules")) == Rules(**first.pop("rules")) and again == first


def test_it_plays_other_heights_but_no_other_width(capsys):
    assert "4x12" in output(capsys, "evaluate", FIXTURE, "--height", 12, "--games", 3)
    assert "4 wide, not 10" in error(capsys, "evaluate", FIXTURE, "--width", 10)
    with pytest.raises(ValueError, match="shape"):
        load_policy(FIXTURE)(np.zeros((Rules().actions, 8)), np.ones(34))


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda stored: stored.pop("layers"), "lacks the field 'layers'"),
        (lambda stored: stored["layers"].clear(), "last layer"),
        (lambda stored: stored["layers"].pop(), "last layer"),
        (lambda stored: stored["layers"].pop(0), "layer 1 must have 20 weights"),
        (lambda stored: stored["layers"][1]["biases"].pop(), "layer 2"),
        (lambda stored: stored["layers"][0]["weights"][0].pop(), "differ in length"),
        (lambda stored: stored["layers"][0].update(biases=[math.nan, 0]), "finite"),
        (lambda stored: stored["layers"][0].update(biases=["1", "2"]), "numbers"),
        (lambda stored: stored["rules"].update(width=5), "layer 1"),
    ],
)
def test_damage_is_named(damage, cause, capsys, tmp_path):
    stored = json.loads(FIXTURE.read_text())
    damage(stored)
    (tmp_path / "policy.json").write_text(json.dumps(stored))
    message = error(capsys, "evaluate", tmp_path)
    assert "damaged" in message and cause in message


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["weights", "biases"]), inner),
)


@given(JSON, st.sampled_from(["layers", "weights", "biases"]))
def test_any_json_in_a_field_is_refused_or_plays(junk, field):
    stored = json.loads(FIXTURE.read_text())
    (stored if field == "layers" else stored["layers"][0])[field] = junk
    try:
        policy = decode_policy(stored)
    except ValueError:
        return
    assert evaluate(policy, 2).pieces > 0
