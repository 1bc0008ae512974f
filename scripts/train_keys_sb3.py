"""Train Stable-Baselines3's PPO by key presses, and score it beside random keys. It needs the `sb3` extra."""

from typing import Any, Literal

import cyclopts
import numpy as np
from stable_baselines3 import PPO

from agents import evaluate
from tetris_gym.keys import Key
from tetris_gym.sb3 import KeysVecEnv


def main(
    *,
    observation: Literal["flat", "image"] = "flat",
    steps: int = 1_000_000,
    width: int = 6,
    height: int = 10,
    games: int = 300,
    seed: int = 0,
) -> None:
    """The board is small, so that random keys clear a line often enough to learn from."""
    envs = KeysVecEnv(128, observation=observation, width=width, height=height, scoring="lines")
    model = PPO(
        "MlpPolicy" if observation == "flat" else "CnnPolicy",
        envs,
        learning_rate=0.002 if observation == "flat" else 0.001,
        n_steps=32 if observation == "flat" else 16,
        batch_size=512 if observation == "flat" else 256,
        n_epochs=2,
        gamma=0.98,
        gae_lambda=0.9,
        ent_coef=0.003,
        seed=seed,
    )
    model.learn(steps)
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
