"""Preview, hold, piece sets, scoring and the randomizers, against the naive game."""

import copy
import dataclasses
import json

import gymnasium as gym
import naive_tetris as naive
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tetris_gym import PIECES, GameState, Rules, Simulator, TetrisEnv

WEIGHTS = {"holes": -5, "landing_height": -2, "bumpiness": -1, "lines": 3}
NAMES, VALUES = list(WEIGHTS), list(WEIGHTS.values())
RANDOMIZERS = ["uniform", "bag", "nes", "sequence"]
EVERYTHING = Rules(6, 7, "nes", preview=3, hold=True, scoring="guideline")


@st.composite
def any_rules(draw, widest=16, tallest=12):
    randomizer, preview = draw(st.sampled_from(RANDOMIZERS)), draw(st.sampled_from([1, 0, 1, 2, 3, 4, 5, 6]))
    letters = draw(st.lists(st.sampled_from(PIECES), min_size=1, max_size=9, unique=randomizer != "sequence"))
    return Rules(
        draw(st.sampled_from([4, 4, 5, 6, widest])),
        draw(st.integers(4, tallest)),
        randomizer,
        draw(st.sampled_from(["before_clear", "after_clear"])),
        preview,
        preview > 0 and draw(st.booleans()),
        PIECES if randomizer == "nes" else "".join(letters),
        draw(st.sampled_from(["lines", "nes", "guideline", (0.5, -3, 0, 1e9)])),
    )


def assert_shows(game, info):
    rules = game.rules
    told = {"piece": PIECES.index(game.shown[0]), "lines": game.lines, "illegal_action": False}
    if rules.preview:
        told["queue"] = [PIECES.index(letter) for letter in game.shown[1:]]
    if rules.hold:
        told["held"] = PIECES.index(game.held) if game.held else -1
    if rules.scoring != "lines":
        told["score"] = game.score
    assert {key: np.asarray(value).tolist() for key, value in info.items() if key != "action_mask"} == told


def read_image(image, rules):
    """The board, and the letter or None in each slot."""
    cells = image[::4, ::4, 0]
    assert np.array_equal(cells.repeat(4, 0).repeat(4, 1), image[..., 0])
    slots = []
    for slot in range(1 + rules.hold + rules.preview):
        column, row = divmod(slot, (len(cells) + 1) // 3)
        lit = cells[3 * row : 3 * row + 2, rules.width + 5 * column + 1 :][:, :4] == 255
        shape = lit[lit.any(1)][:, lit.any(0)].tolist()
        slots.append(next((letter for letter in PIECES if naive.draw(naive.SPAWN[letter]) == shape), None))
    board = cells[: rules.height, : rules.width] / 255
    assert (cells == 255).sum() == board.sum() + 4 * sum(map(bool, slots))
    return board.tolist(), slots


@pytest.mark.usefixtures("kernel")
@settings(max_examples=60)
@given(rules=any_rules(), seed=st.integers(0, 2**64 - 1))
def test_the_environment_and_the_simulator_are_the_naive_game(rules, seed):
    game, rng = naive.Game(rules, seed), np.random.default_rng(seed)
    envs = [
        TetrisEnv(features=NAMES, observation=kind, **vars(rules))
        for kind in ("features", "afterstates", "board", "image")
    ]
    simulator, shown = envs[0].simulator, [env.reset(seed=seed) for env in envs]
    for _ in range(14):
        expected, state = game.afterstates(), envs[0].clone_state()
        mask = [one is not None for one in expected]
        boards = [one.board if one else naive.draw([], rules.width, rules.height) for one in expected]
        features = [[one.features[name] if one else 0 for name in NAMES] for one in expected]
        for env, (obs, info), name, array in zip(
            envs,
            shown,
            ("features", "afterstates", "board", "image"),
            (features, boards, game.board, None),
            strict=True,
        ):
            assert obs in env.observation_space and info["action_mask"].tolist() == mask == env.action_masks().tolist()
            assert_shows(game, info)
            if name == "image":
                assert read_image(obs, rules) == (
                    game.board,
                    [game.shown[0], *[game.held] * rules.hold, *game.shown[1:]],
                )
                continue
            parts = obs if isinstance(obs, dict) else {name: obs}
            told = {key: info[key] % 8 for key in info.keys() & {"queue", "held", "piece" * (name == "board")}}
            np.testing.assert_equal(parts, {name: np.array(array), **told})
        for after in (envs[0].afterstates(), [field[0] for field in simulator.afterstates(state)]):
            assert [field.tolist() for field in after] == [boards, features, [row[-1] for row in features], mask]
        assert (simulator.points(state)[0], state.score, state.array["lost"][0]) == (
            game.score,
            game.score,
            not any(mask),
        )
        assert simulator.step(state.array.repeat(len(mask)), np.arange(len(mask)))[0]["lost"][~np.array(mask)].all()
        if not any(mask):
            break
        action = (np.array(features) @ VALUES + rng.normal(0, 3, len(mask)) + 1e6 * np.array(mask)).argmax()
        assert naive.drop(game.board, *envs[0].placements()[action], rules.overflow) == expected[action]
        reward, steps = game.play(action, expected[action]), [env.step(action) for env in envs]
        assert [step[1:3] for step in steps] == [(reward, not step[4]["action_mask"].any()) for step in steps]
        stepped, _ = simulator.step(state, action)
        assert stepped.tobytes() == envs[0].clone_state().data and stepped["generator"] != state.array["generator"]
        shown = [(step[0], step[4]) for step in steps]


@pytest.mark.usefixtures("kernel")
@settings(max_examples=25)
@given(
    rules=any_rules(widest=6, tallest=6), seed=st.integers(0, 2**32), look_ahead=st.sampled_from([True, True, False])
)
def test_a_linear_policy_plays_as_the_naive_one(rules, seed, look_ahead):
    game, env = naive.Game(rules, seed), TetrisEnv(features=NAMES, **vars(rules))
    env.reset(seed=seed)
    simulator, start = env.simulator, env.clone_state()
    for placed in range(1, 5):
        utilities = game.utilities(WEIGHTS, look_ahead)
        ranked = sorted(utilities, key=lambda action: -utilities[action])
        best = simulator.shortlist(env.clone_state(), VALUES, rules.actions, look_ahead=look_ahead)
        assert best.actions[0].tolist() == ranked + [-1] * (rules.actions - len(ranked))
        if not ranked:
            break
        after = env.afterstates()
        assert np.array_equal(best.features[0, : len(ranked)], after.features[ranked])
        assert np.array_equal(best.rows[0, : len(ranked)], after.boards[ranked, ::-1] @ (1 << np.arange(rules.width)))
        game.play(ranked[0], game.afterstates()[ranked[0]])
        env.step(ranked[0])
        assert simulator.play(start, VALUES, placed, look_ahead=look_ahead)[0].tobytes() == env.clone_state().data


def test_the_nes_generator_matches_its_table():
    simulator = Simulator(Rules(randomizer="nes", preview=6))
    games = simulator.new_games(100_000, seed=0)
    assert stats.chisquare(np.bincount(games["piece"])).pvalue > 0.001
    series = np.column_stack([games["piece"], games["queue"]])
    counts = np.bincount((7 * series[:, :-1] + series[:, 1:]).ravel()).reshape(7, 7)
    order = [PIECES.index(letter) for letter in naive.NES_ORDER]
    counts = counts[order][:, order]
    expected = counts.sum(1, keepdims=True) * np.array([naive.NES[letter] for letter in naive.NES_ORDER]) / 64
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=6).pvalue > 0.001


