"""Reproduce Figures 7 to 10: python scripts/reproduce_studies.py OUT [DATA_DIR]

This is the paper's full size, about 20 minutes of one core. Run it again to resume. Without a folder of the data sets,
they are downloaded.
"""

import argparse
import sys
from pathlib import Path

from regression.studies.commands import app
from regression.terminal import run_command

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("data_dir", nargs="?")
    arguments = parser.parse_args()
    data = ["--data-dir", arguments.data_dir] if arguments.data_dir else []
    for study, options in {"paths": data, "simulation": [], "real": data}.items():
        if status := run_command(app, [study, "--full", "--out", str(arguments.out / study), *options]):
            sys.exit(status)
