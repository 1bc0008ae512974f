"""Reproduce Figures 7 to 10: python scripts/reproduce_studies.py OUT [DATA_DIR]"""

import sys
from pathlib import Path

from cyclopts import App

from regression.studies.commands import app as study
from regression.terminal import run_command


def main(out: Path, data_dir: Path | None = None, *, repetitions: int | None = None) -> int:
    """Run the three studies at the paper's size, which takes about 20 minutes of one core. Run it again to resume.

    Args:
        out: The folder for the results.
        data_dir: A folder of the data sets. Without one they are downloaded, which needs the `data` extra.
        repetitions: Fewer than the paper's, for a quick look.
    """
    data = [] if data_dir is None else ["--data-dir", str(data_dir)]
    size = ["--full"] if repetitions is None else ["--full", "--repetitions", str(repetitions)]
    for name, options in {"paths": data, "simulation": [], "real": data}.items():
        if status := run_command(study, [name, "--out", str(out / name), *size, *options]):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(run_command(App(default_command=main, version_flags=[])))
