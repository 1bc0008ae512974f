"""The rules of the game by key presses, against the naive game and other software's answers."""

import gzip
import json
import random

import gymnasium as gym
import naive_keys
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_tetris import draw

from tetris_gym.keys import Key, KeysEnv, KeyVectorState

ID = "StewTetrisKeys-v0"
MOVES = (Key.LEFT, Key.RIGHT, Key.CLOCKWISE, Key.ANTICLOCKWISE, Key.DOWN)


def started(piece="T", board=None, **rules):
    env = gym.make(ID, **rules)
    cells = None if board is None else draw(board, env.rules.width, env.rules.height)
    env.reset(seed=0, options={"piece": piece, "board": cells})
    return env


def press(env, *keys):
    return [env.step(key) for key in keys][-1]


def resting_places(env):
    """A snapshot for each set of cells in which the piece can come to rest."""
    start = env.clone_state()
    waiting, seen, places = [start], {(start.falling, start.rotation)}, {}
    for state in waiting:
        here = state.falling
        for key in MOVES:
            env.restore_state(state)
            env.step(key)
            after = env.clone_state()
            place = after.falling, after.rotation
            if key == Key.DOWN and place[0] == here:
                places[here] = state
            if place not in seen:
                seen.add(place)
                waiting.append(after)
    return places


class Searcher:
    """The same search from many starts at once, in a vector environment."""

    SIZE = 1024

    def __init__(self, **rules):
        self.envs = gym.make_vec(ID, self.SIZE, gravity=0, jobs=1, **rules)
        self.envs.reset(seed=0)
        self.dtype = self.envs.clone_state().array.dtype

    def after(self, states, key):
        """Rows of bytes, since NumPy copies records slowly."""
        results = []
        for first in range(0, len(states), self.SIZE):
            part = states[first : first + self.SIZE]
            data = part.tobytes() + part[0].tobytes() * (self.SIZE - len(part))
            self.envs.restore_state(KeyVectorState(self.envs.rules, self.envs.key_rules, data, None))
            self.envs.step(np.full(self.SIZE, key))
            results.append(np.frombuffer(self.envs.clone_state().data, np.uint8).reshape(self.SIZE, -1)[: len(part)])
        return np.concatenate(results)

    def poses(self, states):
        records = states.view(self.dtype)[:, 0]
        return (records["rows_below"] * 16 + records["column"]) * 4 + records["rotation"]

    def lowered(self, states):
        """To three rows above the stack. Higher up there is nothing more to find."""
        records = states.view(self.dtype)[:, 0]
        stack = np.count_nonzero(records["game"]["rows"], axis=1)
        while (high := np.flatnonzero(records["rows_below"] > stack + 3)).size:
            states[high] = self.after(states[high], Key.DOWN)
        return states

    def resting_places(self, states):
        """The states in which a piece rests, and for each the index of its start."""
        starts, seen, found = np.arange(len(states)), np.zeros((len(states), 32 * 64), bool), []
        seen[starts, self.poses(states)] = True
        while len(states):
            reached = [self.after(states, key) for key in MOVES]
            rests = self.poses(reached[-1]) == self.poses(states)
            found.append((states[rests], starts[rests]))
            states, starts = np.concatenate(reached), np.tile(starts, len(MOVES))
            places, first = np.unique(starts * seen.shape[1] + self.poses(states), return_index=True)
            new = first[~seen.flat[places]]
            seen.flat[places] = True
            states, starts = states[new], starts[new]
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def distinct_places(self, states, letter):
        """A state for each start and each set of cells. I, S and Z look the same after a half turn, and O after any."""
        rests, starts = self.resting_places(self.lowered(states))
        poses, looks = self.poses(rests), {"O": 1, "I": 2, "S": 2, "Z": 2}.get(letter, 4)
        return rests[np.unique(starts * 32 * 64 + poses - poses % 4 + poses % looks, return_index=True)[1]]


