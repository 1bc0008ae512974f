"""The engine against other people's answers, and against the naive game."""

import gzip
import json

import naive_tetris as naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tetris_gym import PIECES, Rules, Simulator
from tetris_gym.engine import instruction_sets
from tetris_gym.engine.weights import scoring_weights
from tetris_gym.features import feature_names, upper_bounds

pytestmark = pytest.mark.usefixtures("kernel")
PUBLISHED_FEATURES = [*feature_names("bcts", 10), "pattern_diversity", "well_runs"]


def key(placement):
    return tuple(map(tuple, np.asarray(placement[0]).tolist())), placement[1]


def random_board(rng, width, height):
    """Dense or sparse, with deep wells, rows that lack only a few cells, and at times floating cells."""
    board = rng.random((height, width)) < rng.choice([0.1, 0.5, 0.8, 0.95, 1.0])
    board[:, rng.integers(width, size=rng.integers(4))] = False
    tops = rng.integers(height + 1) + rng.integers(rng.choice([1, 3, height]), size=width)
    board &= np.arange(height)[:, None] >= tops - rng.integers(3)
    board[board.all(1), rng.integers(width)] = False
    return board.astype(np.uint8)


def test_reference_placements(reference_dir):
    checked, simulators = 0, {}
    with gzip.open(reference_dir / "reference/tetris/afterstates.jsonl.gz") as file:
        positions = [json.loads(line) for line in file]
    for position in positions:
        rules = Rules(position["width"], position["height"], overflow=position["overflow"])
        simulator = simulators.setdefault(rules, Simulator(rules, PUBLISHED_FEATURES))
        state = simulator.from_boards([naive.draw(position["board"], rules.width, rules.height)], position["piece"])
        after = simulator.afterstates(state)
        actions = {key(placement): action for action, placement in enumerate(rules.placements(position["piece"]))}
        assert len(actions) == len(position["placements"])
        assert state["lost"][0] == all(placement["game_over"] for placement in position["placements"])
        for placement in position["placements"]:
            action = actions[key((naive.draw(placement["shape"]), placement["column"]))]
            assert after.mask[0, action] != placement["game_over"]
            if not placement["game_over"]:
                assert after.boards[0, action].tolist() == naive.draw(placement["board"], rules.width, rules.height)
                assert after.lines[0, action] == placement["lines"]
                assert after.features[0, action].tolist() == placement["features"]
            checked += 1
    assert checked == 13_722


@pytest.mark.parametrize("width", range(4, 17))
@settings(max_examples=16)
@given(
    height=st.sampled_from([4, 5, 7, 10, 12, 15, 16, 17, 20, 21, 31, 33, 40, 50]),
    overflow=st.sampled_from(["before_clear", "after_clear"]),
    seed=st.integers(0, 2**32),
)
def test_agrees_with_the_naive_game(width, height, overflow, seed):
    rng = np.random.default_rng(seed)
    everything = sorted({*naive.FEATURES, *feature_names("bertsekas", width)})
    names = rng.permutation(everything)[: rng.choice([1, 5, 9, 99, 99, 99])].tolist()
    rules, board, piece = Rules(width, height, overflow=overflow), random_board(rng, width, height), rng.integers(7)
    simulator = Simulator(rules, names)
    state = simulator.from_boards([board], piece)
    after = simulator.afterstates(state)
    stepped, lines = simulator.step(state.repeat(rules.actions), np.arange(rules.actions))

    expected = [naive.drop(board.tolist(), *placement, overflow) for placement in rules.placements(piece)]
    expected += [None] * (rules.actions - len(expected))
    assert after.mask[0].tolist() == [one is not None for one in expected]
    for action, one in enumerate(expected):
        if one is None:
            assert not (after.boards[0, action].any() or after.features[0, action].any() or after.lines[0, action])
            assert stepped["lost"][action]
        else:
            assert after.boards[0, action].tolist() == one.board == simulator.boards(stepped[action])[0].tolist()
            assert after.lines[0, action] == lines[action] == one.lines
            assert dict(zip(names, after.features[0, action], strict=True)) == {n: one.features[n] for n in names}
    assert (after.features <= upper_bounds(names, rules)).all()


def test_a_drawn_position():
    board = naive.draw(".....#.... ...#####.. .#.###.... #########. .#########", height=10)
    simulator = Simulator(features=PUBLISHED_FEATURES)
    after = simulator.afterstates(simulator.from_boards([board], "I"))
    upright_in_last_column = 16
    assert after.boards[0, upright_in_last_column].tolist() == naive.draw(
        ".....#...# ...#####.# .#.###...# .#########", height=10
    )
    assert after.features[0, upright_in_last_column].tolist() == [1, 14, 2, 2.5, 6, 28, 1, 2, 5, 7]


