"""Train M-learning with STEW under both presets, and print the scores and the weights that it learns."""

from agents.learners.m_learning import MLearning
from agents.training import train

if __name__ == "__main__":
    for learner in MLearning(preset="paper"), MLearning(preset="efficient"):
        result = train(learner, replications=5, games=100, curve_games=1, seed=0)
        print(f"{learner.preset}: {result}, after {result.summary()['calls']:,.0f} calls")
        print(f"  the first replication's policy: {result.policies[0]}")
