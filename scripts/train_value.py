"""Train a value network for about a minute of CPU time, and score it beside DT-10 on the same games."""

from agents import evaluate, load_policy
from agents.learner import Run
from agents.learners.value import ValueIteration

if __name__ == "__main__":
    learner = ValueIteration(iterations=40)
    for iteration, (policy, calls) in enumerate(learner.learn(Run(seed=0)), 1):
        if iteration % 10 == 0:
            print(f"value, after {calls:,} calls: {evaluate(policy, games=20)}")
    print(f"DT-10: {evaluate(load_policy('dt10'), games=20)}")
