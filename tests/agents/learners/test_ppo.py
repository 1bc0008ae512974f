import dataclasses
import math
import subprocess
import sys

import numpy as np
import pytest
from commands import error, summary

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from agents import Run, evaluate, load_policy
from agents.learners.ppo import PPO, export_policy
from agents.learners.sb3.afterstate_policy import AfterstatePolicy
from agents.learners.sb3.training_games import RESTART_EVERY, TrainingGames
from agents.policies.files import save_policy
from tetris_gym import Rules, Simulator
from tetris_gym.sb3 import TetrisVecEnv

SMALL = PPO(iterations=2, envs=16, steps=16, minibatch=128, epochs=2)


def positions(count=400):
    simulator = Simulator(features="dt")
    states, _ = simulator.play(simulator.new_games(count, 0), load_policy("dt10").weights, 30)
    after = simulator.afterstates(states[~states["lost"]])
    return after.features, after.mask


def random_model(policy, **settings):
    model = MaskablePPO(policy, TetrisVecEnv(2, features="dt"), n_steps=32, seed=0, device="cpu", **settings)
    for parameter in model.policy.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return model


@pytest.mark.parametrize("policy", [AfterstatePolicy, "MlpPolicy"])
def test_the_saved_policy_picks_sb3s_own_actions(policy, tmp_path):
    model, (observations, masks) = random_model(policy), positions()
    save_policy(export_policy(model, "dt"), tmp_path / "policy.json")
    expected, _ = model.predict(observations, action_masks=masks, deterministic=True)
    assert np.array_equal(load_policy(tmp_path)(observations, masks), expected) and len(set(expected)) > 5


def test_a_network_that_would_play_differently_is_not_exported():
    with pytest.raises(ValueError, match="tanh"):
        export_policy(random_model("MlpPolicy", policy_kwargs={"activation_fn": torch.nn.ReLU}), "dt")
    with pytest.raises(ValueError, match="features"):
        MaskablePPO(AfterstatePolicy, TetrisVecEnv(2, observation="afterstates"))


def test_the_export_takes_its_features_and_rules_from_the_environment(tmp_path):
    names = ("holes", "max_height", "well_runs", "height_0", "height_1", "height_2", "hole_depth", "eroded_cells")
    model = MaskablePPO(AfterstatePolicy, TetrisVecEnv(2, features=names, height=6), n_steps=32)
    assert (export_policy(model).features, export_policy(model).rules) == (names, Rules(height=6))
    with pytest.raises(ValueError, match="learned from the features holes"):
        export_policy(model, "bcts")
    random_model(AfterstatePolicy).save(tmp_path / "model")
    assert export_policy(MaskablePPO.load(tmp_path / "model"), "dt").features == load_policy("dt10").features


def test_normalized_observations_are_refused(tmp_path):
    def trained(policy, **normalizing):
        env = VecNormalize(TetrisVecEnv(4), **normalizing)
        return MaskablePPO(policy, env, n_steps=4, batch_size=16, n_epochs=1, seed=0).learn(16)

    with pytest.raises(ValueError, match="norm_obs=False"):
        trained(AfterstatePolicy)
    assert export_policy(trained(AfterstatePolicy, norm_obs=False)).kind == "linear"
    model = trained("MlpPolicy")
    model.save(tmp_path / "model")
    for normalized in model, MaskablePPO.load(tmp_path / "model"):
        with pytest.raises(ValueError, match="VecNormalize"):
            export_policy(normalized)


@torch.no_grad()
def test_permuting_the_rows_permutes_the_logits_and_keeps_the_value():
    policy, observations = random_model(AfterstatePolicy).policy, torch.as_tensor(positions()[0])
    order = torch.randperm(34)
    logits, permuted = (policy.get_distribution(x).distribution.logits for x in (observations, observations[:, order]))
    torch.testing.assert_close(permuted, logits[:, order])
    torch.testing.assert_close(policy.predict_values(observations[:, order]), policy.predict_values(observations))
    assert not torch.allclose(permuted, logits)


@torch.no_grad()
def test_whitening_keeps_the_policy_and_makes_the_fisher_information_the_identity():
    policy, (observations, masks) = random_model(AfterstatePolicy).policy, positions()
    actor = policy.mlp_extractor
    before = actor.weights
    actor.whiten(torch.as_tensor(observations))
    assert torch.equal(actor.weights, before)
    chances = policy.get_distribution(torch.as_tensor(observations), masks).distribution.probs.numpy()
    rows = observations @ actor.axes.numpy()
    fisher = np.mean([np.cov(one.T, aweights=p, bias=True) for one, p in zip(rows, chances, strict=True)], axis=0)
    np.testing.assert_allclose(fisher, np.eye(9), atol=0.03)


