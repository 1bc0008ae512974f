"""How often `estimate`'s 95% interval covers the true mean: python -m benchmarks.coverage"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cyclopts
import numpy as np
from numpy.typing import NDArray

from agents import Policy, Run, estimate, evaluate, load_policy, solve
from agents.learners.value import ValueIteration
from tetris_gym import PIECES, Rules, Simulator
from tetris_gym.states import States

BCTS = load_policy("bcts")
FLAW_PIECES = 100_000


class Case(NamedTuple):
    name: str
    policy: Any
    rules: Rules
    danger: Any = "height"
    precision: float = 0.05
    share_of_runs: float = 1


class Flawed(Policy):
    """BCTS, but once in `FLAW_PIECES` pieces it throws the game away, however safe the board."""

    rules, features = Rules(height=20), BCTS.features

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.integer]:
        strikes = (states["piece"] == PIECES.index("O")) & (states["generator"] % (FLAW_PIECES // 7) == 0)
        return np.where(strikes, simulator.rules.actions - 1, BCTS.actions(simulator, states))  # O has no such action


def users_function(observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.where(masks, observations @ np.array([0, 1, 4, 1, 1, 1, 0, 0], np.float32), np.inf).argmin(1)


def cases() -> Iterator[Case]:
    yield Case("`bcts`", BCTS, Rules(5, 5))
    yield Case("`dellacherie`", load_policy("dellacherie"), Rules(12, 7))
    yield Case("`dt10`", load_policy("dt10"), Rules(8, 8, "bag"))
    yield Case("`bcts`", BCTS, Rules(9, 7), "auto")
    yield Case("A NumPy function", users_function, Rules(4, 6, overflow="after_clear"))
    yield Case("A NumPy function", users_function, Rules(6, 6, "bag"))
    *_, (network, _) = ValueIteration(iterations=8, units=32, candidates=3).learn(Run(Rules(6, 6)))
    yield Case("A network", network, Rules(6, 6), network)
    yield Case("A network", network, Rules(6, 6, "bag"), network)
    yield Case("`bcts` with a flaw", Flawed(), Flawed.rules, "height", 0.2, share_of_runs=0.2)


def true_mean(case: Case, games: int) -> tuple[float, str]:
    if isinstance(case.policy, Flawed):  # beside the flaw, BCTS's own losses are a thousandth
        return 4 * FLAW_PIECES / case.rules.width, "the flaw's rate"
    if case.rules.width * case.rules.height <= 25 and case.rules.randomizer == "uniform":
        return solve(case.policy, rules=case.rules).mean_lines, "`solve`"
    return evaluate(case.policy, games, rules=case.rules, jobs=1).mean_lines, f"{games:,} games"


def main(*, runs: int = 200, games: int = 100_000, max_pieces: int = 50_000_000) -> None:
    print("| Policy | Rules | By | True mean | From | Converged | Mean estimate | Covered |")
    print("|---|---|---|--:|---|--:|--:|--:|")
    for case in cases():
        truth, source = true_mean(case, games)
        options = {"rules": case.rules, "danger": case.danger, "precision": case.precision, "max_pieces": max_pieces}
        seeds = range(math.ceil(case.share_of_runs * runs))
        results = [estimate(case.policy, seed=seed, jobs=1, **options) for seed in seeds]
        converged = [result for result in results if result.converged]
        figures = " | "
        if converged:
            covered = np.mean([abs(result.mean_lines - truth) <= 1.96 * result.std_error for result in converged])
            figures = f"{np.mean([result.mean_lines for result in converged]):,.5g} | {covered:.1%}"
        cells = (case.name, case.rules, results[0].method, f"{truth:,.5g}", source, f"{len(converged)} of {len(seeds)}")
        print(f"| {' | '.join(map(str, cells))} | {figures} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
