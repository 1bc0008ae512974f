"""Tetris on lists of cells, written for clarity: the specification of the engine.

A board is a list of rows with row 0 on top, and so is a shape.
"""

from copy import copy
from itertools import pairwise, repeat
from math import inf
from typing import NamedTuple

FEATURES = [
    "rows_with_holes",
    "column_transitions",
    "holes",
    "landing_height",
    "cumulative_wells",
    "row_transitions",
    "eroded_cells",
    "hole_depth",
    "pattern_diversity",
    "well_runs",
    "lines",
    "bumpiness",
    "total_height",
]
SPAWN = {"I": "####", "O": "## ##", "T": ".#. ###", "S": ".## ##.", "Z": "##. .##", "J": "#.. ###", "L": "..# ###"}
SCORINGS = {"lines": (1, 2, 3, 4), "nes": (40, 100, 300, 1200), "guideline": (100, 300, 500, 800)}
NES_ORDER = "TJZOSLI"
NES = {  # after each piece, the chances of those in NES_ORDER, in 64ths
    "T": (2, 10, 12, 10, 10, 10, 10),
    "J": (12, 2, 10, 10, 10, 10, 10),
    "Z": (10, 12, 2, 10, 10, 10, 10),
    "O": (10, 10, 10, 4, 10, 10, 10),
    "S": (10, 10, 10, 10, 4, 10, 10),
    "L": (12, 10, 10, 10, 10, 2, 10),
    "I": (10, 10, 10, 10, 12, 10, 2),
}


class Afterstate(NamedTuple):
    board: list
    lines: int
    features: dict


def draw(rows, width=None, height=0):
    """Cells from rows of `#` and `.`, under as many empty rows as make up `height`."""
    rows = rows.split() if isinstance(rows, str) else rows
    cells = [[int(cell == "#") for cell in row] for row in rows]
    return [[0] * (width or len(cells[0])) for _ in range(height - len(cells))] + cells


def placements(piece, width):
    """The set of (shape, column), found by turning the piece."""
    shape, shapes = tuple(map(tuple, draw(SPAWN[piece]))), set()
    for _ in range(4):
        shape = tuple(zip(*shape[::-1], strict=True))
        shapes.add(shape)
    return {(shape, column) for shape in shapes for column in range(width - len(shape[0]) + 1)}


def drop(board, shape, column, overflow="before_clear"):
    """The afterstate, or None if the placement loses."""
    height, width = len(board), len(board[0])
    grid = [[0] * width for _ in range(4)] + [[int(cell) for cell in row] for row in board]
    cells = [(y, column + x) for y, row in enumerate(shape) for x, cell in enumerate(row) if cell]
    while all(y + 1 < len(grid) and not grid[y + 1][x] for y, x in cells):
        cells = [(y + 1, x) for y, x in cells]
    for y, x in cells:
        grid[y][x] = 1
    if overflow == "before_clear" and any(y < 4 for y, _ in cells):
        return None
    full = [y for y, row in enumerate(grid) if all(row)]
    grid = [[0] * width for _ in full] + [row for row in grid if not all(row)]
    if any(map(any, grid[:4])):
        return None
    features = measure(grid[4:])
    features["landing_height"] = height + 3 - max(y for y, _ in cells) + (len(shape) - 1) / 2
    features["lines"] = len(full)
    features["eroded_cells"] = len(full) * sum(y in full for y, _ in cells)
    return Afterstate(grid[4:], len(full), features)


