"""The value policy on lists of cells and plain integers: the specification of the compiled one."""

from itertools import groupby, pairwise

import naive_tetris
import numpy as np

from agents.policies.linear import PUBLISHED

BCTS = dict(zip(naive_tetris.FEATURES, PUBLISHED["bcts"][1], strict=False))


def patterns(board, scrolling=False):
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

    base = min(tops) - 4 if scrolling else 0
    seen = {y: min(y - base, height - 1) for y in range(max(base, 0), max(tops))}
    kinds = {
        (width - 1, height + 1, 9): [(x, min(tops[x] - base, height), cut(step, 4)) for x, step in enumerate(steps)],
        (width - 2, 7, 7): [(x, cut(a, 3), cut(b, 3)) for x, (a, b) in enumerate(pairwise(steps))],
        (height, width, 3, 2): [(seen[y], sum(rows[y]), runs(rows[y]) - 1, int(y in dict(holes))) for y in seen],
        (height, width, 4): [(seen[y], x, min(tops[x] - 1 - y, 4) - 1) for y, x in holes if y in seen],
        (2, height + 1): [(0, min(tops)), (1, max(tops))] if scrolling else [],
    }
    found, start = [], 0
    for shape, present in kinds.items():
        found += [start + int(np.ravel_multi_index(pattern, shape)) for pattern in present]
        start += int(np.prod(shape))
    return found


def value(layers, board, scrolling=False):
    table, *dense, output = layers
    active = table[patterns(board, scrolling)].sum(0, dtype=np.int64).clip(0, 6 * 512)
    for layer in dense:
        active = ((np.append(active, 512) @ layer + 512) // 1024).clip(0, 6 * 512)
    return int(np.append(active, 512) @ output[:, 0]) / (512 * 1024)


def options(policy, board, piece):
    """The shortlisted actions, each with its afterstate's value and its afterstate."""
    safe = []
    for action, (shape, column) in enumerate(policy.rules.placements(piece)):
        if after := naive_tetris.drop(board, shape.tolist(), column, policy.rules.overflow):
            score = sum(np.float32(weight) * np.float32(after.features[name]) for name, weight in BCTS.items())
            safe.append((-score, action, after.board))
    best = sorted(safe)[: policy.candidates]
    return [(action, value(policy.layers, board, policy.scrolling), board) for _, action, board in best]


def choose(policy, board, piece):
    """The action and its afterstate's value, or -1 and 0 where no placement is safe."""
    return min(options(policy, board, piece), key=lambda option: option[1], default=(-1, 0))[:2]


def choose_with_preview(policy, board, piece, queue, held):
    """`held` is None without a hold, and -1 for an empty one."""
    if held is None:
        hands = [(piece, queue[:1])]
    elif held < 0:
        hands = [(piece, queue[:2]), (queue[0], [*queue[1:2], piece])]
    else:
        hands = [(piece, [queue[0], held]), (held, [queue[0], piece])]
    rated = []
    for hand, (first, seconds) in enumerate(hands):
        for action, own, after in options(policy, board, first):
            later = [option[1] for second in seconds for option in options(policy, after, second)]
            rated.append((min(later, default=np.inf), own, hand * policy.rules.most_placements + action))
    return min(rated, key=lambda option: option[:2], default=(-1,))[-1]
