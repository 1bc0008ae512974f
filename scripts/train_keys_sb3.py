"""Train Stable-Baselines3's PPO by key presses, and score it beside random keys. It needs the `sb3` extra."""

from typing import Any, Literal

import cyclopts
import numpy as np
from stable_baselines3 import PPO

from agents import evaluate
from tetris_gym.keys import Key
from tetris_gym.sb3 import KeysVecEnv

# For each observation, the steps to train for and the settings of PPO that differ.
STEPS = {"flat": 1_000_000, "image": 300_000}
SETTINGS: dict[str, dict[str, Any]] = {
    "flat": {"policy": "MlpPolicy", "learning_rate": 0.002, "n_steps": 32, "batch_size": 512},
    "image": {"policy": "CnnPolicy", "learning_rate": 0.001, "n_steps": 16, "batch_size": 256},
}


def main(
    *,
    observation: Literal["flat", "image"] = "flat",
    steps: int | None = None,
    width: int = 6,
    height: int = 10,
    games: int = 1000,
    seed: int = 0,
) -> None:
    """The board is small, so that random keys clear a line often enough to learn from. The reward is the lines."""
    envs = KeysVecEnv(128, observation=observation, width=width, height=height, scoring="lines")
    model = PPO(env=envs, n_epochs=2, gamma=0.98, gae_lambda=0.9, ent_coef=0.003, seed=seed, **SETTINGS[observation])
    model.learn(STEPS[observation] if steps is None else steps)
    rng = np.random.default_rng(seed)

    def ppo(observations: Any) -> Any:
        return model.predict(observations)[0]

    def random_keys(observations: Any) -> Any:
        return rng.integers(len(Key), size=len(observations))

    for player in ppo, random_keys:
        score = evaluate(player, games=games, rules=envs.games.rules, keys=True, observation=observation, seed=seed)
        print(f"{player.__name__}: {score}")


if __name__ == "__main__":
    cyclopts.run(main)