@pytest.mark.parametrize("filled", ["#.#.#.#.#.#.#.#.", ".###############", "#..............."])
def test_the_largest_counts_do_not_overflow(filled):
    rules = Rules(16, 50)
    simulator = Simulator(rules, [*naive.FEATURES, "max_height"])
    for rows in ([filled] * 48, ["###############.", *[filled] * 47], [*[filled] * 47, "." * 16]):
        board = naive.draw(rows, height=50)
        features = simulator.afterstates(simulator.from_boards([board], "O")).features[0, 3]
        expected = naive.drop(board, *rules.placements("O")[3]).features
        assert features.tolist() == [expected[name] for name in simulator.feature_names]


@pytest.mark.parametrize(("overflow", "safe"), [("before_clear", False), ("after_clear", True)])
def test_a_piece_that_sticks_out_and_completes_a_row(overflow, safe):
    simulator = Simulator(Rules(4, 4, overflow=overflow))
    after = simulator.afterstates(simulator.from_boards([naive.draw("..## #.## #.## #.##")], "O"))
    assert after.mask[0, 0] == safe


@pytest.mark.parametrize("width", [4, 10, 16])
def test_each_distinct_placement_has_one_action(width):
    for piece in PIECES:
        listed = [key(placement) for placement in Rules(width).placements(piece)]
        assert sorted(listed) == sorted(naive.placements(piece, width))
    assert [len(Rules().placements(piece)) for piece in PIECES] == [17, 9, 34, 17, 17, 34, 34]


def random_weights(rng, count, names):
    """A row for each game: sensible, of any sign, with ties, with zeros, or of very different sizes."""
    sensible = np.array([1 if name in ("eroded_cells", "lines", "pattern_diversity") else -1 for name in names])
    size = (count, len(names))
    kinds = [
        sensible * rng.exponential(1, size),
        sensible * rng.exponential(1, size) * rng.choice([1, 1, 1, -1], size),
        sensible * rng.integers(0, 3, size),
        sensible * 10.0 ** rng.uniform(-7, 2, size),
        rng.normal(0, 1, size) * (rng.random(size) < 0.3),
    ]
    return np.choose(rng.integers(len(kinds), size=(count, 1)), kinds)


@settings(max_examples=60)
@given(
    width=st.integers(4, 16),
    height=st.sampled_from([4, 5, 7, 10, 17, 20, 33, 50]),
    overflow=st.sampled_from(["before_clear", "after_clear"]),
    count=st.sampled_from([4, 9, 16, 33, 64, 70, 150]),
    seed=st.integers(0, 2**32),
)
def test_games_played_together_choose_as_if_every_placement_were_measured(width, height, overflow, count, seed):
    rng = np.random.default_rng(seed)
    everything = sorted({*naive.FEATURES, *feature_names("bertsekas", width)})
    some = rng.permutation(everything)[: rng.choice([1, 2, 4, 9, 99])].tolist()
    simulator = Simulator(Rules(width, height, overflow=overflow), [some, some, "bcts", "dt"][rng.integers(4)], jobs=1)
    weights = random_weights(rng, count, simulator.feature_names)
    states = simulator.from_boards([random_board(rng, width, height) for _ in range(count)], seed=seed)

    expected = states
    for _ in range(4):
        after = simulator.afterstates(expected, boards=False)
        terms = after.features * scoring_weights(weights, simulator.feature_names)[:, None]
        utilities = np.where(after.mask, terms.cumsum(-1)[..., -1], -np.inf)  # summed in order, in float32
        expected, _ = simulator.step(expected, utilities.argmax(1))
    assert np.array_equal(simulator.play(states, weights, 4)[0], expected)


def test_kernels_round_alike(monkeypatch):
    weights = np.random.default_rng(0).normal(-1, 0.7, (200, 9))
    simulator = Simulator(features="dt")
    monkeypatch.setattr(instruction_sets, "KERNEL", "baseline")
    baseline = Simulator(features="dt")
    assert baseline.engine.kernel_name == "baseline"
    games = simulator.new_games(200, seed=1)
    assert np.array_equal(simulator.play(games, weights, 2_000)[0], baseline.play(games, weights, 2_000)[0])
