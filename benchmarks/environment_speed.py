"""The single and the vector environment, and other Tetris environments where they are installed."""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from agents.policies.linear import published
from benchmarks.timing import Bench, Rate, Row, Yardstick, rate_of

BCTS = published("bcts")
VARIANTS: dict[str, dict[str, Any]] = {
    "preview 1": {"preview": 1},
    "preview 6": {"preview": 6},
    "preview 1 and hold": {"preview": 1, "hold": True},
    "nes randomizer and scoring": {"randomizer": "nes", "scoring": "nes"},
}


def rows(bench: Bench) -> Iterator[Row]:
    yield from _single(bench)
    yield from _vector(bench)
    yield from _other_rules(bench)
    if find_spec("tetris_gymnasium"):
        peer = Yardstick("tetris-gymnasium", _tetris_gymnasium())
        yield bench.row("Peers", "tetris-gymnasium", peer.rate, "steps/s")
        yield bench.row("Peers", "our step", _steps(), "steps/s", peer)
    if find_spec("jumanji"):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})  # the threads that JAX starts inherit this
        peer = Yardstick("jumanji", _jumanji(256))
        os.sched_setaffinity(0, cores)
        yield bench.row("Peers", "jumanji, 256 games", peer.rate, "steps/s")
        yield bench.row("Peers", "our 256 games", _vector_steps(256), "steps/s", peer)


def _greedy(obs: Any, masks: Any) -> Any:
    return BCTS(obs["features"] if isinstance(obs, dict) else obs, masks)


def _steps(**options: Any) -> Rate:
    """Replays the moves of BCTS, so that choosing them is not timed."""
    plain: dict[str, Any] = options | {"features": "bcts", "observation": "features"}
    guide: Any = gym.make("StewTetris-v0", **plain)
    (obs, info), actions = guide.reset(seed=0), []
    for _ in range(1000):
        actions.append(int(_greedy(obs, info["action_mask"])))
        obs, _, terminated, _, info = guide.step(actions[-1])
        if terminated:
            obs, info = guide.reset()
    env = gym.make("StewTetris-v0", **options)

    def replay() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return rate_of(replay, len(actions))


def _single(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "gym.make")
    cases: dict[str, dict[str, Any]] = {"step": {}}
    cases |= {f"step, {name} features": {"features": name} for name in ("dt", "bertsekas")}
    cases |= {f"step, {name} observation": {"observation": name} for name in ("board", "afterstates", "image")}
    cases |= {f"step, {width}x{height}": {"width": width, "height": height} for width, height in ((4, 8), (16, 40))}
    for what, options in cases.items():
        yield row(what, _steps(**options), "steps/s", bench.cartpole)

    game: Any = gym.make("StewTetris-v0")
    obs, info = game.reset(seed=0)
    for _ in range(50):
        obs, *_, info = game.step(BCTS(obs, info["action_mask"]))
    state, step = game.clone_state(), Yardstick("one step", _steps())
    yield row("clone and restore", rate_of(lambda: game.restore_state(game.clone_state())), "calls/s", step)
    yield row("afterstates()", rate_of(game.afterstates), "calls/s", step)
    yield row("reset()", rate_of(game.reset), "calls/s", step)
    simulator, states, action = game.simulator, state.array, int(BCTS(obs, info["action_mask"]))
    for what, call in {
        "step": partial(simulator.step, states, action),
        "step from a snapshot": partial(simulator.step, state, action),
        "afterstates with boards": partial(simulator.afterstates, states),
        "observe": partial(simulator.observe, states),
    }.items():
        yield bench.row("Simulator", f"one call of {what}", rate_of(call), "calls/s", step)
    for mode in ("ansi", "rgb_array"):
        game = gym.make("StewTetris-v0", render_mode=mode)
        game.restore_state(state)
        game.render()
        yield row(f"render, {mode}", rate_of(game.render), "frames/s")


def _vector_steps(count: int, jobs: int = 1, **options: Any) -> Rate:
    """Replays BCTS's moves from the middle of the games."""
    plain: dict[str, Any] = options | {"observation": "features"}
    guide: Any = gym.make_vec("StewTetris-v0", count, **plain)
    (obs, info), actions = guide.reset(seed=0), []
    for step in range(20 + max(30, 4096 // count)):
        if step == 20:
            state = guide.clone_state()
        actions.append(_greedy(obs, info["action_mask"]))
        obs, *_, info = guide.step(actions[-1])
    envs: Any = gym.make_vec("StewTetris-v0", count, jobs=jobs, **options)

    def replay() -> None:
        envs.restore_state(state)
        for batch in actions[20:]:
            envs.step(batch)

    return rate_of(replay, count * len(actions[20:]))


def _vector(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "gym.make_vec", unit="steps/s", yardstick=bench.cartpole)
    most = bench.size(16_384, 1024)
    for count in (1, 16, 256, 2048, most):
        yield row(f"{count:,} games", _vector_steps(count))
    yield row(f"{most:,} games, two cores", _vector_steps(most, jobs=2))
    for name in ("board", "afterstates", "image"):
        yield row(f"256 games, {name} observation", _vector_steps(256, observation=name))
    envs = gym.make_vec("StewTetris-v0", 256, autoreset_mode="SameStep")
    envs.reset(seed=0)
    batches = np.random.default_rng(0).integers(9, size=(32, 256))
    yield row("256 games, random moves, same-step reset", rate_of(lambda: list(map(envs.step, batches)), batches.size))


def _other_rules(bench: Bench) -> Iterator[Row]:
    single, vector = (Yardstick("the default rules", rate) for rate in (_steps(), _vector_steps(256)))
    for what, rules in VARIANTS.items():
        yield bench.row("gym.make", f"step, {what}", _steps(**rules), "steps/s", single)
        yield bench.row("gym.make_vec", f"256 games, {what}", _vector_steps(256, **rules), "steps/s", vector)
    images = _vector_steps(256, observation="image", height=20, preview=5, hold=True)
    yield bench.row("gym.make_vec", "256 games, image, 10x20, preview 5 and hold", images, "steps/s", bench.cartpole)


def _tetris_gymnasium() -> Rate:
    """A placement, with its wrappers' features of every afterstate."""
    from tetris_gymnasium.envs import Tetris
    from tetris_gymnasium.wrappers.grouped import GroupedActionsObservations
    from tetris_gymnasium.wrappers.observation import FeatureVectorObservation

    inner = Tetris(width=10, height=10, gravity=False)
    env = GroupedActionsObservations(inner, observation_wrappers=[FeatureVectorObservation(inner)])
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def step() -> None:
        if env.step(int(rng.choice(np.flatnonzero(env.legal_actions_mask))))[2]:
            env.reset()

    return rate_of(step, seconds=0.2)


def _jumanji(count: int) -> Rate:
    """A placement and the next mask, with no features: 50 steps in one compiled call, and no resets."""
    import jax
    from jumanji.environments import Tetris

    env = Tetris(num_rows=10, num_cols=10)
    states, _ = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), count))
    moves = np.random.default_rng(0).integers((4, 7), size=(50, count, 2)).astype(np.int32)
    play = jax.jit(lambda states: jax.lax.scan(jax.vmap(env.step), states, moves))
    jax.block_until_ready(play(states))
    return rate_of(lambda: jax.block_until_ready(play(states)), 50 * count, seconds=0.2)
