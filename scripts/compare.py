"""Compare both presets of M-learning with a small CBMPI, from Python."""

import cyclopts

from agents import compare
from agents.learners.cbmpi import CBMPI
from agents.learners.m_learning import MLearning


def main(*, replications: int = 10, games: int = 30) -> None:
    agents = {"paper": MLearning(), "efficient": MLearning(preset="efficient"), "cbmpi": CBMPI(states=1000)}
    for own in compare(agents, "runs/script", replications=replications, games=games).standings:
        print(f"{own.agent:>9}: {own.mean_lines:,.0f} ± {own.std_error:,.0f} lines after {own.calls:,.0f} calls")


if __name__ == "__main__":
    cyclopts.run(main)
