"""The bridge from placements to keys, and the batch of whole games on which both are scored."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from naive_tetris import draw

from agents import load_policy
from agents.policies.base import GameRows
from tetris_gym import Rules
from tetris_gym.keys import DEFAULT_RULES, Bridge, Key, KeyGames, KeyRules

ID = "StewTetrisKeys-v0"
BCTS = load_policy("bcts")


def make(rules=DEFAULT_RULES, **key_rules):
    return gym.make(ID, **vars(rules), **key_rules)


def place_one(env, bridge, obs):
    placed = env.clone_state().placed
    for _ in range(100):
        obs, _, terminated, _, info = env.step(bridge(obs))
        if terminated or info["placed"] > placed:
            return obs, terminated
    raise AssertionError("the bridge does not move on")


@pytest.mark.parametrize(
    ("rules", "gravity"),
    [
        (DEFAULT_RULES, 0),
        (DEFAULT_RULES, 4),
        (Rules(height=20), 0),
        (Rules(), 0),
        (Rules(6, 12, "nes", preview=1, hold=True), 0),
        (Rules(16, 8, overflow="after_clear", preview=2), 0),
    ],
    ids=str,
)
def test_bcts_plays_the_games_of_the_placement_environment(rules, gravity):
    keys, placements = make(rules, gravity=gravity), gym.make("StewTetris-v0", **vars(rules))
    bridge, simulator, compared = Bridge(BCTS, rules, keys.key_rules), BCTS.simulator(rules), 0
    for seed in range(4):
        (obs, _), _ = keys.reset(seed=seed), placements.reset(seed=seed)
        for _ in range(250):
            if placements.clone_state().board[:4].any():  # from here the stack may be in the way
                break
            placements.step(BCTS.actions(simulator, placements.clone_state().array)[0])
            obs, _ = place_one(keys, bridge, obs)
            assert keys.clone_state().game == placements.clone_state()
            compared += 1
    assert compared == 1000 if rules.height == 20 else compared > 100


def test_a_function_plays_as_the_policy_that_it_computes():
    rules, results = Rules(height=8), []
    for policy in BCTS, lambda features, masks: BCTS(features, masks):
        games, bridge = KeyGames(range(8), rules, max_pieces=100), Bridge(policy, rules)
        while len(games.live):
            games.step(bridge(games.observations))
        results.append((games.lines.tolist(), games.steps.tolist()))
    assert results[0] == results[1] and sum(results[0][0]) > 80


def test_a_policy_is_asked_once_for_each_piece_and_told_its_games():
    asked, restarts = np.zeros((2, 5), int)

    def remembering(seen, masks, games):
        asked[games.ids] += 1
        restarts[games.ids] += games.restarted
        return BCTS(seen["features"], masks)

    games, bridge = KeyGames(range(5), max_pieces=30), Bridge(remembering)
    with pytest.raises(ValueError, match="must be given `games`"):
        bridge(games.observations)
    while len(games.live):
        games.step(bridge(games.observations, GameRows(games.live, games.steps[games.live] == 0, 5)))
    assert asked.tolist() == games.placed.tolist() == [30] * 5 and restarts.tolist() == [1] * 5


def test_the_bridge_goes_on_after_resets_garbage_and_the_keys_of_a_student():
    envs = gym.make_vec(ID, 16, garbage=3, garbage_every=150, max_episode_steps=400)
    bridge, rng = Bridge(BCTS, envs.rules, envs.key_rules), np.random.default_rng(0)
    (obs, _), lines = envs.reset(seed=0), []
    for _ in range(802):
        slips = rng.choice([Key.LEFT, Key.CLOCKWISE, Key.HOLD, Key.NONE], 16)
        obs, _, terminated, truncated, info = envs.step(np.where(rng.random(16) < 0.1, slips, bridge(obs)))
        assert not terminated.any()
        lines += info["lines"][truncated].tolist()
    assert len(lines) == 32 and min(lines) > 20


@pytest.mark.parametrize("action", [0, 33])
def test_a_placement_out_of_reach_or_masked_gives_way_to_the_lowest_place(action):
    rules = Rules(height=6)
    env, bridge = make(rules), Bridge(lambda features, masks: np.full(len(masks), action), rules)
    board = draw([*["..#......."] * 5, "..######.."])
    obs, _ = env.reset(options={"piece": "O", "board": board})
    place_one(env, bridge, obs)
    assert np.argwhere(env.clone_state().board - board).tolist() == [[4, 8], [4, 9], [5, 8], [5, 9]]


def test_the_bridge_refuses_what_is_no_observation_of_its_game():
    bridge, (obs, _) = Bridge(BCTS), make().reset(seed=0)
    for wrong in make(gravity=0).reset()[0], {"board": obs}, obs[None, None], obs * 0, obs * 0 + 1, None:
        with pytest.raises(ValueError, match="flat observation"):
            bridge(wrong)
    with pytest.raises(ValueError, match="takes a Policy"):
        Bridge("bcts")
    assert bridge(obs.astype(np.float32)) == bridge(obs) and len(bridge(obs[None][:0])) == 0


def test_no_edited_observation_crashes_the_bridge():
    rules = dataclasses.replace(DEFAULT_RULES, width=6, height=5, preview=1)
    env, bridge, rng, answered = make(rules), Bridge(BCTS, rules), np.random.default_rng(0), 0
    obs, _ = env.reset(seed=0)
    for _ in range(1500):
        edited = np.where(rng.random(obs.shape) < rng.random() / 4, rng.choice([0, 1, 1, 255], obs.shape), obs)
        try:
            answered += bridge(edited) in range(8)
        except ValueError as error:
            assert "flat observation" in str(error)
    assert 100 < answered < 1400


@pytest.mark.parametrize("observation", ["flat", "board"])
@pytest.mark.parametrize("limit", [{}, {"max_steps": 40}, {"max_pieces": 6}])
def test_a_batch_plays_the_games_of_its_seeds(limit, observation):
    rules, key_rules = Rules(4, 12, scoring="nes"), KeyRules(gravity=2)
    seeds, keys = [0, 2**70, *range(5, 25)], np.random.default_rng(0).integers(8, size=(1000, 22))
    games = KeyGames(seeds, rules, key_rules, observation=observation, **limit)
    envs = [make(rules, observation=observation, gravity=2) for _ in seeds]
    seen = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
    steps, lost, live = [0] * 22, [False] * 22, list(range(22))
    for row in keys:
        assert games.live.tolist() == live
        if not live:
            break
        boards = games.observations if observation == "flat" else games.observations["board"]
        assert np.array_equal(boards, [seen[i] if observation == "flat" else seen[i]["board"] for i in live])
        games.step(row[live])
        for i in live.copy():
            seen[i], _, lost[i], _, info = envs[i].step(row[i])
            steps[i] += 1
            if lost[i] or steps[i] == limit.get("max_steps") or info["placed"] == limit.get("max_pieces"):
                live.remove(i)
    ends = [env.clone_state() for env in envs]
    assert not live and (games.steps.tolist(), games.lost.tolist()) == (steps, lost) and games.lines.any()
    assert list(zip(games.lines, games.points, games.placed, strict=True)) == [
        (e.lines, e.score, e.placed) for e in ends
    ]
