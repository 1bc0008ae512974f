"""Print every timing, of which docs/speed.md has the main ones. `--help` lists the options."""

import runpy
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # `benchmarks` is in the checkout, not in the wheel
runpy.run_module("benchmarks.table", run_name="__main__")
