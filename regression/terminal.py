"""What both commands show: one-line errors, progress and tables."""

import importlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from regression.errors import MissingExtra

if TYPE_CHECKING:
    from cyclopts import App

LOG_EVERY_SECONDS = 5.0
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Advance(Protocol):
    def __call__(self, n: float = 1, note: str = "") -> None: ...


def printable(value: Any) -> str:
    """One line of text, in which nothing steers the terminal."""
    return CONTROL_CHARACTERS.sub(lambda match: " " if match[0].isspace() else repr(match[0])[1:-1], str(value))


def run_command(app: "App", tokens: Iterable[str] | None = None) -> int:
    """Run a command line and give its exit status: 1 for bad input, 2 for bad usage, 130 for Ctrl-C."""
    from cyclopts import CycloptsError

    app.suppress_keyboard_interrupt = False
    try:
        status = app(tokens, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
        return status if type(status) is int else 0
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except CycloptsError as error:
        message, status = f"error: {error}", 2
    except MemoryError as error:
        message, status = f"error: not enough memory. {error}", 1
    except Exception as error:
        if not isinstance(error, OSError) and not getattr(error, "is_refusal", False):
            raise
        message, status = "error: " + re.sub(r"^\[Errno \w+\] ", "", str(error)), 1
    print(printable(message).strip(), file=sys.stderr)
    return status


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Advance]:
    """Show progress on standard error: a bar on a terminal, or else a line every few seconds."""
    description = printable(description)
    if not sys.stderr.isatty():
        done, logged = 0.0, time.monotonic()

        def log(n: float = 1, note: str = "") -> None:
            nonlocal done, logged
            done += n
            if time.monotonic() - logged >= LOG_EVERY_SECONDS:
                logged = time.monotonic()
                count = f"{done:.0f}" if total is None else f"{done:.0f}/{total:.0f}"
                print(f"{description}: {count} {printable(note)}".rstrip(), file=sys.stderr, flush=True)

        yield log
        return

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
        refresh_per_second=4,
    ) as display:
        bar = display.add_task(description, total=total, note="")

        def advance(n: float = 1, note: str = "") -> None:
            display.update(bar, advance=n, note=printable(note))

        yield advance


def print_table(title: str, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    """Print a table on standard output. Floats get six digits, and no cell is cut short or read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(printable(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:.6g}" if isinstance(cell, float) else printable(cell) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)
    if title:
        console.print(printable(title), style="bold")
    console.print(table)
    console.print()


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'this needs {error.name or module}: run pip install ".[{extra}]" in a clone of stew-tetris'
        ) from error
