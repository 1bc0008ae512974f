"""Lays out the rotation system and the rules of play by key presses as tables."""

from tetris_gym.engine.cells cimport spread

import functools

from tetris_gym.errors import Refusal
from tetris_gym.keys import rotation
from tetris_gym.keys.rules import MAX_RESTARTS, STEPS_WITHOUT_GRAVITY, Key, KeyRules, counter_limits
from tetris_gym.rules import Rules


@functools.cache
def _first_action(width, piece, state):
    cells = rotation.shape_of(piece, state).cells.tolist()
    return [placement.shape.tolist() for placement in Rules(width).placements(piece)].index(cells)


cdef int lay_out(Shape* shape, const Spec* spec, int piece, int state) except -1:
    cells, _, shape.bottom = rotation.shape_of(piece, state)
    shape.height, shape.columns = len(cells), spec.width - cells.shape[1] + 1
    shape.first_action = _first_action(spec.width, piece, state)
    shape.cells = spec.pieces[piece].packed[shape.first_action]
    for k, (row, column) in enumerate(zip(*cells[::-1].nonzero())):
        shape.cell_row[k], shape.cell_column[k] = row, column
        shape.cell_offset[k] = column - row * spec.width
    return 0


cdef int add_moves(Shape* shapes, int piece, int state) except -1:
    cdef const Shape* moved
    for key in Key:
        for kick, move in enumerate(rotation.moves(piece, state, key)):
            moved = shapes + <int>move.rotation
            shapes[state].moves[kick][key] = Move(moved.cells, moved.columns, move.rotation, move.right, move.up)
    return 0


cdef class KeyEngine:
    """Both kinds of rules, in the form that play reads. It never changes, so threads may share it."""

    def __cinit__(self, rules, key_rules):
        if type(key_rules) is not KeyRules:
            raise Refusal(f"key_rules must be a tetris_gym.keys.KeyRules, not {key_rules!r}")
        self.engine = Engine(rules, ["lines"])
        if key_rules.garbage >= rules.height:
            raise Refusal(f"garbage must leave the top row free: at most {rules.height - 1}, not {key_rules.garbage}")
        self.rules, self.key_rules = rules, key_rules
        cdef KeySpec* keys = &self.keys
        cdef const Spec* spec = self.engine.spec
        cdef int k, state
        keys.spec = spec
        keys.gravity, keys.lock_delay = key_rules.gravity, key_rules.lock_delay
        keys.garbage, keys.garbage_every = key_rules.garbage, key_rules.garbage_every
        keys.fall_period, keys.max_restarts = key_rules.gravity or STEPS_WITHOUT_GRAVITY, MAX_RESTARTS
        for k, limit in enumerate(counter_limits(rules, key_rules).values()):
            keys.counter_limit[k] = limit
            keys.first_digit_worth[k] = <uint64_t>1 << keys.first_digit[k]
            keys.first_digit[k + 1] = keys.first_digit[k] + limit.bit_length()
        if keys.first_digit[<int>COUNTERS] < 8:
            raise RuntimeError("`write_digits` needs 8 digits, which the counters have under any rules")
        shown_pieces = spec.hands + spec.preview
        keys.flat_size = (spec.height + 1) * spec.width + 4 + 7 * shown_pieces + keys.first_digit[<int>COUNTERS]
        for k in range(7):
            for state in range(4):
                lay_out(&keys.shapes[k][state], spec, k, state)
            for state in range(4):
                add_moves(keys.shapes[k], k, state)
        for k in range(256):
            keys.spread[k] = spread(k)

    def __reduce__(self):
        return KeyEngine, (self.rules, self.key_rules)
