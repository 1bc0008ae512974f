"""The value policy on lists of cells and plain integers: the specification of the compiled one."""

from itertools import groupby, pairwise

import naive_tetris
import numpy as np

from agents.policies.linear import PUBLISHED

BCTS = dict(zip(naive_tetris.FEATURES, PUBLISHED["bcts"][1], strict=False))


def patterns(board):
    """The rows of the first layer that a board switches on."""
    height, width = len(board), len(board[0])
    rows = [list(row) for row in board[::-1]]
    tops = [max((y + 1 for y in range(height) if rows[y][x]), default=0) for x in range(width)]
    steps = [right - left for left, right in pairwise(tops)]
    holes = [(y, x) for y in range(height) for x in range(width) if not rows[y][x] and y < tops[x]]

    def cut(step, limit):
        return min(max(step, -limit), limit) + limit

    def runs(row):
        return min(sum(not cell for cell, _ in groupby(row)), 3)

    kinds = {
        (width - 1, height + 1, 9): [(x, tops[x], cut(step, 4)) for x, step in enumerate(steps)],
        (width - 2, 7, 7): [(x, cut(a, 3), cut(b, 3)) for x, (a, b) in enumerate(pairwise(steps))],
        (height, width, 3, 2): [(y, sum(rows[y]), runs(rows[y]) - 1, int(y in dict(holes))) for y in range(max(tops))],
        (height, width, 4): [(y, x, min(tops[x] - 1 - y, 4) - 1) for y, x in holes],
    }
    found, start = [], 0
    for shape, present in kinds.items():
        found += [start + int(np.ravel_multi_index(pattern, shape)) for pattern in present]
        start += int(np.prod(shape))
    return found


def value(layers, board):
    table, *dense, output = layers
    active = table[patterns(board)].sum(0, dtype=np.int64).clip(0, 6 * 512)
    for layer in dense:
        active = ((np.append(active, 512) @ layer + 512) // 1024).clip(0, 6 * 512)
    return int(np.append(active, 512) @ output[:, 0]) / (512 * 1024)


def choose(policy, board, piece):
    """The action and its afterstate's value, or -1 and 0 where no placement is safe."""
    safe = []
    for action, (shape, column) in enumerate(policy.rules.placements(piece)):
        if after := naive_tetris.drop(board, shape.tolist(), column, policy.rules.overflow):
            score = sum(np.float32(weight) * np.float32(after.features[name]) for name, weight in BCTS.items())
            safe.append((-score, action, after.board))
    rated = [(action, value(policy.layers, board)) for _, action, board in sorted(safe)[: policy.candidates]]
    return min(rated, key=lambda pair: pair[1], default=(-1, 0))
