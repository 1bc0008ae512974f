"""`stew-tetris play`."""

import os
import re
import secrets
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated

import numpy as np
from cyclopts import Group, Parameter
from rich.console import Console, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from agents.commands.options import NO_RULE_OPTIONS, GivenKeyRules, GivenRules, chosen_rules
from regression.errors import Refusal
from tetris_gym.keys import DEFAULT_RULES, Key, KeyRules, KeysEnv, KeyState
from tetris_gym.keys.rotation import shape_of
from tetris_gym.rendering import PIECE_COLOURS

FOR_PEOPLE = KeyRules(gravity=40, lock_delay=30)
NO_KEY_OPTIONS = GivenKeyRules()
_RULES_GROUP = Group("Rules", help=f"By default {DEFAULT_RULES}, {FOR_PEOPLE}.")

# An arrow key arrives as ESC [ or ESC O, perhaps some numbers for Shift and the like, and a capital letter.
_TYPED = re.compile(rb"\x1b[\[O][0-9;]*(?P<arrow>[^0-9;])|(?P<unfinished>\x1b(?:[\[O][0-9;]{0,8})?\Z)|.", re.DOTALL)
_ARROWS = {b"A": Key.CLOCKWISE, b"B": Key.DOWN, b"C": Key.RIGHT, b"D": Key.LEFT}
_LETTERS = {b"x": Key.CLOCKWISE, b"z": Key.ANTICLOCKWISE, b" ": Key.DROP, b"c": Key.HOLD}
_HELP = "arrows  move\nup x z  turn\nspace   drop\nc       hold\np       pause\nq       quit"
_PANELS_WIDTH = 28  # beside the board, with its frame


def play(
    *,
    seed: int | None = None,
    fps: float = 60.0,
    rules: Annotated[GivenRules, Parameter(name="*", group=_RULES_GROUP)] = NO_RULE_OPTIONS,
    key_rules: Annotated[GivenKeyRules, Parameter(name="*", group=_RULES_GROUP)] = NO_KEY_OPTIONS,
) -> None:
    """Play in the terminal, with the arrow keys.

    Args:
        seed: Picks the pieces: those of StewTetrisKeys-v0 with this seed. By default a random one.
        fps: Steps a second. Gravity and the lock delay count steps.
    """
    if not 1 <= fps <= 1000:
        raise Refusal(f"fps must be from 1 to 1,000, not {fps}")
    env = KeysEnv(**vars(chosen_rules(rules, DEFAULT_RULES)), **vars(chosen_rules(key_rules, FOR_PEOPLE)))
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    env.reset(seed=seed)
    console = _console_for(env)

    game = _Game(env, fps)
    while not game.quit:
        with (
            _signals_held() as signals,
            _keys_as_typed(),
            Live(console=console, screen=True, auto_refresh=False) as live,
        ):
            game.run(live, signals)

    state = env.clone_state()
    print(
        f"{'Game over' if game.lost else 'Stopped'} after {state.placed:,} pieces, {state.lines:,} lines and"
        f" {state.score:,.12g} points (seed {seed}; {env.rules}, {env.key_rules})"
    )


