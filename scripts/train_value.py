"""Train a value network for about a minute of CPU time, and score it beside DT-10 on the same games."""

import cyclopts

from agents import evaluate, load_policy
from agents.learner import Run
from agents.learners.value import ValueIteration


def main(*, iterations: int = 40, boards: int = 1024) -> None:
    learner = ValueIteration(iterations=iterations, boards=boards)
    for iteration, (policy, calls) in enumerate(learner.learn(Run(seed=0)), 1):
        if iteration % 10 == 0 or iteration == iterations:
            print(f"value, after {calls:,} calls: {evaluate(policy, games=20)}")
    print(f"DT-10: {evaluate(load_policy('dt10'), games=20)}")


if __name__ == "__main__":
    cyclopts.run(main)