def midgame(rules, count=1):
    simulator = Simulator(rules, NAMES)
    return simulator, simulator.play(simulator.new_games(1, seed=0), VALUES, 3)[0].repeat(count)


@pytest.mark.parametrize("randomizer", RANDOMIZERS[:3])
def test_a_fresh_future_keeps_the_shown_pieces_and_no_others(randomizer):
    simulator, states = midgame(Rules(randomizer=randomizer, preview=3), 300)
    fresh = simulator.reseed(states, seed=1)
    assert all(np.array_equal(fresh[name], states[name]) for name in states.dtype.names if name != "generator")
    rolled = simulator.rollouts(states[:1], VALUES, 1, 300, seed=1).states[0, 0]
    for after in (simulator.step(fresh, 0)[0], rolled):
        assert (np.column_stack([after["piece"], after["queue"][:, :2]]) == states["queue"]).all()
        assert len(set(after["queue"][:, 2])) == 7


@pytest.mark.parametrize("preview", [0, 1, 4])
@pytest.mark.parametrize("randomizer", RANDOMIZERS)
def test_dealing_again_is_dealing_the_last_piece_from_another_generator(randomizer, preview):
    letters = {"bag": "SZOI", "sequence": "TTIO"}.get(randomizer, PIECES)
    simulator = Simulator(Rules(randomizer=randomizer, preview=preview, tetrominoes=letters), NAMES)
    states = simulator.new_games(50, seed=0)
    for turn in range(6):
        moves = simulator.shortlist(states, VALUES, 1).actions[:, 0]
        expected, _ = simulator.step(simulator.reseed(states, turn), moves)
        states, _ = simulator.step(states, moves)
        again = simulator.deal_again(simulator.reseed(simulator.deal_again(states), turn))
        assert np.array_equal(again, expected)


