import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from commands import error, summary
from hypothesis import given
from hypothesis import strategies as st

from agents import LinearPolicy, evaluate, load_policy, save_policy
from tetris_gym import Rules

FIXTURE = Path(__file__).parents[2] / "fixtures" / "policy-linear-v1.json"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


def test_a_stored_policy_still_opens_and_saves_alike(tmp_path):
    policy = load_policy(FIXTURE)
    assert (policy.weights.tolist(), policy.features) == ([-4.25, -0.1], ("holes", "landing_height"))
    assert policy.rules == Rules(6, 8, "bag", "after_clear")
    save_policy(policy, tmp_path / "policy.json")
    assert repr(load_policy(tmp_path)) == repr(policy)


def test_a_saved_policy_brings_its_rules_as_defaults(capsys):
    rules = summary(capsys, "evaluate", FIXTURE, "--games", 2, "--height", 5)["rules"]
    assert Rules(**rules) == Rules(6, 5, "bag", "after_clear")


def test_published_weights_belong_to_their_features():
    weights = {
        name: dict(zip(p.features, p.weights, strict=True))
        for name in ("dellacherie", "DT10", "equal-weights")
        for p in [load_policy(name)]
    }
    assert (weights["dellacherie"]["holes"], weights["dellacherie"]["eroded_cells"]) == (-4, 1)
    assert (weights["DT10"]["well_runs"], weights["DT10"]["pattern_diversity"]) == (-2.22, 1.27)
    assert [name for name, weight in weights["equal-weights"].items() if weight != -1] == ["eroded_cells"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": [1, float("nan")]}, "NaN"),
        ({"weights": [1, 2, 3]}, "weights must be 2 numbers"),
        ({"weights": [[1, 2]]}, "Expected `float`"),
        ({"features": ["holes", "hols"]}, "unknown feature 'hols'"),
        ({"kind": "os:system"}, "kind"),
        ({"rules": {"width": 10}}, "lacks the field 'height'"),
        ({"format_version": 4}, "newer"),
        ({"format": "stew-model"}, "not a stew-policy file"),
    ],
)
def test_a_damaged_file_is_refused_in_one_line(capsys, tmp_path, change, cause):
    (tmp_path / "p.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    message = error(capsys, "evaluate", tmp_path / "p.json")
    assert cause in message and "p.json" in message


@given(field=st.sampled_from(["kind", "rules", "features", "weights", "format_version", "width"]), value=JSON)
def test_any_value_in_any_field_plays_or_is_refused(tmp_path_factory, field, value):
    stored, file = json.loads(FIXTURE.read_text()), tmp_path_factory.getbasetemp() / "fuzzed.json"
    (stored["rules"] if field == "width" else stored)[field] = value
    file.write_text(json.dumps(stored))
    try:
        assert evaluate(load_policy(file), 1, max_pieces=5).pieces > 0
    except ValueError as refusal:
        assert "fuzzed.json" in str(refusal)


def test_loading_runs_no_code(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "policy.json").write_bytes(pickle.dumps(Touches()))
    with pytest.raises(ValueError, match="not JSON"):
        load_policy(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_weights_for_each_column_suit_one_width():
    with pytest.raises(ValueError, match="10 wide, not 12"):
        evaluate(LinearPolicy(-np.ones(21), "bertsekas"), rules=Rules(12))
