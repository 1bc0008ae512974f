"""What both commands show: one-line errors and tables."""

import codecs
import functools
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_args

from regression.errors import MissingExtra, Refusal, is_refusal

if TYPE_CHECKING:
    from cyclopts import App, ArgumentCollection

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(value: Any) -> str:
    """One line of text, in which nothing steers the terminal."""
    return CONTROL_CHARACTERS.sub(lambda match: " " if match[0].isspace() else repr(match[0])[1:-1], str(value))


@functools.cache
def release() -> str:
    """The version of stew-tetris."""
    from importlib import metadata

    return metadata.version("stew-tetris")


def run_command(
    app: "App", tokens: Iterable[str] | None = None, prepare: Callable[[list[str]], None] = lambda tokens: None
) -> int:
    """Run a command line and give its exit status: 1 for bad input, 2 for bad usage, 130 for Ctrl-C.

    Our own refusals and those of the operating system become one line. Any other error keeps its traceback, as does
    one with a note, which says in which of the user's functions it arose. `prepare` may add subcommands.
    """
    from cyclopts import CycloptsError

    _prepare_output()
    gc.set_threshold(20_000)  # or Python searches the libraries for garbage again and again as they load
    app.suppress_keyboard_interrupt = False
    app.config = refuse_fractions
    tokens = sys.argv[1:] if tokens is None else list(tokens)
    try:
        prepare(tokens)
        status = app(tokens, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
        return status if type(status) is int else 0
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        _give_up_output()
        return 141
    except CycloptsError as error:
        message, status = f"error: {error}", 2
    except MemoryError as error:
        message, status = f"error: not enough memory. {error}", 1
    except Exception as error:
        if hasattr(error, "__notes__") or not (isinstance(error, OSError) or is_refusal(error)):
            raise
        message, status = "error: " + re.sub(r"^\[Errno \w+\] ", "", str(error)), 1
    try:
        sys.stdout.flush()
    except OSError:
        _give_up_output()
    print(printable(message).strip(), file=sys.stderr)
    return status


def refuse_fractions(app: "App", commands: tuple[str, ...], arguments: "ArgumentCollection") -> None:
    """A `config` hook for cyclopts, which would round a fraction that is given for a whole number."""
    for argument in arguments:
        if _takes_whole_numbers(argument.hint):
            for token in argument.tokens:
                with suppress(InvalidOperation):  # cyclopts refuses what is no number at all
                    number = Decimal(token.value)
                    if number.is_finite() and number != number.to_integral_value():
                        raise Refusal(f"{argument.name} must be a whole number, not {token.value}")


def _takes_whole_numbers(hint: Any) -> bool:
    """Whether it is `int`, or a union or collection with one."""
    return hint is int or any(map(_takes_whole_numbers, get_args(hint)))


def _prepare_output() -> None:
    """Make standard output take any character in any locale, and fail rather than drop what a full disk refuses."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if isinstance(sys.stdout.buffer, io.FileIO):  # as with PYTHONUNBUFFERED, where a short write goes unnoticed
        sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)  # noqa: SIM115
    codecs.register_error("stew-spelled-out", _spell_out)
    sys.stdout.reconfigure(errors="stew-spelled-out")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("±", "+/-").replace("≥", ">=")
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _give_up_output() -> None:
    """Or Python's last flush would fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_table(title: str, header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    """Print a table on standard output. Floats get six digits, and no cell is cut short or read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    def shown(cell: Any) -> str:
        """As standard output will spell it, so that the columns line up in any locale."""
        text, encoding = f"{cell:.6g}" if isinstance(cell, float) else printable(cell), sys.stdout.encoding or "utf-8"
        return text.encode(encoding, sys.stdout.errors or "strict").decode(encoding)

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(shown(str(name)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(shown, row))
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