@pytest.mark.parametrize("reward", ["loss", "lines"])
def test_drills_restart_from_high_boards_of_the_other_games_and_leave_those_alone(reward):
    games, twin = (TrainingGames(TetrisVecEnv(24), reward, drills, np.random.default_rng(0)) for drills in (8, 0))
    policy, simulator = load_policy("equal-weights"), Simulator()
    observations, _ = games.reset(), twin.reset()
    boards, restarts, losses = set(), 0, 0
    for step in range(1, 300):
        before, masks = games.games.clone_state().array, games.games.action_masks()
        actions = policy(observations, masks) if step % 5 else masks.argmax(1)
        observations, rewards, done, infos = games.step(actions)
        twin.step(np.where(np.arange(24) < 8, 0, actions))
        states, (after, lines) = games.games.clone_state().array, simulator.step(before, actions)
        assert np.array_equal(states[8:], twin.games.clone_state().array[8:])
        assert np.array_equal(observations, simulator.afterstates(states).features)
        assert np.array_equal(rewards, lines if reward == "lines" else -1.0 * after["lost"])
        boards |= {rows.tobytes() for rows in states["rows"][8:] if np.count_nonzero(rows) >= 8}
        for game in np.flatnonzero(done & ~after["lost"]):
            assert step % RESTART_EVERY == 0 and np.count_nonzero(after["rows"][game]) <= 4
            assert states["rows"][game].tobytes() in boards
            assert infos[game]["TimeLimit.truncated"] == (reward == "lines")
            restarts += 1
        losses += after["lost"].sum()
    assert restarts > 5 and losses > 5


def test_it_learns_and_a_step_is_a_call():
    run = Run(seed=1)
    policies, calls = zip(*PPO(iterations=20, envs=128, minibatch=512, epochs=3).learn(run), strict=True)
    assert calls == tuple(range(4096, 21 * 4096, 4096)) and 0 < run.figures["environment_percent"] < 100
    assert evaluate(policies[-1], 30, jobs=1).mean_lines > 500


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("policy", ["shared", "mlp"])
def test_long_masked_training_with_huge_logits_meets_no_nan_or_simplex_error(policy):
    """torch checks each distribution that SB3 makes. On this board, states often have one safe action."""
    learner = dataclasses.replace(SMALL, policy=policy, iterations=60, steps=8, learning_rate=1.0, entropy=0.0)
    *_, (last, _) = learner.learn(Run(Rules(6, 4)))
    assert np.abs(last.weights if policy == "shared" else last.layers[-1][0]).max() > 5


def test_results_do_not_depend_on_torchs_threads_which_are_put_back():
    learner, threads, results = dataclasses.replace(SMALL, policy="mlp"), torch.get_num_threads(), []
    for count in 3, 1:
        torch.set_num_threads(count)
        results.append([policy.to_json() for policy, _ in learner.learn(Run())])
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    assert results[0] == results[1]


def test_a_trained_network_plays_without_torch_or_pickle(capsys, tmp_path):
    options = ("--policy", "mlp", "--iterations", 1, "--envs", 8, "--games", 20, "--jobs", 1)
    trained = summary(capsys, "train", "ppo", *options, "--width", 6, "--out", tmp_path)
    assert trained["calls"] == 8 * 32 and trained["environment_percent"] > 0
    code = f"""
import sys, agents
sys.modules["torch"] = None
sys.addaudithook(lambda event, _: event != "pickle.find_class" or sys.exit("unpickled"))
print(agents.evaluate(agents.load_policy({str(tmp_path)!r}), 20).mean_lines)
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) == trained["mean_lines"]


def test_a_missing_extra_gives_one_line_and_writes_nothing(capsys, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    assert 'pip install ".[sb3]"' in error(capsys, "train", "ppo", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "name, value",
    [
        ("policy", "cnn"),
        ("reward", "score"),
        ("drills", 1),
        ("envs", 0),
        ("steps", 10**6),
        ("minibatch", 8191),
        ("learning_rate", math.nan),
        ("discount", 2),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        PPO(**{name: value})
