"""Draws a position as text, as a picture, or in a window.

A board's cells are 0 for empty and 1 for filled. A caller that knows which piece a cell came from may put 2 plus
the piece's index there, and the picture then shows the piece's colour.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import missing_extra
from tetris_gym.rules import PIECES, Rules
from tetris_gym.states import GameState

Pixels = NDArray[np.uint8]
Cells = Sequence[tuple[int, int]]  # (row, column)

PIECE_COLOURS = ("#3cc8e6", "#f5cd3c", "#b46eeb", "#64d26e", "#f05f64", "#5a82f0", "#f59b41")
_BACKGROUND, _WELL, _GRID, _LABEL, _SCORE = "#141826", "#0b0d16", "#1b2033", "#8890aa", "#f0f2fa"
_LOW, _HIGH = np.array([74, 144, 226]), np.array([240, 95, 130])  # the stack turns from blue to red as it rises
_SPAWN_CELLS = [np.argwhere(Rules().placements(piece)[0].shape).tolist() for piece in PIECES]

# In pixels.
_LARGE, _SMALL = 28, 14  # a cell
_MARGIN, _PANEL, _QUEUE_PANEL = 16, 144, 72
_LINES_TOP, _SCORE_TOP, _UNDER_LABEL, _QUEUE_STEP = 116, 176, 24, 40


class Scene(NamedTuple):
    """The arguments of `text` and `picture`."""

    board: Pixels
    piece: int
    lines: int
    queue: Sequence[int] = ()
    held: int | None = None  # None without a hold, and -1 for an empty one
    score: float | None = None  # None where points are lines
    falling: Cells = ()  # in the game by key presses. Above the board, rows are negative


def scene(state: GameState) -> Scene:
    held = state.held if state.rules.hold else None
    score = None if state.rules.scoring == "lines" else state.score
    return Scene(state.board, state.piece, state.lines, state.queue, held, score)


def render(mode: str, *scene: Any) -> Any:
    return text(*scene) if mode == "ansi" else picture(*scene)


def text(
    board: Pixels,
    piece: int,
    lines: int,
    queue: Sequence[int] = (),
    held: int | None = None,
    score: float | None = None,
    falling: Cells = (),
) -> str:
    """The pieces and the score over the board, `#` for filled and `.` for empty.

    A falling piece is `@`, and brings a line for the row above the board.
    """
    head = f"piece {PIECES[piece]}"
    if len(queue):
        head += f"  next {''.join(PIECES[coming] for coming in queue)}"
    if held is not None:
        head += f"  hold {'-' if held < 0 else PIECES[held]}"
    head += f"  lines {lines}"
    if score is not None:
        head += f"  score {score:.12g}"
    characters = np.full((board.shape[0], board.shape[1] + 1), ord("\n"), np.uint8)
    characters[:, :-1] = np.where(board, ord("#"), ord("."))
    if len(falling):
        characters = np.insert(characters, 0, [*b" " * board.shape[1], ord("\n")], axis=0)
        for row, column in falling:
            if row >= -1:
                characters[1 + row, column] = ord("@")
    return f"{head}\n{characters.tobytes().decode()}"


def picture(
    board: Pixels,
    piece: int,
    lines: int,
    queue: Sequence[int] = (),
    held: int | None = None,
    score: float | None = None,
    falling: Cells = (),
) -> Pixels:
    """An RGB frame of the board, with the pieces and the score beside it. Its size depends only on the rules."""
    height, width = board.shape
    cell = _cell(height)
    tiles = _tiles(height, cell)
    frame = _backdrop(height, width, piece, len(queue), held is not None, score is not None).copy()
    rows, columns = board.nonzero()
    kinds = board[rows, columns]
    well = frame[_MARGIN : _MARGIN + height * cell, _MARGIN : _MARGIN + width * cell]
    tile_numbers = np.where(kinds == 1, 1 + len(PIECES) + rows, kinds - 1)  # in the order of `_tiles`
    well.reshape(height, cell, width, cell, 3)[rows, :, columns] = tiles[tile_numbers]
    for row, column in falling:
        y, x = _MARGIN + row * cell, _MARGIN + column * cell
        if y + cell > 0:  # the margin shows part of what is above the board
            frame[max(y, 0) : y + cell, x : x + cell] = tiles[1 + piece, max(-y, 0) :]
    left = 2 * _MARGIN + width * cell
    _write_number(frame, f"{lines:,}", left, _LINES_TOP)
    if score is not None:
        _write_number(frame, f"{score:,.12g}", left, _SCORE_TOP)
    for turn, coming in enumerate(queue):
        _draw_piece(frame, coming, left + _PANEL, _MARGIN + _UNDER_LABEL + turn * _QUEUE_STEP, _SMALL)
    if held is not None and held >= 0:
        _draw_piece(frame, held, left, _hold_top(score is not None) + _UNDER_LABEL, _SMALL)
    return frame


def _cell(height: int) -> int:
    return _LARGE if height <= 20 else _SMALL


def _hold_top(has_score: bool) -> int:
    return _SCORE_TOP + has_score * (_SCORE_TOP - _LINES_TOP)


@functools.cache
def _tiles(height: int, cell: int) -> Pixels:
    """An empty cell, a block for each piece, and a block for each row of the stack."""
    from PIL import ImageColor

    stack = _HIGH + (_LOW - _HIGH) * np.linspace(0, 1, height)[:, None]
    colours = np.array([*map(ImageColor.getrgb, (_WELL, *PIECE_COLOURS)), *stack])
    y, x = np.mgrid[:cell, :cell]
    bevel = np.minimum(np.minimum(x, y), cell - 1 - np.maximum(x, y)) <= cell // 9
    light = np.where(bevel, np.where(x + y < cell - 1, 1.22, 0.72), 1.0)
    tiles = (colours[:, None, None] * light[..., None]).clip(0, 255).astype(np.uint8)
    tiles[0] = colours[0]
    tiles[:, [0, -1]] = tiles[:, :, [0, -1]] = ImageColor.getrgb(_GRID)
    return tiles


@functools.lru_cache(32)
def _backdrop(height: int, width: int, piece: int, preview: int, has_hold: bool, has_score: bool) -> Pixels:
    from PIL import ImageColor

    cell = _cell(height)
    tiles = _tiles(height, cell)
    left = 2 * _MARGIN + width * cell
    panel_bottom = _hold_top(has_score) + has_hold * (_UNDER_LABEL + _QUEUE_STEP)
    bottom = max(_MARGIN + height * cell, panel_bottom, _MARGIN + _UNDER_LABEL + preview * _QUEUE_STEP)
    frame = np.empty((bottom + _MARGIN, left + _PANEL + bool(preview) * _QUEUE_PANEL, 3), np.uint8)
    frame[:] = ImageColor.getrgb(_BACKGROUND)
    frame[_MARGIN : _MARGIN + height * cell, _MARGIN : left - _MARGIN] = np.tile(tiles[0], (height, width, 1))
    _draw_piece(frame, piece, left, _MARGIN + _UNDER_LABEL, cell)
    _write(frame, "PIECE", left, _MARGIN, 14, _LABEL)
    _write(frame, "LINES", left, _LINES_TOP, 14, _LABEL)
    if has_score:
        _write(frame, "SCORE", left, _SCORE_TOP, 14, _LABEL)
    if has_hold:
        _write(frame, "HOLD", left, _hold_top(has_score), 14, _LABEL)
    if preview:
        _write(frame, "NEXT", left + _PANEL, _MARGIN, 14, _LABEL)
    return frame


def _draw_piece(frame: Pixels, piece: int, left: int, top: int, cell: int) -> None:
    tile = _tiles(0, cell)[1 + piece]
    for row, column in _SPAWN_CELLS[piece]:
        y, x = top + row * cell, left + column * cell
        frame[y : y + cell, x : x + cell] = tile


def _write_number(frame: Pixels, number: str, left: int, label_top: int) -> None:
    _write(frame, number, left, label_top + 20, min(28, 220 // len(number)), _SCORE)


def _write(frame: Pixels, words: str, x: int, y: int, size: int, colour: str) -> None:
    line = np.concatenate([_glyph(character, size, colour) for character in words], axis=1)[:, : frame.shape[1] - x]
    frame[y : y + line.shape[0], x : x + line.shape[1]] = line


@functools.cache
def _glyph(character: str, size: int, colour: str) -> Pixels:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.load_default(size)
    image = Image.new("RGB", (int(font.getlength(character)) + 1, size * 5 // 4), _BACKGROUND)
    ImageDraw.Draw(image).text((0, 0), character, colour, font)
    return np.asarray(image)


class Window:
    """Shows frames on the screen at a steady pace. It needs the `render` extra."""

    def __init__(self, frames_per_second: int) -> None:
        self.frames_per_second = frames_per_second
        self._screen: Any = None
        import_pygame()

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self.frames_per_second,)

    def show(self, frame: Pixels) -> None:
        pygame = import_pygame()
        height, width, _ = frame.shape
        if self._screen is None or not pygame.display.get_init():
            pygame.display.init()
            pygame.display.set_caption("StewTetris")
            self._screen = pygame.display.set_mode((width, height))
            self._clock = pygame.time.Clock()
        self._screen.blit(pygame.image.frombuffer(frame, (width, height), "RGB"), (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self.frames_per_second)

    def close(self) -> None:
        if self._screen is not None:
            import_pygame().display.quit()
            self._screen = None


def import_pygame() -> Any:
    try:
        import pygame
    except ModuleNotFoundError:
        raise missing_extra("pygame", "render") from None
    return pygame