def test_the_reference_resting_places(reference_dir):
    with gzip.open(reference_dir / "reference" / "tetris" / "srs_resting_places.jsonl.gz") as file:
        cases = [json.loads(line) for line in file]
    env, starts = gym.make(ID, gravity=0), []
    for case in cases:
        env.reset(options={"piece": case["piece"], "board": draw(case["board"])})
        starts.append(np.frombuffer(env.clone_state().data, np.uint8))
    found, snapshot = [set() for _ in cases], env.clone_state()
    for state, start in zip(*Searcher().resting_places(np.array(starts)), strict=True):
        found[start].add(tuple(10 * row + column for row, column in snapshot._replace(data=state.tobytes()).falling))
    assert found == [set(map(tuple, case["places"])) for case in cases]
    assert sum(map(len, found)) == 12_940


@pytest.mark.parametrize(
    ("letters", "ways"), [("IO", 153), ("IOL", 5_266), ("SZT", 10_620), ("IOLJ", 188_374), ("JLST", 779_440)]
)
def test_the_ways_to_place_a_sequence(letters, ways):
    searcher = Searcher(randomizer="sequence", tetrominoes=letters, preview=0, hold=False, scoring="lines")
    states = np.frombuffer(searcher.envs.clone_state().array[0].tobytes(), np.uint8)[None].copy()
    for letter in letters[:-1]:
        states = searcher.after(searcher.distinct_places(states, letter), Key.DROP)
    parts = np.split(states, range(512, len(states), 512))
    assert sum(len(searcher.distinct_places(part, letters[-1])) for part in parts) == ways


def test_a_search_in_one_environment_counts_the_ways_to_place_two_pieces():
    env, ways = started("I", gravity=0, randomizer="sequence", tetrominoes="IO", height=6), 0
    for state in resting_places(env).values():
        env.restore_state(state)
        env.step(Key.DROP)
        ways += len(resting_places(env))
    assert ways == 153


def play_beside_the_naive_game(options, seed, steps):
    flat, parts = KeysEnv(**options), KeysEnv(observation="board", **options)
    naive, rng = naive_keys.Game(flat.rules, flat.key_rules, seed), random.Random(seed)
    weights = rng.choice([[1] * 8, [1, 4, 4, 4, 4, 3, 0, 0.2], [0, 3, 3, 1, 1, 0, 1, 0]])
    (vector, info), (seen, _) = flat.reset(seed=seed), parts.reset(seed=seed)
    for _ in range(steps):
        expected, state = naive.parts(), flat.clone_state()
        assert vector.tolist() == naive.flat()
        assert {name: np.asarray(part).tolist() for name, part in seen.items()} == expected
        assert (state.board.tolist(), list(state.falling), state.rotation) == (naive.board, naive.cells(), naive.state)
        assert (info["piece"], info["lines"], info["placed"]) == (expected["piece"], naive.lines, naive.placed)
        assert list(info.get("queue", [])) == expected.get("queue", [])
        assert info.get("held", -1) % 8 == expected.get("held", 7) and info.get("score", naive.lines) == naive.score
        assert np.array_equal(flat.restore_state(state)[0], vector)
        if naive.ending:
            assert vector in flat.observation_space and seen in parts.observation_space
            break
        (key,) = rng.choices(range(8), weights)
        (vector, reward, terminated, truncated, info), seen = flat.step(key), parts.step(key)[0]
        assert (reward, terminated, truncated) == (naive.step(key), naive.ending is not None, False)
    return naive


@st.composite
def any_rules(draw):
    height, preview = draw(st.sampled_from([4, 5, 6, 9, 20, 50])), draw(st.integers(0, 6))
    return {
        "width": draw(st.sampled_from([4, 4, 5, 7, 8, 9, 10, 16])),
        "height": height,
        "preview": preview,
        "hold": preview > 0 and draw(st.booleans()),
        "randomizer": draw(st.sampled_from(["uniform", "bag", "nes", "sequence"])),
        "overflow": draw(st.sampled_from(["before_clear", "after_clear"])),
        "scoring": draw(st.sampled_from(["lines", "guideline", (1, 3, 5, 8.5)])),
        "gravity": draw(st.sampled_from([0, 1, 2, 4, 1000])),
        "lock_delay": draw(st.sampled_from([0, 1, 4, 30, 1000])),
        "garbage": draw(st.just(0) | st.integers(0, height - 1)),
        "garbage_every": draw(st.sampled_from([0, 0, 1, 7, 30, 1_000_000])),
    }


