"""Runs `stew-tetris` in this process, or as a user would."""

import json
import subprocess
import sys

from agents.cli import main

# A shell's background job passes on a deaf ear to Ctrl-C and Ctrl-\.
CODE = """
import signal, sys, agents.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
sys.exit(agents.cli.main())
"""
PROGRAM = [sys.executable, "-c", CODE]


def output(capsys, *tokens):
    assert main(map(str, tokens)) == 0
    return capsys.readouterr().out


def summary(capsys, *tokens):
    return json.loads(output(capsys, *tokens, "--json"), parse_constant=lambda name: 1 / 0)


def error(capsys, *tokens):
    """The one line with which the command refuses."""
    assert main(map(str, tokens)) in (1, 2)
    captured = capsys.readouterr()
    assert captured.out == "" and captured.err.count("\n") == 1
    return captured.err


def start(*tokens):
    pipe = subprocess.PIPE
    return subprocess.Popen([*PROGRAM, *map(str, tokens)], stdout=pipe, stderr=pipe, text=True, start_new_session=True)
