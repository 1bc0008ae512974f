"""Draws a position as text, as a picture, or in a window.

A board's cells are 0 for empty and 1 for filled. A caller that knows which piece a cell came from may put 2 plus
the piece's index there, and the picture then shows the piece's colour.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tetris_gym.errors import missing_extra
from tetris_gym.rules import PIECES, Rules

Pixels = NDArray[np.uint8]

PIECE_COLOURS = ("#3cc8e6", "#f5cd3c", "#b46eeb", "#64d26e", "#f05f64", "#5a82f0", "#f59b41")
_BACKGROUND, _WELL, _GRID, _LABEL, _SCORE = "#141826", "#0b0d16", "#1b2033", "#8890aa", "#f0f2fa"
_LOW, _HIGH = np.array([74, 144, 226]), np.array([240, 95, 130])  # the stack turns from blue to red as it rises
_MARGIN, _PANEL = 16, 144


def render(mode: str, board: Pixels, piece: int, lines: int) -> Any:
    return text(board, piece, lines) if mode == "ansi" else picture(board, piece, lines)


def text(board: Pixels, piece: int, lines: int) -> str:
    """The piece and the score over the board, `#` for filled and `.` for empty."""
    characters = np.full((board.shape[0], board.shape[1] + 1), ord("\n"), np.uint8)
    characters[:, :-1] = np.where(board, ord("#"), ord("."))
    return f"piece {PIECES[piece]}  lines {lines}\n{characters.tobytes().decode()}"


def picture(board: Pixels, piece: int, lines: int) -> Pixels:
    """An RGB frame of the board, with the piece and the score beside it."""
    height, width = board.shape
    tiles = _tiles(height)
    cell = tiles.shape[1]
    frame = _backdrop(height, width, piece).copy()
    rows, columns = board.nonzero()
    kinds = board[rows, columns]
    well = frame[_MARGIN : _MARGIN + height * cell, _MARGIN : _MARGIN + width * cell]
    tile_numbers = np.where(kinds == 1, 1 + len(PIECES) + rows, kinds - 1)  # in the order of `_tiles`
    well.reshape(height, cell, width, cell, 3)[rows, :, columns] = tiles[tile_numbers]
    score = f"{lines:,}"
    _write(frame, score, 2 * _MARGIN + width * cell, 136, min(28, 220 // len(score)), _SCORE)
    return frame


@functools.cache
def _tiles(height: int) -> Pixels:
    """An empty cell, a block for each piece, and a block for each row of the stack."""
    from PIL import ImageColor

    cell = 28 if height <= 20 else 14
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
def _backdrop(height: int, width: int, piece: int) -> Pixels:
    from PIL import ImageColor

    tiles = _tiles(height)
    cell = tiles.shape[1]
    left = 2 * _MARGIN + width * cell
    frame = np.empty((2 * _MARGIN + max(height * cell, 160), left + _PANEL, 3), np.uint8)
    frame[:] = ImageColor.getrgb(_BACKGROUND)
    frame[_MARGIN : _MARGIN + height * cell, _MARGIN : left - _MARGIN] = np.tile(tiles[0], (height, width, 1))
    for y, x in np.argwhere(Rules().placements(piece)[0].shape) * cell + (40, left):
        frame[y : y + cell, x : x + cell] = tiles[1 + piece]
    _write(frame, "PIECE", left, _MARGIN, 14, _LABEL)
    _write(frame, "LINES", left, 116, 14, _LABEL)
    return frame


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
        _pygame()

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self.frames_per_second,)

    def show(self, frame: Pixels) -> None:
        pygame = _pygame()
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
            _pygame().display.quit()
            self._screen = None


def _pygame() -> Any:
    try:
        import pygame
    except ModuleNotFoundError:
        raise missing_extra("pygame", "render") from None
    return pygame
