# Drops, judges and measures placements: all of one piece in `scan`, or the best of many games in `search.pxi`. Each
# kernel_*.pyx builds this one source.
#
# A vector holds the same row of LANES different afterstates, so a feature costs a few bitwise operations for
# each row. `first` is the action in a vector's first lane.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport INT16_MAX, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine cimport layout as at
from tetris_gym.engine.kernels cimport lanes as v
from tetris_gym.engine.kernels.heights cimport BITS, column_heights
from tetris_gym.engine.kernels.lanes cimport FLOAT_LANES, LANES, Floats, Lanes, lanes_of, load, splat, store
from tetris_gym.engine.layout cimport (
    MAX_ACTIONS, MAX_ROWS, MAX_WIDTH, POOL, Board, Kernel, Outline, Piece, Spec, Table, Turn,
)

include "drop.pxi"
include "measure.pxi"
include "rank.pxi"
include "gather.pxi"
include "prices.pxi"
include "bound.pxi"
include "search.pxi"


cdef int scan(const Spec* spec, const Board* board, int index, const float* weights, Table* table) noexcept nogil:
    cdef const Piece* piece = &spec.pieces[index]
    cdef Skyline skyline
    cdef Falling falling
    cdef Afterstates after
    cdef int first = 0, rows
    survey(spec, board, &skyline)
    table.safe_bits = 0
    table.actions = piece.actions
    while first < piece.actions:
        rows = rows_reached(spec, board.top + piece.tallest[first])
        land(spec, &skyline, piece, first, &falling)
        build_afterstates(spec, &skyline, NULL, &falling, first, rows, &after, table)
        measure(spec, &after, first, rows, table)
        if weights != NULL:
            score(spec, weights, False, first, table)
        first += LANES
    return choose(table) if weights != NULL else -1


cdef void write_features(const Spec* spec, const Table* table, float* out) noexcept nogil:
    """The table has a row for each feature, and `out` one for each action, so this transposes blocks of 8 by 8.
    A block that is not full spills into the next action's first features, so the blocks go from last to first."""
    cdef float rows[at.MAX_ACTIONS * at.MAX_SLOTS + 8]
    cdef v.Eight block[8]
    cdef int k, first, start = (spec.features - 1) // 8 * 8
    while start >= 0:
        for first in range(0, table.actions, 8):
            for k in range(8):
                block[k] = v.load_eight(table.value[spec.slot[start + k]] + first) & v.load_eight(table.safe + first)
            transpose(block)
            for k in range(8):
                v.store_scaled(rows + (first + k) * spec.features + start, block[k], spec.unit + start)
        start -= 8
    cdef int written = table.actions * spec.features
    memcpy(out, rows, written * sizeof(float))
    memset(out + written, 0, (spec.actions * spec.features - written) * sizeof(float))


cdef Kernel kernel = Kernel(LANES, scan, choose_all, next_best, write_features)
capsule = PyCapsule_New(&kernel, b"tetris_gym.kernel", NULL)
