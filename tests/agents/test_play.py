"""`stew-tetris play`, in a pseudo-terminal."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

import commands
import pytest

from agents import load_policy
from tetris_gym.keys import Bridge, Key, KeysEnv

termios = pytest.importorskip("termios")

TYPED = {Key.LEFT: b"\x1b[D", Key.RIGHT: b"\x1bOC", Key.CLOCKWISE: b"\x1b[1;2A", Key.ANTICLOCKWISE: b"Z"}
TYPED |= {Key.DOWN: b"\x1b[B", Key.DROP: b" ", Key.HOLD: b"c"}
GAME_SCREEN, OWN_SCREEN, NO_CURSOR, CURSOR = b"\x1b[?1049h", b"\x1b[?1049l", b"\x1b[?25l", b"\x1b[?25h"


class Terminal:
    def __init__(self, *options, size=(24, 80), program=commands.PROGRAM):
        self.ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, size)
        self.settings, self.shown = termios.tcgetattr(self.theirs), b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        variables = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        command = [*program, "play", *map(str, options)]
        self.process = subprocess.Popen(command, env=variables | {"TERM": "xterm"}, process_group=0, **streams)

    def type(self, keys):
        os.write(self.ours, keys)

    def wait_for(self, text, times=1):
        deadline = time.monotonic() + 60
        while self.shown.count(text) < times:
            assert select.select([self.ours], [], [], max(deadline - time.monotonic(), 0))[0], self.shown[-2000:]
            self.shown += os.read(self.ours, 1 << 16)

    def is_as_it_was(self):
        self.wait_for(OWN_SCREEN, self.shown.count(GAME_SCREEN))
        self.wait_for(CURSOR, self.shown.count(NO_CURSOR))
        return termios.tcgetattr(self.theirs) == self.settings

    def status(self):
        self.wait_for(OWN_SCREEN, self.shown.count(GAME_SCREEN))
        return self.process.wait(60)


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)  # for a core dump
    started = []

    def terminal(*options, **settings):
        started.append(Terminal(*options, **settings))
        return started[-1]

    yield terminal
    for each in started:
        each.process.kill()
        each.process.wait()
        os.close(each.ours), os.close(each.theirs)


def test_typed_keys_play_the_game_of_the_environment(start):
    env = KeysEnv(gravity=0)
    bridge, (obs, _), keys, lost = Bridge(load_policy("bcts"), env.rules, env.key_rules), env.reset(seed=5), [], False
    while not lost:
        keys.append(Key.DOWN if not keys else bridge(obs) if len(keys) < 60 else Key.DROP)
        obs, _, lost, _, info = env.step(keys[-1])
    assert set(keys) == set(TYPED) and info["lines"] > 2

    terminal = start("--seed", 5, "--gravity", 0, "--fps", 200)
    terminal.wait_for(b"NEXT")
    assert not termios.tcgetattr(terminal.theirs)[3] & (termios.ECHO | termios.ICANON)
    terminal.type(b"p  \x1b[D")  # no key counts during a pause
    terminal.wait_for(b"PAUSED")
    typed = b"p\xff\x1b[15~" + b"".join(TYPED[key] for key in keys)
    terminal.type(typed[:9])  # a slow line may split an arrow key
    time.sleep(0.05)
    terminal.type(typed[9:])
    terminal.wait_for(b"GAME OVER")
    terminal.type(b"q")
    terminal.wait_for(
        f"Game over after {info['placed']} pieces, {info['lines']} lines and {info['score']:,.0f}".encode()
    )
    assert terminal.status() == 0 and terminal.is_as_it_was()


def test_pieces_fall_in_real_time_and_a_suspended_game_goes_on(start):
    terminal = start("--gravity", 1, "--lock-delay", 0, "--height", 8)
    terminal.wait_for(b"NEXT")
    terminal.process.send_signal(signal.SIGTSTP)
    terminal.wait_for(OWN_SCREEN)
    assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1]) and terminal.is_as_it_was()
    terminal.process.send_signal(signal.SIGCONT)
    terminal.wait_for(GAME_SCREEN, 2)
    terminal.wait_for(b"GAME OVER")
    terminal.type(b"q")
    assert terminal.status() == 0 and terminal.is_as_it_was()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_leaves_the_terminal_as_it_was(start, name):
    terminal, number = start(), getattr(signal, name)
    terminal.wait_for(b"NEXT")
    terminal.process.send_signal(number)
    assert terminal.status() == (130 if name == "SIGINT" else -number) and terminal.is_as_it_was()


def test_a_bug_leaves_the_terminal_as_it_was(start):
    *python, code = commands.PROGRAM
    terminal = start(program=[*python, "import tetris_gym.keys as k; k.KeysEnv.step = lambda *_: 1 / 0" + code])
    terminal.wait_for(b"ZeroDivisionError")
    assert terminal.status() == 1 and GAME_SCREEN in terminal.shown and terminal.is_as_it_was()


def test_refusals(start, capsys):
    assert "needs a terminal" in commands.error(capsys, "play")
    assert "fps" in commands.error(capsys, "play", "--fps", 0)
    assert "garbage" in commands.error(capsys, "play", "--garbage", 20)
    terminal = start(size=(20, 80))
    terminal.wait_for(b"needs a terminal of 48x23, not 80x20")
    assert terminal.status() == 1 and GAME_SCREEN not in terminal.shown
