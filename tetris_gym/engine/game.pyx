"""Lays out rules and features as the tables that the kernel reads."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pycapsule cimport PyCapsule_GetPointer

from tetris_gym.engine.layout cimport (
    CACHE_LINE, HEIGHT_0, LINES, MAX_ACTIONS, MAX_HEIGHT, MAX_SLOTS, MAX_WIDTH, SLOT_COUNT, Outline, Piece, bit_count,
    lowest_bit, on_cache_line,
)

import functools
from typing import get_args

from tetris_gym.engine import instruction_sets
from tetris_gym.errors import Refusal
from tetris_gym.features import MAX_FEATURES, SLOTS, column_names, feature_list
from tetris_gym.rules import NES_CHANCES, PIECES, Randomizer, Rules
from tetris_gym.states import refusal, signature, state_dtype

if len(SLOTS) != SLOT_COUNT or SLOTS.index("max_height") != MAX_HEIGHT or not len(SLOTS) <= MAX_FEATURES <= MAX_SLOTS:
    raise ImportError("features.SLOTS must match the Slot enum in engine/layout.pxd, as built, and have at most 64")

cdef int FAR = 1000  # higher than any board


cdef void lay_out(Piece* piece, list placements, int lanes):
    cdef int action, x, y, column, height, first
    cdef const uint8_t[:, :] shape
    piece.actions = len(placements)
    for action in range(MAX_ACTIONS):
        piece.height[action] = FAR
        for x in range(MAX_WIDTH):
            piece.underside[x][action] = FAR
    for action, (shape, column) in enumerate(placements):
        height = shape.shape[0]
        first = action - action % lanes  # of the vector that holds this action
        piece.height[action] = height
        piece.tallest[first] = max(piece.tallest[first], height)
        for y in reversed(range(height)):  # downward, so that the lowest cell of a column is written last
            for x in range(shape.shape[1]):
                if shape[height - 1 - y, x]:
                    piece.cells[y][action] |= 1 << (column + x)
                    piece.underside[column + x][action] = y
            piece.packed[action] |= <uint64_t>piece.cells[y][action] << (16 * y)


cdef void trace_outline(Outline* outline, int piece, int shape) noexcept:
    """Bit 4 * y + x of `shape` is the cell in row y from the bottom and column x."""
    cdef int x, y, column, beside
    outline.shape[piece], outline.height[piece] = shape, 0
    for y in range(4):
        outline.cells[y][piece] = bit_count((shape >> (4 * y)) & 15)
        outline.height[piece] += outline.cells[y][piece] > 0
    for x in range(-1, 5):
        column = column_of(shape, x)
        beside = column_of(shape, x - 1) | column_of(shape, x + 1)
        if column:
            outline.level[x + 1][piece] = lowest_bit(column)
            beside &= (1 << lowest_bit(column)) - 1
            outline.span = max(outline.span, x + 1)
        elif beside:
            outline.level[x + 1][piece] = lowest_bit(beside) + bit_count(beside)
        outline.sides[x + 1][piece] = bit_count(beside)
        if 0 <= x < 4:
            outline.underside[x][piece] = lowest_bit(column) if column else FAR
            outline.crest[x][piece] = lowest_bit(column) + bit_count(column) if column else -FAR


cdef int column_of(int shape, int x) noexcept:
    """A bit for each row in which the shape has a cell in column x."""
    cdef int y, rows = 0
    if 0 <= x < 4:
        for y in range(4):
            rows |= ((shape >> (4 * y + x)) & 1) << y
    return rows


cdef void trace_rotations(Spec* spec, int index, list placements):
    """The actions run through the columns of one rotation after another."""
    cdef Piece* piece = &spec.pieces[index]
    cdef int action, column, y, shape, rotation
    for rotation in range(4):
        spec.outlines[rotation].height[index] = FAR
    rotation = -1
    for action, (_, column) in enumerate(placements):
        if column == 0:
            rotation += 1
            shape = 0
            for y in range(4):
                shape |= piece.cells[y][action] << (4 * y)
            trace_outline(spec.outlines + rotation, index, shape)
        piece.action_at[rotation * MAX_WIDTH + column] = action
        spec.outlines[rotation].columns = max(spec.outlines[rotation].columns, column + 1)


cdef int set_dealing(Spec* spec, rules, bytes letters) except -1:
    spec.randomizer = get_args(Randomizer).index(rules.randomizer)
    spec.hands, spec.preview = 1 + rules.hold, rules.preview
    spec.letters, spec.letter_count = letters, len(letters)
    for piece in set(letters):
        spec.full_bag |= 1 << piece
    for last, letter in enumerate(PIECES):
        spec.nes_followers[last] = [piece for piece, chance in enumerate(NES_CHANCES[letter]) for _ in range(chance)]
    return 0


cdef class Engine:
    """Rules and features, in the form that the kernel reads. It never changes, so threads may share it."""

    def __cinit__(self, rules, features):
        if type(rules) is not Rules:
            raise Refusal(f"rules must be a tetris_gym.Rules, not {rules!r}")
        self.rules, self.state_dtype = rules, state_dtype(rules)
        self.features = feature_list(features, rules.width)
        self.feature_names = column_names(self.features)
        self.own_features = tuple([
            (k, self.feature_names[k], feature) for k, feature in enumerate(self.features) if callable(feature)
        ])
        self.kernel_name = instruction_sets.best_built(instruction_sets.ENGINE_KERNEL, instruction_sets.KERNEL)
        capsule = instruction_sets.load(instruction_sets.ENGINE_KERNEL).capsule
        self.kernel = <const Kernel*>PyCapsule_GetPointer(capsule, b"tetris_gym.kernel")
        self.allocation = PyMem_Calloc(1, sizeof(Spec) + CACHE_LINE)
        if self.allocation == NULL:
            raise MemoryError
        cdef Spec* spec = <Spec*>on_cache_line(self.allocation)
        self.spec = spec
        spec.width, spec.height, spec.actions = rules.width, rules.height, rules.most_placements
        self.letters = bytes(map(PIECES.index, rules.tetrominoes))
        set_dealing(spec, rules, self.letters)
        spec.points = rules.rewards
        spec.head_bytes = self.state_dtype.fields["rows"][1]
        spec.after_clear = rules.overflow == "after_clear"
        spec.full_row = (1 << spec.width) - 1
        spec.signature = signature(rules)
        spec.features = len(self.feature_names)
        spec.has_own = bool(self.own_features)
        for k, feature in enumerate(self.features):
            if callable(feature):
                spec.slot[k], spec.unit[k] = LINES, 0  # any slot that every scan fills
                spec.wanted |= <uint64_t>1 << <int>HEIGHT_0
            else:
                spec.slot[k] = SLOTS.index(feature)
                spec.unit[k] = 0.5 if feature == "landing_height" else 1
                spec.wanted |= <uint64_t>1 << spec.slot[k]
        for k in range(7):
            placements = rules.placements(k)
            lay_out(&spec.pieces[k], placements, self.kernel.lanes)
            trace_rotations(spec, k, placements)

    cdef int refuse(self, const Game* game) except -1:
        raise refusal(game.status.signature, self.rules)

    def __dealloc__(self):
        PyMem_Free(self.allocation)

    def __reduce__(self):
        return Engine, (self.rules, self.features)


def shared_engine(rules, features):
    """An engine takes as long to make as 1,000 pieces to play, so equal ones with built-in features are shared."""
    if type(rules) is not Rules:
        return Engine(rules, features)  # which refuses them
    listed = feature_list(features, rules.width)
    return Engine(rules, listed) if any(map(callable, listed)) else kept_engine(rules, listed, instruction_sets.KERNEL)


def bare_engine(rules):
    """An engine whose scans measure as little as they can, for where only landings and lines are needed."""
    return kept_engine(rules, ("lines",), instruction_sets.KERNEL)


@functools.lru_cache(32)
def kept_engine(rules, features, kernel):
    return Engine(rules, features)
