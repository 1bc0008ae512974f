"""Train sb3-contrib's MaskablePPO on the game as it comes, and score it. It needs the `sb3` extra."""

import cyclopts
from sb3_contrib import MaskablePPO

from agents import evaluate
from agents.learners.ppo import export_policy
from agents.learners.sb3.afterstate_policy import AfterstatePolicy
from tetris_gym.sb3 import TetrisVecEnv


def main(*, steps: int = 100_000) -> None:
    model = MaskablePPO(AfterstatePolicy, TetrisVecEnv(64), learning_rate=0.02, n_steps=32, batch_size=1024, seed=0)
    model.learn(steps)
    print(evaluate(export_policy(model), games=100))


if __name__ == "__main__":
    cyclopts.run(main)