def measure(board):
    height, width = len(board), len(board[0])
    columns = [[row[x] for row in board] for x in range(width)]
    walled = [[1, *row, 1] for row in board]
    everywhere = [(y, x) for y in range(height) for x in range(width)]
    holes = [(y, x) for y, x in everywhere if not board[y][x] and any(columns[x][:y])]
    heights = [height - column.index(1) if 1 in column else 0 for column in columns]
    steps = [right - left for left, right in pairwise(heights)]
    # Each well cell, as the bottom of its run of empty cells and its depth down to there.
    wells = []
    for y, x in everywhere:
        if walled[y][x : x + 3] == [1, 0, 1]:
            depth = [*columns[x][y:], 1].index(1)
            wells.append(((y + depth, x), depth))
    deepest = {run: max(depth for other, depth in wells if other == run) for run, _ in wells}
    return {
        "rows_with_holes": len({y for y, _ in holes}),
        "column_transitions": sum(a != b for column in columns for a, b in pairwise([0, *column, 1])),
        "holes": len(holes),
        "cumulative_wells": sum(depth for _, depth in wells),
        "row_transitions": sum(a != b for row in walled for a, b in pairwise(row)),
        "hole_depth": sum(board[y][x] and 0 in columns[x][y:] for y, x in everywhere),
        "pattern_diversity": len({step for step in steps if abs(step) <= 2}),
        "well_runs": sum(depth * (depth + 1) // 2 for depth in deepest.values()),
        "max_height": max(heights),
        "bumpiness": sum(map(abs, steps)),
        "total_height": sum(heights),
        **{f"height_{x}": value for x, value in enumerate(heights)},
        **{f"height_difference_{x}": abs(step) for x, step in enumerate(steps)},
    }


def is_lost(board, piece, overflow="before_clear"):
    return all(drop(board, *placement, overflow) is None for placement in placements(piece, len(board[0])))


def scramble(x):
    """The output function of SplitMix64."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def chances(seed):
    """The top 32 bits of SplitMix64, begun at its own output for the seed."""
    state = scramble(seed)
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        yield scramble(state) >> 32


def deal(randomizer, letters, seed):
    """The endless series of letters."""
    bag, last = [], None
    for turn, chance in enumerate(chances(seed)):
        if randomizer == "sequence":
            choices = [letters[turn % len(letters)]]
        elif randomizer == "nes" and last:
            choices = [letter for letter in SPAWN for _ in range(NES[last][NES_ORDER.index(letter)])]
        else:
            choices = bag or [letter for letter in SPAWN if letter in letters]
        last = choices[chance * len(choices) >> 32]
        if randomizer == "bag":
            bag = [letter for letter in choices if letter != last]
        yield last


class Game:
    """A whole game under `rules`, of which it takes the fields and the order of each piece's placements."""

    def __init__(self, rules, seed):
        self.rules, self.pieces = rules, deal(rules.randomizer, rules.tetrominoes, seed)
        self.board = draw([], rules.width, rules.height)
        self.shown = [next(self.pieces) for _ in range(1 + rules.preview)]  # the game's piece, and then the queue
        self.held, self.lines, self.score = None, 0, 0

    def afterstates(self):
        """By action, with None for one that loses."""
        hands = [self.shown[0], self.held or self.shown[1]] if self.rules.hold else [self.shown[0]]
        listed = []
        for letter in hands:
            options = self.rules.placements(letter) if letter else []
            listed += [drop(self.board, *placement, self.rules.overflow) for placement in options]
            listed += [None] * (4 * self.rules.width - 6 - len(options))
        return listed

    def play(self, action, after):
        """Play a safe action, which leads to `after`. Returns the reward."""
        if action >= 4 * self.rules.width - 6:
            if self.held is None:
                self.held = self.take()
            else:
                self.held, self.shown[0] = self.shown[0], self.held
        self.take()
        reward = [0, *SCORINGS.get(self.rules.scoring, self.rules.scoring)][after.lines]
        self.board, self.lines, self.score = after.board, self.lines + after.lines, self.score + reward
        return reward

    def take(self):
        self.shown.append(next(self.pieces))
        return self.shown.pop(0)

    def utilities(self, weights, look_ahead=True):
        """By safe action, under weights by feature name. Looking ahead adds the best that shown pieces can do next."""
        found = {}
        for action, after in enumerate(self.afterstates()):
            if after is None:
                continue
            found[action] = sum(weight * after.features[name] for name, weight in weights.items())
            if look_ahead and self.rules.preview:
                blind = copy(self)
                blind.shown, blind.pieces = list(self.shown), repeat(None)  # None is a piece that is not yet shown
                blind.play(action, after)
                found[action] += max(blind.utilities(weights, False).values(), default=-inf)
        return found