@settings(max_examples=100)
@given(any_rules(), st.integers(0, 2**64 - 1))
def test_agrees_with_the_naive_game(rules, seed):
    play_beside_the_naive_game(rules, seed, 120)


def test_the_comparison_with_the_naive_game_meets_every_rule():
    met = set()
    for seed in range(150):
        rules = {"width": 4 + seed % 2, "height": 6, "gravity": 1 + seed % 3, "lock_delay": 2 + seed % 7}
        rules |= {"overflow": "after_clear", "garbage_every": (0, 0, 0, 0, 9)[seed % 5]}
        naive = play_beside_the_naive_game(rules, seed, 300)
        met |= {naive.ending, *naive.events}
    assert met >= {"overlap", "above", "garbage", "hold", "lifted", "lines", "saved by clearing"}
    assert met >= {"locked by delay", "restart", "no restart left"}


@pytest.mark.parametrize(("piece", "columns"), [("I", [3, 4, 5, 6]), ("O", [4, 5]), ("T", [3, 4, 5]), ("S", [3, 4])])
def test_a_piece_starts_with_its_lowest_cells_in_the_top_row(piece, columns):
    state = started(piece).clone_state()
    assert [cell for cell in state.falling if cell[0] >= 0] == [(0, column) for column in columns]
    assert state.rotation == 0 and not state.board.any()


def test_gravity_and_the_lock_delay_count_steps():
    env = started("O", gravity=3, lock_delay=5)
    for step in range(1, 19 * 3 + 5):
        assert env.step(Key.NONE)[4]["placed"] == 0
        assert env.clone_state().falling[-1] == (min(step // 3, 19), 5)
    assert env.step(Key.NONE)[4]["placed"] == 1


def test_shifts_restart_the_lock_delay_fifteen_times():
    env = started("O", gravity=1, lock_delay=4)
    press(env, *[Key.NONE] * 19)
    placed = [env.step((Key.LEFT, Key.RIGHT)[step % 2])[4]["placed"] for step in range(19)]
    assert placed == [0] * 18 + [1]


def test_without_gravity_a_piece_is_dropped_after_a_thousand_steps():
    env = started("O", gravity=0)
    assert press(env, *[Key.DOWN] * 999)[4]["placed"] == 0
    assert env.step(Key.LEFT)[4]["placed"] == 1
    assert np.argwhere(env.clone_state().board).tolist() == [[18, 3], [18, 4], [19, 3], [19, 4]]


def test_a_t_kicks_into_a_slot_and_clears_three_lines():
    env = started("T", "##... #.... #.### #..## #.###", width=5, height=8, gravity=0)
    press(env, Key.RIGHT, *[Key.DOWN] * 4, Key.LEFT, Key.CLOCKWISE)
    assert env.clone_state().falling == ((5, 1), (6, 1), (6, 2), (7, 1))
    assert env.step(Key.DROP)[1] == 500


def test_the_hold_works_once_for_each_piece():
    env = started("T", gravity=0)
    following = env.clone_state().queue[0]
    info = press(env, Key.LEFT, Key.CLOCKWISE, Key.HOLD, Key.HOLD)[4]
    assert (info["piece"], info["held"]) == (following, 2)
    press(env, Key.DROP, Key.HOLD)
    assert env.clone_state().falling == started("T").clone_state().falling


def test_a_seed_deals_the_pieces_of_the_placement_game_whatever_the_garbage():
    keys = gym.make(ID, garbage=5, garbage_every=2)
    placements = gym.make("StewTetris-v0", randomizer="bag", preview=5)
    keys.reset(seed=0), placements.reset(seed=0)
    for _ in range(4):
        assert keys.step(Key.DROP)[4]["queue"].tolist() == placements.step(0)[4]["queue"].tolist()
    assert (keys.clone_state().board[-7:].sum(1) == 9).all()
