"""Which files version 1 of a results folder wrote. Its record does not list them."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from regression.errors import Refusal
from regression.storage import MAX_REPLICATION_BYTES, read_json

_TWO_GROUP_TABLES = ("ridge_cv_errors", "ridge_test_errors", "bayes_log_marginal_likelihood", "bayes_test_errors")
# By the study or command that the settings name, or else by the first of the settings.
_REPORTS = {
    "agent": ("curve.csv", "curve.png", "summary.json"),
    "compare": ("comparison.csv", "summary.json", "calls.png", "seconds.png"),
    "figure": ("figure6.png",),
    "simulation": ("mse.csv", "curves.png", "figure7.png", "bias_variance.csv", "bias_variance.png"),
    "real": ("rmse.csv", "averages.csv", "averages.png", "figure9.png", "figure10.png"),
    "paths": ("paths.csv", "figure8.png"),
    "two-group": (*(f"{table}.csv" for table in _TWO_GROUP_TABLES), "report.md", "heat_maps_*.png"),
}
_NUMBERED = "[0-9][0-9][0-9][0-9]*"


def files_of_version_1(folder: Path, settings: dict[str, Any]) -> list[str]:
    kind = str(settings.get("study") or settings.get("command") or next(iter(settings), ""))
    files = [file for pattern in _REPORTS.get(kind, ()) for file in folder.glob(pattern)]
    replications = [file for file in folder.glob(f"replications/{_NUMBERED}.json") if file.stem.isdecimal()]
    if kind == "agent":
        files += _policies_and_tables(folder, replications)
        files += filter(_is_snapshot, folder.glob(f"snapshots/{_NUMBERED}.npz"))
    return [file.relative_to(folder).as_posix() for file in files + replications if file.exists()]


def _policies_and_tables(folder: Path, replications: list[Path]) -> Iterator[Path]:
    tables: set[str] = set()
    for file in replications:
        with suppress(Refusal, KeyError, TypeError):  # damage is reported when the replication is needed
            stored = read_json(file, "stew-replication", limit=MAX_REPLICATION_BYTES)
            tables.update(Path(name).name for name in stored["result"]["tables"])
    for index in range(max((int(file.stem) + 1 for file in replications), default=0)):
        suffix = f"-{index}" if index else ""
        yield folder / f"policy{suffix}.json"
        yield from (folder / f"{table}{suffix}.csv" for table in tables)


def _is_snapshot(file: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return "replication.json.npy" in archive.namelist()
    return False
