import base64
import dataclasses
import json
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import naive_tetris
import naive_value
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import evaluate, load_policy
from agents.policies import value
from agents.policies.files import SHIPPED, decode_policy, encode_policy, save_policy
from agents.policies.value import ValuePolicy, layer_shapes
from tetris_gym import Rules, Simulator
from tetris_gym.engine import instruction_sets
from tetris_gym.rules import PIECES

FIXTURE = Path(__file__).parents[2] / "fixtures" / "value_policy_v1.json"


@pytest.fixture(scope="module")
def shipped():
    return load_policy("value")


def random_policy(rules, hidden=(32, 32), candidates=5, spread=300):
    rng = np.random.default_rng(0)
    layers = [rng.integers(-spread, spread, shape, np.int16) for shape in layer_shapes(rules, hidden)]
    return ValuePolicy(layers, candidates, rules)


def ragged_games(simulator, count, seed, lowest=0.0):
    """Columns of random heights, with holes, and no full row."""
    rng, (height, width) = np.random.default_rng(seed), (simulator.rules.height, simulator.rules.width)
    tops = rng.integers(int(lowest * height), height + 1, (count, 1, 1)) - rng.integers(4, size=(count, 1, width))
    boards = (np.arange(height)[::-1, None] < tops) & (rng.random((count, height, width)) < 0.85)
    np.put_along_axis(boards, rng.integers(width, size=(count, height, 1)), False, 2)
    return simulator.from_boards(boards, seed=seed)


@pytest.mark.parametrize(
    ("rules", "hidden", "candidates"),
    [
        (Rules(), (160, 32), 6),
        (Rules(4, 4), (32,), 64),
        (Rules(7, 12, "bag", "after_clear"), (64, 96, 32), 3),
        (Rules(16, 50), (512, 32), 2),
    ],
)
def test_each_kernel_chooses_and_values_as_the_naive_network_does(rules, hidden, candidates, monkeypatch):
    policy = random_policy(rules, hidden, candidates)
    simulator = policy.simulator(rules)
    states = ragged_games(simulator, 3 if rules.height == 50 else 25, 1)
    boards = simulator.boards(states).tolist()
    expected = [naive_value.choose(policy, *game) for game in zip(boards, states["piece"], strict=True)]
    for kernel in instruction_sets.KERNELS:
        monkeypatch.setattr(instruction_sets, "KERNEL", kernel)
        actions, values = ValuePolicy(policy.layers, candidates, rules).choose(simulator, states)
        assert actions.tolist() == [action for action, _ in expected]
        assert values.tolist() == [np.float32(least) for _, least in expected]
        found, starts = value.patterns(simulator, states)
        for board, listed in zip(boards, np.split(found, starts[1:-1]), strict=True):
            assert sorted(listed) == sorted(naive_value.patterns(board))


def test_weights_that_overflow_play_alike_on_every_kernel(monkeypatch):
    ends = set()
    for kernel in instruction_sets.KERNELS:
        monkeypatch.setattr(instruction_sets, "KERNEL", kernel)
        policy = random_policy(Rules(), (512, 512), spread=32767)
        simulator = policy.simulator(Rules())
        ends.add(policy.play(simulator, simulator.new_games(5, 0), 100)[0].tobytes())
    assert len(ends) == 1


def test_games_replay_move_by_move_in_the_naive_game(shipped):
    """From an empty board a game is too long to replay to its end, so most of these start near the top."""
    simulator = shipped.simulator(Rules())
    starts = np.concatenate([simulator.new_games(1, 2), ragged_games(simulator, 30, 2, lowest=0.7)])
    starts = starts[~starts["lost"]]
    ends, placed = shipped.play(simulator, starts, 400)
    for index, end in enumerate(ends):
        state = starts[index : index + 1]
        board, lines, pieces = simulator.boards(state)[0].tolist(), 0, 0
        while pieces < 400 and not naive_tetris.is_lost(board, PIECES[state["piece"][0]]):
            action = shipped.actions(simulator, state)[0]
            shape, column = Rules().placements(state["piece"][0])[action]
            after = naive_tetris.drop(board, shape.tolist(), column)
            board, lines, pieces = after.board, lines + after.lines, pieces + 1
            state, _ = simulator.step(state, action)  # only to learn the next piece
        assert (lines, pieces) == (end["lines"], placed[index])
        assert board == simulator.boards(ends)[index].tolist()
        assert end["lost"] == naive_tetris.is_lost(board, PIECES[end["piece"]])
    assert ends["lines"][0] > 150
    assert (ends["lost"] & (ends["lines"] > 0)).sum() >= 3


