"""The learners, and the time that the commands take to start."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agents import Learner, Run, train
from agents.learners.cbmpi import CBMPI
from agents.learners.cross_entropy import CrossEntropy
from agents.learners.m_learning import MLearning
from agents.learners.ppo import PPO
from agents.learners.value import ValueIteration
from benchmarks.timing import Bench, Rate, Row, Yardstick, rate_of

RIDGE_SCRIPT = """
import pandas, sklearn.linear_model
table = pandas.read_csv("table.csv")
print(sklearn.linear_model.Ridge().fit(table.drop(columns="y"), table.y).coef_)
"""


def rows(bench: Bench) -> Iterator[Row]:
    row = partial(bench.row, "Learners")
    paper, efficient = MLearning(iterations=50), MLearning(preset="efficient", iterations=bench.size(300, 3))
    yield row("m-learning, 50 iterations", _runs(paper), "s", bench.scalar(pieces=10**6))
    yield row("m-learning, efficient preset", _runs(efficient), "s")
    yield row("cbmpi, N = 124", _runs(CBMPI(states=124)), "s")
    states = bench.size(42_000, 10)
    yield row(f"cbmpi, N = {states:,}", _runs(CBMPI(states=states)), "s", bench.scalar(pieces=160 * 10**6))
    short: list[Learner] = [CrossEntropy(iterations=4, population=bench.size(300, 5), trials=2)]
    if find_spec("sb3_contrib"):
        short.append(PPO(iterations=3, envs=bench.size(256, 2)))
    if find_spec("torch"):
        short.append(ValueIteration(iterations=bench.size(3, 1), boards=bench.size(1024, 16)))
    for learner in short:
        yield row(f"{learner.name}, first iterations", _runs(learner, _learn(learner)), "calls/s")
    for count in (4, bench.size(40, 2)):
        job = partial(train, MLearning(iterations=10), replications=count, games=5, jobs=1)
        yield row(f"train(), {count} short replications", rate_of(job, count), "replications/s")


def _learn(learner: Learner) -> int:
    """Run it to its end, and give the calls that it made."""
    return max(calls for _, calls in learner.learn(Run()))


def _runs(learner: Learner, units: int = 1) -> Rate:
    return rate_of(partial(_learn, learner), units)


def start_up_rows(bench: Bench) -> Iterator[Row]:
    def starts(program: str, *tokens: str) -> Rate:
        command = [str(Path(sys.executable).with_name(program)), *tokens]
        return rate_of(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True), seconds=0.3)

    with TemporaryDirectory() as folder:
        table = np.random.default_rng(0).normal(size=(20, 6))
        np.savetxt(Path(folder, "table.csv"), table, "%.4f", ",", header="a,b,c,d,e,y", comments="")
        gymnasium = Yardstick("import gymnasium", starts("python", "-c", "import gymnasium"))
        ridge = Yardstick("pandas and Ridge in a script", starts("python", "-c", RIDGE_SCRIPT))
        yield bench.row("Start-up", "import tetris_gym", starts("python", "-c", "import tetris_gym"), "s", gymnasium)
        for line, yardstick in {
            "stew-tetris --help": gymnasium,
            "stew-tetris train m-learning --help": gymnasium,
            "stew-tetris evaluate bcts --games 10": gymnasium,
            "stew-regression --help": gymnasium,
            "stew-regression fit table.csv --target y --out model.json": ridge,
            "stew-regression predict model.json table.csv": ridge,
        }.items():
            yield bench.row("Start-up", line, starts(*line.split()), "s", yardstick)