@pytest.mark.parametrize("randomizer", RANDOMIZERS)
def test_a_restart_is_a_new_game(randomizer):
    simulator, states = midgame(dataclasses.replace(EVERYTHING, randomizer=randomizer), 20)
    states, _ = simulator.play(states, VALUES, 9)
    assert states["score"].all() and (states["held"] >= 0).all()
    assert np.array_equal(simulator.restart(simulator.reseed(states, 4)), simulator.new_games(20, 4))


def test_a_sequence_goes_on_whatever_the_seed_and_starts_with_each_game():
    env = TetrisEnv(randomizer="sequence", tetrominoes="iotl", preview=2)
    for options, first in ((None, 0), ({"piece": "L"}, 6)):
        _, info = env.reset(options=options)
        assert [info["piece"], *info["queue"]] == [first, 1, 2]
        env.restore_state(env.clone_state(), seed=5)
        assert [env.step(0)[4]["queue"][1] for _ in range(2)] == [6, 0]


def test_a_game_goes_on_while_either_piece_fits():
    board = naive.draw("###. ###. ###. ###.")
    rules = {"width": 4, "height": 4, "randomizer": "sequence", "preview": 1, "hold": True}
    _, info = TetrisEnv(**rules, tetrominoes="OI").reset(options={"board": board})
    assert np.flatnonzero(info["action_mask"]).tolist() == [10 + 4]
    with pytest.raises(ValueError, match="no safe placement"):
        TetrisEnv(**rules, tetrominoes="OT").reset(options={"board": board})


def test_a_masked_swap_changes_nothing_but_loses():
    simulator, states = midgame(EVERYTHING)
    states["piece"] = states["held"] = PIECES.index("O")
    after, _ = simulator.step(states, EVERYTHING.actions - 1)
    states["lost"] = True
    assert np.array_equal(after, states)


@pytest.mark.parametrize("observation", ["features", "board", "afterstates", "image"])
def test_the_checker_passes_and_copies_carry_everything(observation):
    env = gym.make("StewTetris-v0", observation=observation, render_mode="rgb_array", **vars(EVERYTHING)).unwrapped
    check_env(env)
    env.reset(seed=0)
    env.step(EVERYTHING.most_placements)
    twin, state = copy.deepcopy(env), env.clone_state()
    step = env.step(EVERYTHING.most_placements + 1)
    env.restore_state(state)
    assert all(data_equivalence(one.step(EVERYTHING.most_placements + 1), step, exact=True) for one in (env, twin))


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"tetrominoes": "SZX"}, "'X' is no piece"),
        ({"tetrominoes": "ß"}, "'ß' is no piece"),
        ({"tetrominoes": ""}, "string of letters"),
        ({"tetrominoes": "SSZ"}, "repeats a letter"),
        ({"tetrominoes": "S" * 100_001, "randomizer": "sequence"}, "at most 100,000"),
        ({"tetrominoes": "SZ", "randomizer": "nes"}, "all seven"),
        ({"preview": 7}, "preview .* 0 to 6"),
        ({"preview": True}, "preview .* 0 to 6"),
        ({"hold": True}, "hold needs a preview"),
        ({"scoring": "tetris"}, "scoring must be"),
        ({"scoring": [1, 2, 3]}, "four numbers"),
        ({"scoring": [1, 2, 3, np.nan]}, "four numbers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_rules(rules, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make("StewTetris-v0", **rules)


def test_equal_games_have_equal_rules_which_survive_json():
    assert Rules(tetrominoes="zs", scoring="1, 3, 5.0, 8.5") == Rules(
        tetrominoes="SZ", scoring=np.array([1, 3, 5, 8.5])
    )
    rules = Rules(randomizer="sequence", tetrominoes="ZS" * 50_000, scoring=[1, 3, 5, 8.5])
    assert Rules(**json.loads(json.dumps(vars(rules)))) == rules
    assert len(str(rules)) < 130 and str(rules).endswith("scoring=1,3,5,8.5")


@pytest.mark.parametrize(
    "changes", [{"preview": 2}, {"preview": 1, "hold": True}, {"tetrominoes": "SZ"}, {"scoring": "nes"}], ids=str
)
def test_a_state_from_other_rules_is_refused_by_name(changes):
    for theirs, ours in ((Rules(**changes), Rules()), (Rules(preview=1), Rules(**changes))):
        states, env = Simulator(theirs).new_games(1), TetrisEnv(**vars(ours))
        for state in (states, GameState(theirs, states.tobytes())):
            for use in (env.restore_state, env.simulator.afterstates):
                with pytest.raises(ValueError, match=rf"other rules \({theirs}\)"):
                    use(state)


def test_a_piece_that_the_rules_lack_cannot_begin_a_game():
    env = TetrisEnv(tetrominoes="SZ")
    for use in (lambda: env.reset(options={"piece": "T"}), lambda: env.simulator.from_boards(np.zeros((1, 10, 10)), 2)):
        with pytest.raises(ValueError, match="piece T is not among"):
            use()
