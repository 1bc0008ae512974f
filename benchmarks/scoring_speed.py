"""Estimates and exact values."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from agents import estimate, load_policy, solve
from benchmarks.timing import Bench, Row, rate_of
from tetris_gym import Rules


def rows(bench: Bench) -> Iterator[Row]:
    bcts, seeds, rules = load_policy("bcts"), count(), Rules(height=bench.size(20, 5))

    def to_five_percent() -> None:
        assert estimate(bcts, rules=rules, seed=next(seeds), jobs=1).converged

    yardstick = bench.scalar(rules.height, pieces=5_000_000)
    yield bench.row("estimate()", f"bcts, 10x{rules.height}, to ± 5%", rate_of(to_five_percent), "s", yardstick)
    side = bench.size(5, 4)
    for what, policy in ("the optimum", None), ("bcts", bcts):
        yield bench.row(
            "solve()", f"{what}, {side}x{side}", rate_of(partial(solve, policy, rules=Rules(side, side))), "s"
        )
