import sys

import pytest
from cyclopts import App

from regression import terminal
from regression.errors import Refusal


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (Refusal("two\nlines \x1b[2J"), 1, r"error: two lines \x1b[2J"),
        (OSError(28, "no space"), 1, "error: no space"),
        (MemoryError(), 1, "error: not enough memory."),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failure_is_one_line(capsys, error, status, line):
    def fail():
        raise error

    assert terminal.run_command(App(default_command=fail), []) == status
    assert capsys.readouterr() == ("", line + "\n")


def test_usage_errors_and_success(capsys):
    def count(n: int): ...

    assert terminal.run_command(App(default_command=count), ["3"]) == 0
    assert terminal.run_command(App(default_command=count), ["three"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "three" in line


def test_a_piped_table_is_whole_and_literal(capsys):
    terminal.print_table("[b]title", ["[/x]", *range(30)], [[":smile:", *[123456.0] * 30]])
    out = capsys.readouterr().out
    assert all(text in out for text in ("[b]title", "[/x]", ":smile:")) and out.count("123456") == 30


@pytest.mark.parametrize("tty", [False, True])
def test_progress_goes_to_standard_error(capsys, monkeypatch, tty):
    monkeypatch.setattr(terminal, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: tty)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress("[/games]", 5) as advance:
        advance(2, note="[/note]")
    out, err = capsys.readouterr()
    assert not out and all(text in err for text in ("[/games]", "2/5", "[/note]"))


def test_a_missing_extra_says_what_to_install():
    assert terminal.require("sys", "dask") is sys
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        terminal.require("no_such_module", "dask")
