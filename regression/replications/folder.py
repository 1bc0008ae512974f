"""A folder of results, and the record in it of how they were made and which files are ours."""

import hashlib
import json
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from regression.errors import Refusal
from regression.replications.migration import files_of_version_1
from regression.storage import blaming, converted, read_json, to_json, write_json

Settings = dict[str, Any]

RECORD = "settings.json"
RECORD_FORMAT, RECORD_VERSION = "stew-settings", 2
RESULT_SUFFIXES = {".json", ".csv", ".png", ".md", ".npz", ".npy", ".zip"}
START_AGAIN = "choose another folder, or start again with --fresh (fresh=True in Python)"


@dataclass(frozen=True)
class Method:
    """Which code makes the results."""

    revision: int = 1  # of our code. It rises whenever the same settings would give other results
    fingerprint: str | None = None  # of a user's code, as this version of Python compiled it


@dataclass
class Record:
    settings: Settings
    versions: dict[str, str]
    method: Method = Method()
    files: list[str] = field(default_factory=list)
    stamp: str | None = None  # repeated in each replication and snapshot; None in a folder from version 1


class ResultsFolder:
    """A folder for the results of one method under one set of settings.

    Making one only checks that the folder may be used. Within `with folder.held():` it can be written to, and any
    other process is refused. Only files that its record lists are ever replaced, removed or resumed.

    Args:
        settings: Everything but the code that the results depend on.
        fresh: Remove the results that it holds, whatever made them.
        upgrade: Turns settings that an earlier release stored into today's form.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Mapping[str, Any],
        method: Method = Method(),
        *,
        fresh: bool = False,
        upgrade: Callable[[Settings], Settings] = dict,
    ) -> None:
        self.path, self._fresh, self._upgrade = Path(path), fresh, upgrade
        plain = json.loads(to_json(dict(settings)))
        stamp = hashlib.sha256(json.dumps([plain, asdict(method)], sort_keys=True).encode()).hexdigest()[:16]
        self._wanted = Record(plain, _versions(), method, [], stamp)
        self._inspect()

    @contextmanager
    def held(self) -> Iterator[Self]:
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path.resolve() / ".lock", timeout=0, is_singleton=True).acquire()
        except Timeout:
            raise OSError(f"another command is writing to {self.path}: wait for it, or choose another folder") from None
        with lock:
            self._inspect()  # again, since another command may have written to it meanwhile
            if self.record is self._wanted:
                self._delete(self._ours)
                self._fresh = False
                self._save(set())
            yield self

    @property
    def same_method(self) -> bool:
        """Whether the stored results are known to come from the code that would run now."""
        return self.record.method == self._wanted.method

    def holds(self, name: str) -> bool:
        """Whether there is such a file among the results that will be kept."""
        return self.record is not self._wanted and name in self._ours and (self.path / name).exists()

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse if writing one of these files would replace someone else's."""
        for name in names:
            file = self.path / name
            if name not in self._ours and os.path.lexists(file):
                raise Refusal(f"{file} is in the way, and this run did not write it: move it, or choose another folder")
            if file.parent.is_file():
                raise Refusal(f"{file.parent} is a file where a folder is needed: move it, or choose another folder")

    def claim(self, names: Iterable[str]) -> None:
        """List these files in the record, before they are written."""
        if new := set(names) - self._ours:
            self._inspect()  # the folder may be held twice over
            self.check_free(sorted(new))
            self._save(self._ours | new)

    def file(self, name: str) -> Path:
        """Where to write a file of this name."""
        self.claim([name])
        return self.path / name

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that are ours."""
        if ours := self._ours.intersection(names):
            self._delete(ours)
            self._save(self._ours - ours)

    def _inspect(self) -> None:
        """Read the record. Refuses if writing here could lose results, or mix two kinds of them."""
        stored = self._read_record()
        self._ours = set(stored.files) if stored else set()
        if stored is None or self._fresh:
            self.record = self._wanted
            return
        objection = self._objection(stored)
        if objection and (self._any_result() or any((self.path / name).exists() for name in self._ours)):
            raise Refusal(f"{self.path} was made {objection}: {START_AGAIN}")
        self.record = self._wanted if objection else stored

    def _objection(self, stored: Record) -> str | None:
        with blaming(self.path / RECORD):
            settings = json.loads(to_json(self._upgrade(stored.settings)))
        if differences := list(_differences(settings, self._wanted.settings)):
            return f"with other settings ({'; '.join(differences)})"
        # Fingerprints from two versions of Python always differ, and so tell of no edit.
        comparable = stored.stamp is not None and _python(stored) == _python(self._wanted)
        if comparable and stored.method.fingerprint != self._wanted.method.fingerprint:
            return "by code that has been edited since"
        return None

    def _read_record(self) -> Record | None:
        file = self.path / RECORD
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file, not a folder for results")
        if not file.exists():
            if other := self._any_result():
                raise Refusal(f"{self.path} holds other files, such as {other}: choose a new or empty folder")
            return None
        stored = read_json(file, RECORD_FORMAT, RECORD_VERSION)
        with blaming(file):
            record = converted(stored, Record)
            if stored["format_version"] > 1 and not {"method", "files", "stamp"} <= stored.keys():
                raise Refusal("it lacks its method, files or stamp")
            if outside := [name for name in record.files if Path(name).is_absolute() or ".." in Path(name).parts]:
                raise Refusal(f"it lists {outside[0]}, which is outside the folder")
        if stored["format_version"] == 1:
            record.files = files_of_version_1(self.path, record.settings)
        return record

    def _any_result(self) -> str | None:
        """The name of something here that looks like a result, whoever wrote it."""
        for entry in sorted(self.path.glob("*")):
            if (entry.suffix in RESULT_SUFFIXES and entry.name != RECORD) or entry.name == "replications":
                return entry.name
        return None

    def _delete(self, names: set[str]) -> None:
        for name in names:
            file = self.path / name
            if file.exists():
                file.unlink()
                for folder in Path(name).parents[:-1]:
                    if not any((self.path / folder).iterdir()):
                        (self.path / folder).rmdir()

    def _save(self, files: set[str]) -> None:
        self._ours = files
        self.record = replace(self.record, files=sorted(files))
        write_json(self.path / RECORD, RECORD_FORMAT, asdict(self.record), RECORD_VERSION)


def _differences(stored: Settings, wanted: Settings, prefix: str = "") -> Iterator[str]:
    for name in wanted | stored:
        old, new = stored.get(name), wanted.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{prefix}{name}.")
        elif old != new and to_json(old) != to_json(new):  # as text, NaN equals NaN
            yield f"{prefix}{name} was {to_json(old):.60}, now {to_json(new):.60}"


def _python(record: Record) -> str:
    """Such as 3.11."""
    return record.versions.get("python", "").rpartition(".")[0]


def _versions() -> dict[str, str]:
    from importlib import metadata

    names = ("stew-tetris", "numpy", "scipy", "scikit-learn", "gymnasium", "cmaes", "torch", "stable-baselines3")
    installed = {name: found.version for name in names for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