def test_the_shipped_policy_is_small_and_rarely_loses(shipped):
    assert SHIPPED["value"].stat().st_size < 1_000_000
    assert shipped.rules == Rules()
    # In as many pieces DT-10 loses about 30 games.
    assert evaluate(shipped, 100, max_pieces=5_000).capped_games >= 96


def test_a_game_depends_on_neither_the_batch_nor_threads_nor_pauses(shipped):
    one, three = shipped.simulator(Rules(), 1), shipped.simulator(Rules(), 3)
    states = ragged_games(one, 40, 3)
    before = states.copy()
    together, placed = shipped.play(three, states, 600)
    assert three.calls == placed.sum()
    assert states.tobytes() == before.tobytes()
    backwards, _ = pickle.loads(pickle.dumps(shipped)).play(one, states[::-1], 250)
    assert shipped.play(one, backwards, 350)[0][::-1].tobytes() == together.tobytes()
    assert shipped.play(one, one.new_games(1, 0), 20_001)[1].tolist() == [20_001]
    assert shipped.play(one, states[:0], 5)[1].size == shipped.actions(one, states[:0]).size == 0


def test_it_plays_without_torch():
    code = "import sys; sys.modules['torch'] = None; import agents as a; "
    code += "print(a.evaluate(a.load_policy('value'), 2, max_pieces=50).pieces)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "100\n"


@pytest.mark.parametrize("rules", [Rules(height=20), Rules(width=9)])
def test_another_board_size_is_refused(shipped, rules):
    message = f"trained on a 10x10 board and cannot play on {rules.width}x{rules.height}"
    with pytest.raises(ValueError, match=message):
        evaluate(shipped, 1, rules=rules)
    simulator = Simulator(rules)
    with pytest.raises(ValueError, match=message):
        shipped.play(simulator, simulator.new_games(1), 1)
    with pytest.raises(ValueError, match="other rules"):
        shipped.actions(shipped.simulator(Rules()), simulator.new_games(1))


def test_other_features_and_wrong_layers_are_refused(shipped):
    simulator = Simulator(features="dt")
    with pytest.raises(ValueError, match="bcts features"):
        shipped.actions(simulator, simulator.new_games(1))
    with pytest.raises(ValueError, match="int16"):
        ValuePolicy([layer.astype(float) for layer in shipped.layers], 6)
    with pytest.raises(ValueError, match="a 10x12 board needs layers of shapes"):
        ValuePolicy(shipped.layers, 6, Rules(height=12))


def test_a_file_keeps_every_weight(tmp_path):
    policy = random_policy(Rules(5, 6, "bag"), (64, 32, 32), spread=32767)
    save_policy(policy, tmp_path / "policy.json")
    loaded = load_policy(tmp_path)
    assert (loaded.rules, loaded.candidates) == (policy.rules, policy.candidates)
    assert all(np.array_equal(*pair) for pair in zip(loaded.layers, policy.layers, strict=True))


def test_the_first_format_still_loads_and_plays_the_same_games():
    assert evaluate(load_policy(FIXTURE), 8).lines.tolist() == [4, 10, 29, 9, 19, 13, 3, 3]


def _packed(data):
    return base64.b64encode(zlib.compress(data)).decode()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": "not base64!"}, "cannot be unpacked"),
        ({"weights": "é"}, "cannot be unpacked"),
        ({"weights": ""}, "cut short"),
        ({"weights": _packed(bytes(10_000_000))}, "not those of hidden layers"),
        ({"weights": [1, 2]}, "wrong type"),
        ({"hidden": [64, 32]}, r"not those of hidden layers \[64, 32\]"),
        ({"hidden": [33]}, "multiple of 32"),
        ({"hidden": [2**40]}, "from 32 to 512"),
        ({"hidden": [32] * 6}, "1 to 5 layers"),
        ({"candidates": 0}, "candidates"),
        ({"rules": dataclasses.asdict(Rules())}, "for a 10x10 board"),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, change, cause):
    (tmp_path / "policy.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(ValueError, match=f"policy.json is damaged: .*{cause}"):
        load_policy(tmp_path)


@given(st.floats(0, 1), st.integers(0, 30), st.text("AZaz09+/=", max_size=4))
def test_damaged_weights_never_load_as_other_weights(place, removed, inserted):
    stored = json.loads(FIXTURE.read_text())
    text, at = stored["weights"], int(place * len(stored["weights"]))
    try:
        policy = decode_policy(stored | {"weights": text[:at] + inserted + text[at + removed :]})
    except ValueError as error:
        assert "its weights" in str(error)
    else:
        assert encode_policy(policy) == encode_policy(decode_policy(stored))


_JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4)


