"""What a learner logs, as one table and as TensorBoard's event files."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agents.learner import SCALAR_KEYS
from regression.terminal import require

Row = dict[str, float]  # one iteration's number, calls and seconds, its scalars, and its score if it has one

FLUSH_SECONDS = 5.0


def scalar_table(replications: Sequence[Sequence[Row]]) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows. A scalar that an iteration did not log is blank."""
    rows = [{"replication": index, **row} for index, own in enumerate(replications) for row in own]
    header = list(dict.fromkeys([*SCALAR_KEYS, *(name for row in rows for name in row)]))
    return header, [[row.get(name, "") for name in header] for row in rows]


def events_name(index: int) -> str:
    return f"tensorboard/{index:04d}/events.out.tfevents.stew"


class EventFile:
    """A writer names its file by the time and the host. So it works on a draft, which is copied to ours as it grows."""

    def __init__(self, path: Path, drafts: Path) -> None:
        self._writer = require("tensorboardX", "tensorboard").SummaryWriter(str(drafts))
        self._path, (self._draft,) = path, drafts.iterdir()
        self._copied, self._flushed = 0, time.monotonic()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def add(self, row: Row) -> None:
        """TensorBoard's steps are our calls."""
        for name, value in row.items():
            if name != "calls":
                self._writer.add_scalar(name, value, int(row["calls"]))
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._writer.flush()
            self._copy()

    def close(self) -> None:
        self._writer.close()
        self._copy()

    def _copy(self) -> None:
        with self._draft.open("rb") as draft, self._path.open("ab") as file:
            draft.seek(self._copied)
            self._copied += file.write(draft.read())
        self._flushed = time.monotonic()


@contextmanager
def event_file(path: Path, earlier: Sequence[Row]) -> Iterator[EventFile]:
    """Write the file anew, beginning with the `earlier` rows."""
    with tempfile.TemporaryDirectory() as drafts:
        events = EventFile(path, Path(drafts))
        try:
            for row in earlier:
                events.add(row)
            yield events
        finally:
            events.close()
