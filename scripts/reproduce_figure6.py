"""Reproduce Figure 6 of the supplement: python scripts/reproduce_figure6.py --out DIR"""

import sys

from cyclopts import App

from agents.reports.figure6 import reproduce
from regression.terminal import run_command

if __name__ == "__main__":
    sys.exit(run_command(App(default_command=reproduce, version_flags=[])))