def _console_for(env: KeysEnv) -> Console:
    console = Console()
    if os.name != "posix":
        raise Refusal("play needs a POSIX terminal; gymnasium.utils.play works everywhere")
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()) or console.is_dumb_terminal:
        raise Refusal("play needs a terminal, for both its input and its output")
    columns, rows = 2 * env.rules.width + _PANELS_WIDTH, max(env.rules.height + 3, 20)
    if console.width < columns or console.height < rows:
        raise Refusal(f"this game needs a terminal of {columns}x{rows}, not {console.width}x{console.height}")
    return console


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Lists the signals that would end or suspend the program, and lets them act once the block has been left."""
    arrived: list[int] = []
    held = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)
    handlers = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in held}
    try:
        yield arrived
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for arrival in arrived:
            signal.raise_signal(arrival)


@contextmanager
def _keys_as_typed() -> Iterator[None]:
    """No echo, and no waiting for a whole line. Keys that are still unread at the end never reach the shell."""
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


class _Game:
    """Each step presses the oldest key that is waiting, if there is one."""

    def __init__(self, env: KeysEnv, fps: float) -> None:
        self.env, self.period = env, 1 / fps
        self.waiting: deque[Key] = deque()
        self.unfinished = b""
        self.paused = self.lost = self.quit = False

    def run(self, live: Live, signals: list[int]) -> None:
        """Until the player quits, or a signal arrives."""
        shown, due = None, time.monotonic()
        while not (self.quit or signals):
            state = self.env.clone_state()
            notice = "GAME OVER" if self.lost else "PAUSED" if self.paused else ""
            view = state.game, state.falling, notice, live.console.size
            if view != shown:
                live.update(_screen(state, notice), refresh=True)
                shown = view
            due = max(due + self.period, time.monotonic())  # after a delay, the game does not rush to catch up
            time.sleep(max(due - time.monotonic(), 0))
            self._read()
            if not (self.paused or self.lost or self.quit):
                self.lost = self.env.step(self.waiting.popleft() if self.waiting else Key.NONE)[2]

    def _read(self) -> None:
        if not select.select([sys.stdin], [], [], 0)[0]:
            return
        typed = os.read(sys.stdin.fileno(), 1024)
        self.quit = not typed  # the terminal has closed
        typed, self.unfinished = self.unfinished + typed, b""
        for match in _TYPED.finditer(typed):
            letter = match[0].lower()
            key = _ARROWS.get(match["arrow"]) or _LETTERS.get(letter)
            self.unfinished = match["unfinished"] or b""
            self.quit |= letter == b"q"
            self.paused ^= letter == b"p"
            if key and not (self.paused or self.lost):
                self.waiting.append(key)


def _screen(state: KeyState, notice: str) -> RenderableType:
    left = Text()
    if state.rules.hold:
        left += Text("HOLD\n") + _pieces([state.held])
    left += f"LINES {state.lines:,}\nSCORE {state.score:,.12g}\n\n"
    left.append(f"{notice}\n\n", "bold").append(_HELP, "dim")
    columns = Table.grid(padding=(0, 1))
    columns.add_column(width=16)
    columns.add_row(left, Panel(_well(state), padding=0), Text("NEXT\n") + _pieces(state.queue) if state.queue else "")
    return columns


def _well(state: KeyState) -> Text:
    """The board and the row above it, with the falling piece and an outline of where it would land."""
    board, cells = state.board, np.array(state.falling)
    landing = cells.copy()
    while all(row + 1 < len(board) and (row + 1 < 0 or not board[row + 1, column]) for row, column in landing):
        landing[:, 0] += 1
    drawn = dict.fromkeys(map(tuple, np.argwhere(board).tolist()), ("[]", "reverse"))
    drawn |= dict.fromkeys(map(tuple, landing.tolist()), ("::", PIECE_COLOURS[state.piece]))
    drawn |= dict.fromkeys(state.falling, _block(state.piece))
    rows = []
    for row in range(-1, len(board)):
        empty = ("  " if row < 0 else " .", "dim")
        rows.append(Text.assemble(*(drawn.get((row, column), empty) for column in range(state.rules.width))))
    return Text("\n").join(rows)


def _pieces(pieces: Sequence[int]) -> Text:
    """Three lines for each, which are blank for an empty hold."""
    text = Text()
    for piece in pieces:
        rows = shape_of(piece, 0).cells.tolist() if piece >= 0 else []
        for row in rows + [[]] * (3 - len(rows)):
            text += Text.assemble(*(_block(piece) if cell else "  " for cell in row), "\n")
    return text


def _block(piece: int) -> tuple[str, str]:
    return "[]", f"reverse {PIECE_COLOURS[piece]}"
