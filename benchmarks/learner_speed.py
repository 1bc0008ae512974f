"""The learners, and the time that the commands take to start."""

import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from agents import Learner, Run, train
from agents.learners.cbmpi import CBMPI
from agents.learners.cross_entropy import CrossEntropy
from agents.learners.m_learning import MLearning
from agents.learners.ppo import PPO
from agents.learners.value import ValueIteration
from benchmarks.timing import Bench, Rate, Row, Yardstick, rate_of


def rows(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "Learners")
    yield row("m-learning, 50 iterations", _runs(MLearning(iterations=50)), "s", bench.scalar(pieces=10**6))
    yield row("m-learning, efficient preset", _runs(MLearning(preset="efficient")), "s")
    yield row("cbmpi, N = 124", _runs(CBMPI(states=124)), "s")
    yield row("cbmpi, N = 42,000", _runs(CBMPI()), "s", bench.scalar(pieces=160 * 10**6))
    short: list[Learner] = [CrossEntropy(iterations=4, population=300, trials=2)]
    short += [PPO(iterations=3)] if find_spec("sb3_contrib") else []
    short += [ValueIteration(iterations=3)] if find_spec("torch") else []
    for learner in short:
        _, calls = deque(learner.learn(Run()), 1)[0]
        yield row(f"{learner.name}, first iterations", _runs(learner, calls), "calls/s")
    for count in (4, 40):
        job = partial(train, MLearning(iterations=10), replications=count, games=5, jobs=1)
        yield row(f"train(), {count} short replications", rate_of(job, count), "replications/s")


def _runs(learner: Learner, units: int = 1) -> Rate:
    return rate_of(lambda: deque(learner.learn(Run()), 0), units)


def start_up_rows(bench: Bench) -> Iterator[Row]:
    def starts(program: str, *tokens: str) -> Rate:
        command = [str(Path(sys.executable).with_name(program)), *tokens]
        return rate_of(partial(subprocess.run, command, check=True, capture_output=True), seconds=0.3)

    gymnasium = Yardstick("import gymnasium", starts("python", "-c", "import gymnasium"))
    yield bench.row("Start-up", "import tetris_gym", starts("python", "-c", "import tetris_gym"), "s", gymnasium)
    for line in ("stew-tetris --help", "stew-tetris train m-learning --help", "stew-regression --help"):
        yield bench.row("Start-up", line, starts(*line.split()), "s", gymnasium)
