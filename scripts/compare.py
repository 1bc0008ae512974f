"""Compare both presets of M-learning with a small CBMPI, from Python."""

from agents import compare
from agents.learners.cbmpi import CBMPI
from agents.learners.m_learning import MLearning

if __name__ == "__main__":
    agents = {"paper": MLearning(), "efficient": MLearning(preset="efficient"), "cbmpi": CBMPI(states=1000)}
    for own in compare(agents, "runs/script", replications=10, games=30).standings:
        print(f"{own.agent:>9}: {own.mean_lines:,.0f} ± {own.std_error:,.0f} lines after {own.calls:,.0f} calls")
