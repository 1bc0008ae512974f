import os
import subprocess
import sys
import time

import pytest
from cyclopts import App

from regression import progress, terminal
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
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: tty)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("[/games]", 5) as advance:
        advance(2, note="[/note]")
        time.sleep(0.2)
    out, err = capsys.readouterr()
    assert not out and all(text in err for text in ("[/games]", "2/5", "[/note]"))


def test_a_missing_extra_says_what_to_install():
    assert terminal.require("sys", "dask") is sys
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        terminal.require("no_such_module", "dask")


def test_an_error_that_is_no_refusal_keeps_its_traceback():
    with pytest.raises(ValueError, match="invalid literal"):
        terminal.run_command(App(default_command=lambda: int("bug")), [])


@pytest.mark.parametrize(("token", "status"), [("2", 0), ("2.0", 0), ("2.7", 1), ("0.5e0", 1)])
def test_a_fraction_is_never_rounded(token, status):
    def command(*, count: int | None = None, rows: tuple[int, ...] = (), rate: float = 1): ...

    for option in ("--count", "--rows"):
        assert terminal.run_command(App(default_command=command), [option, token, "--rate", token]) == status


def run_printing(text, environment, prepare="", **options):
    code = f"""
import sys, cyclopts, regression.terminal
{prepare}
sys.exit(regression.terminal.run_command(cyclopts.App(default_command=lambda: print({text}, end="")), []))
"""
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, stderr=subprocess.PIPE, **options)


def test_results_are_printed_in_any_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_printing(ascii("≥ 5 ± 1 γ"), ascii_only, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, rb">= 5 +/- 1 \u03b3")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_is_a_failure(tmp_path, unbuffered):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    with (tmp_path / "out").open("w") as file:
        done = run_printing("'row\\n' * 1000", {"PYTHONUNBUFFERED": unbuffered}, limit, stdout=file)
    assert (done.returncode, done.stderr) == (1, b"error: File too large\n")


def test_a_wait_with_no_advance_is_reported_with_its_advice(capsys, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    with progress.progress("Work", 4, "Try less") as advance:
        time.sleep(0.2)
        advance()
        time.sleep(0.2)
    err = capsys.readouterr().err
    assert "Work: 0/4" in err and " left" in err and err.count("Try less") == 1
