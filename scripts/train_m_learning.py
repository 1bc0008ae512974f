"""Train M-learning with STEW under both presets and with learned directions, and print the scores and weights."""

import cyclopts

from agents import train
from agents.learners.m_learning import MLearning


def main(*, iterations: int = 300, replications: int = 5, games: int = 100) -> None:
    for learner in (
        MLearning(preset="paper", iterations=iterations),
        MLearning(preset="efficient", iterations=iterations),
        MLearning(directions="learned", iterations=iterations),
    ):
        result = train(learner, replications=replications, games=games, curve_games=1, seed=0)
        print(f"{learner.preset}, after {result.summary()['calls']:,.0f} calls: {result}")
        print(f"Told: {learner.told}")
        print(f"The first replication's policy: {result.policies[0]}")


if __name__ == "__main__":
    cyclopts.run(main)