@given(st.sampled_from(["candidates", "hidden", "weights"]), _JSON)
def test_any_field_either_plays_or_is_refused(field, content):
    try:
        policy = decode_policy(json.loads(FIXTURE.read_text()) | {field: content})
    except ValueError:
        return
    assert field == "candidates"
    assert evaluate(policy, 1, max_pieces=1).pieces == 1


def test_foresight_judges_close_rivals_over_the_next_piece():
    plain = load_policy("value-v1")
    policy = ValuePolicy(plain.layers, plain.candidates, plain.rules, foresight=4)
    simulator = policy.simulator(Rules())
    states, _ = plain.play(simulator, ragged_games(simulator, 300, 4), 3)
    states = states[~states["lost"]]
    alarm = plain.values(simulator, simulator.new_games(1))[0] + 4
    options = simulator.shortlist(states, load_policy("bcts").weights, plain.candidates)
    changed = 0
    for state, actions, rows, chosen in zip(
        states, options.actions, options.rows, policy.actions(simulator, states), strict=True
    ):
        after = np.repeat(state, (actions >= 0).sum())
        after["rows"] = rows[actions >= 0]
        values = plain.values(simulator, after)
        dealt = after.repeat(7)
        dealt["piece"] = np.tile(range(7), len(after))
        risks = np.exp(np.minimum(plain.choose(simulator, dealt)[1], 0)).reshape(-1, 7).sum(1)
        place = list(actions).index(chosen)
        if values.min() > alarm:
            assert values[place] <= values.min() + 0.5
            assert risks[place] <= 1.006 * risks[values <= values.min() + 0.5].min()
        else:
            assert place == values.argmin()
        changed += place != values.argmin()
    assert changed > 10
    assert values[0] == np.float32(naive_value.value(plain.layers, simulator.boards(after)[0].tolist()))


def test_foresight_is_saved_in_a_version_that_older_readers_refuse(tmp_path):
    plain = load_policy("value-v1")
    for foresight, version in (None, 1), (2.5, 2):
        save_policy(ValuePolicy(plain.layers, 6, foresight=foresight), tmp_path / "policy.json")
        assert json.loads((tmp_path / "policy.json").read_text())["format_version"] == version
        assert pickle.loads(pickle.dumps(load_policy(tmp_path))).foresight == foresight


def test_the_first_releases_weights_score_as_they_did():
    assert evaluate(load_policy("value-v1"), 20, max_pieces=2000).lines.sum() == 15963
    assert sum(file.stat().st_size for file in SHIPPED.values()) < 3_000_000


@pytest.mark.parametrize("rules", [Rules(4, 4), Rules(10, 20), Rules(16, 9)])
def test_a_scrolling_network_equals_the_naive_one_and_saves(rules, tmp_path):
    rng = np.random.default_rng(0)
    layers = [rng.integers(-300, 300, shape, np.int16) for shape in layer_shapes(rules, [32], True)]
    save_policy(ValuePolicy(layers, 3, rules, scrolling=True), tmp_path / "policy.json")
    policy = load_policy(tmp_path)
    simulator = policy.simulator(rules)
    states = ragged_games(simulator, 40, 1)
    states["rows"][:10] &= 0xFFFE  # an empty column, so that the view ends below the top
    expected = [np.float32(naive_value.value(layers, board, True)) for board in simulator.boards(states).tolist()]
    assert policy.values(simulator, states).tolist() == expected


@pytest.mark.parametrize(("preview", "hold"), [(1, False), (1, True), (3, True)])
def test_it_looks_one_shown_piece_ahead_and_uses_the_hold(preview, hold):
    rules = Rules(6, 6, preview=preview, hold=hold)
    policy = random_policy(rules, candidates=3)
    simulator = policy.simulator(rules)
    states = ragged_games(simulator, 20, 1)
    states["held"] = np.arange(20) % 8 - 1 if hold else -1
    expected = [
        naive_value.choose_with_preview(policy, board, state["piece"], state["queue"], state["held"] if hold else None)
        for board, state in zip(simulator.boards(states).tolist(), states, strict=True)
    ]
    assert policy.actions(simulator, states).tolist() == expected
    assert (max(expected) >= rules.most_placements) == hold
