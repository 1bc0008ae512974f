"""Progress on standard error: a bar on a terminal, or else a line now and then, also while nothing advances."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol

from regression.terminal import printable

FIRST_LINE_SECONDS, LONGEST_SILENCE_SECONDS = 5.0, 60.0
PATIENCE_SECONDS = 10.0  # with nothing finished, after which the advice is given


class Advance(Protocol):
    def __call__(self, n: float = 1, note: str = "") -> None: ...


def duration(seconds: float) -> str:
    """Roughly, as in "40 s" or "3 h"."""
    for unit, size in (("years", 365 * 86_400), ("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def progress(description: str, total: float | None, advice: str = "", *, done: float = 0) -> Iterator[Advance]:
    """Gives a function to call with each share of `total` that is finished, and with a note to show.

    Args:
        advice: What to do about a long wait. It is said once, if nothing has advanced for some time.
        done: What was finished earlier.
    """
    import multiprocessing

    # A worker shares the terminal with its parent's bar, and must not draw another.
    draws_bar = sys.stderr.isatty() and multiprocessing.parent_process() is None
    tally = _Tally(printable(description), total, advice, done)
    over = threading.Event()
    with _bar(tally) if draws_bar else nullcontext(tally.advance) as advance:
        watcher = threading.Thread(target=tally.report_until, args=(over, not draws_bar), daemon=True)
        watcher.start()
        try:
            yield advance
        finally:
            over.set()
            watcher.join()


def optional_progress(
    wanted: bool | Advance, description: str, total: float | None, advice: str = ""
) -> AbstractContextManager[Advance | None]:
    """`progress` if `wanted` is True, None if it is False, and otherwise the caller's own function."""
    return progress(description, total, advice) if wanted is True else nullcontext(wanted or None)


class _Tally:
    def __init__(self, description: str, total: float | None, advice: str, done: float) -> None:
        self.description, self.total, self.advice = description, total, advice
        self.done = self.done_before = done
        self.note = ""
        self.began = self.advanced = time.monotonic()

    def advance(self, n: float = 1, note: str = "") -> None:
        self.done += n
        self.note = printable(note)
        if n:
            self.advanced = time.monotonic()

    def line(self) -> str:
        elapsed = time.monotonic() - self.began
        count = f"{self.done:.0f}" if self.total is None else f"{self.done:.0f}/{self.total:.0f}"
        parts = [f"{self.description}: {count} after {duration(elapsed)}"]
        if self.total is not None and self.done > self.done_before and "left" not in self.note:
            left = elapsed * (self.total - self.done) / (self.done - self.done_before)
            parts.append(f"about {duration(left)} left")
        return "; ".join(filter(None, [*parts, self.note]))

    def report_until(self, over: threading.Event, with_lines: bool) -> None:
        pause = FIRST_LINE_SECONDS
        while not over.wait(pause):
            if with_lines:
                _say(self.line())
            if self.advice and time.monotonic() - self.advanced >= PATIENCE_SECONDS:
                _say(self.advice)
                self.advice = ""
            pause = min(1.25 * pause, LONGEST_SILENCE_SECONDS)


def _say(line: str) -> None:
    over_any_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    sys.stderr.write(f"{over_any_bar}{line}\n")
    sys.stderr.flush()


@contextmanager
def _bar(tally: _Tally) -> Iterator[Advance]:
    import rich.console
    import rich.progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        refresh_per_second=4,
    ) as display:
        bar = display.add_task(tally.description, total=tally.total, completed=int(tally.done), note="")

        def advance(n: float = 1, note: str = "") -> None:
            tally.advance(n, note)
            display.update(bar, advance=n, note=tally.note)

        yield advance
