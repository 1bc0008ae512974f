"""A slow learner's state, kept against a kill."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from agents.learner import Arrays
from regression.errors import Refusal
from regression.storage import blaming, converted, to_json, write_atomic

VERSION = 2
_OWN_ENTRY = "replication.json"


class StoredPoint(TypedDict):
    """One checkpoint. Version 1 stored neither how it was scored nor its policy."""

    iteration: int
    calls: int
    nominal_calls: int | float
    seconds: float
    mean_lines: float
    capped_games: int
    mean_points: NotRequired[float]  # where the rules have a scoring
    games: NotRequired[int]
    max_pieces: NotRequired[int | None]
    max_steps: NotRequired[int]  # of a game by keys
    precision: NotRequired[float | None]  # that was asked of an estimate
    unconverged: NotRequired[int]
    policy: NotRequired[dict[str, Any]]  # unless it cannot be saved


@dataclass
class Elapsed:
    """How far a replication has come."""

    iteration: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    curve: list[StoredPoint] = field(default_factory=list)
    scalars: list[dict[str, int | float]] = field(default_factory=list)


class _Header(TypedDict):
    format_version: int
    iteration: int
    seconds: float
    cpu_seconds: float
    curve: list[StoredPoint]
    scalars: NotRequired[list[dict[str, int | float]]]
    stamp: NotRequired[str | None]
    index: NotRequired[int]
    arrays: NotRequired[list[str]]


def save(file: Path, arrays: Arrays, elapsed: Elapsed, stamp: str | None, index: int) -> None:
    if objects := [name for name, array in arrays.items() if np.asarray(array).dtype.hasobject]:
        raise Refusal(f"a snapshot holds only arrays of numbers, and {objects[0]} is not one")
    header = {"format_version": VERSION, "stamp": stamp, "index": index, "arrays": sorted(arrays), **asdict(elapsed)}
    entries: dict[str, Any] = {**arrays, _OWN_ENTRY: np.array(to_json(header))}
    archive = io.BytesIO()
    np.savez(archive, **entries)
    write_atomic(file, archive.getvalue())


def load(file: Path, stamp: str | None, index: int) -> tuple[Arrays, Elapsed]:
    with blaming(file, "delete it to start that replication again"):
        try:
            with file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as archive:
                arrays = dict(archive)
            stored = json.loads(arrays.pop(_OWN_ENTRY).item())
        except (ValueError, KeyError, TypeError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
            raise Refusal(f"it is no snapshot ({error})") from error
        header = converted(stored, _Header)
        if header["format_version"] <= VERSION:
            if (header.get("stamp"), header.get("index", index)) != (stamp, index):
                raise Refusal("it comes from another run")
            if header.get("arrays", sorted(arrays)) != sorted(arrays):
                raise Refusal("it lacks some of the learner's arrays")
            times = header["seconds"], header["cpu_seconds"]
            return arrays, Elapsed(header["iteration"], *times, header["curve"], header.get("scalars", []))
    raise Refusal(f"{file} comes from a newer stew-tetris: upgrade")
