# Drops, judges and measures every placement of a piece. Each kernel_*.pyx builds this one source.
#
# A vector holds the same row of LANES different afterstates, so a feature costs a few bitwise operations for
# each row. `first` is the action in a vector's first lane.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine cimport layout as at
from tetris_gym.engine.kernels cimport lanes as v
from tetris_gym.engine.kernels.heights cimport column_heights
from tetris_gym.engine.kernels.lanes cimport LANES, Floats, Lanes, load, splat, store
from tetris_gym.engine.layout cimport MAX_ROWS, MAX_WIDTH, Board, Kernel, Piece, Spec, Table, Turn

include "drop.pxi"
include "measure.pxi"
include "rank.pxi"


cdef int scan_some(
    const Spec* spec, const Board* board, const Piece* piece, int actions, const float* weights, Skyline* skyline,
    Table* table,
) noexcept nogil:
    cdef Falling falling
    cdef Afterstates after
    cdef int first = 0, rows
    survey(spec, board, skyline)
    table.safe_bits = 0
    table.actions = actions
    while first < actions:
        rows = rows_reached(spec, board, piece, first)
        land(spec, skyline, piece, first, &falling)
        build_afterstates(spec, skyline, NULL, &falling, first, rows, &after, table)
        measure(spec, &after, first, rows, table)
        if weights != NULL:
            score(spec, weights, False, first, table)
        first += LANES
    return choose(table) if weights != NULL else -1


cdef int scan(const Spec* spec, const Board* board, int piece, const float* weights, Table* table) noexcept nogil:
    cdef Skyline skyline
    return scan_some(spec, board, &spec.pieces[piece], spec.pieces[piece].actions, weights, &skyline, table)


cdef inline void copy_pair(Lanes* target, int pair, const void* source) noexcept nogil:
    """Copy two lanes into lanes 2 * pair and 2 * pair + 1."""
    memcpy(<uint32_t*>target + pair, source, sizeof(uint32_t))


cdef inline void choose_together(const Spec* spec, Turn* turns, int count) noexcept nogil:
    """A piece with 17 or 34 placements would need a whole vector for its last one or two. Instead, game i leaves
    them in lanes 2i and 2i + 1 of one vector that the games share."""
    cdef Lanes boards[MAX_ROWS]
    cdef Floats weights[at.MAX_SLOTS]
    cdef int kept[8]  # how many of its placements each game scans by itself
    cdef Falling own, shared
    cdef Skyline skyline
    cdef Afterstates after
    cdef Table table
    cdef const Piece* piece
    cdef Turn* turn
    cdef int i, k, lane, left_over, rows = 0
    cdef bint has_lanes, safe, better

    # Find the games that leave placements over, and the rows that the shared vector must visit.
    for i in range(count):
        piece = &spec.pieces[turns[i].piece]
        kept[i] = piece.actions
        left_over = <unsigned int>piece.actions % LANES
        if count > 2 and piece.actions > LANES and left_over in (1, 2):
            kept[i] -= left_over
            rows = max(rows, rows_reached(spec, turns[i].board, piece, kept[i]))
    if rows:
        memset(boards, 0, rows * sizeof(Lanes))
        memset(weights, 0, spec.features * sizeof(Floats))
        memset(&shared, 0, sizeof(shared))

    # Scan each game's own placements, and copy its piece, board and weights into its two shared lanes.
    for i in range(count):
        turn = turns + i
        piece = &spec.pieces[turn.piece]
        turn.action = scan_some(spec, turn.board, piece, kept[i], turn.weights, &skyline, &table)
        turn.utility = -INFINITY
        if turn.action >= 0:
            turn.landing, turn.utility = table.landing[turn.action], score_of(&table, turn.action)[0]
        if kept[i] < piece.actions:
            land(spec, &skyline, piece, kept[i], &own)
            for k in range(<int>(sizeof(Falling) // sizeof(Lanes))):
                copy_pair(<Lanes*>&shared + k, i, <Lanes*>&own + k)
            for k in range(turn.board.top):
                copy_pair(boards + k, i, skyline.rows + k)
            for k in range(spec.features):
                (<float*>(weights + k))[i] = turn.weights[k]
    if not rows:
        return

    # Scan the shared vector, and let each game take a placement from it that beats its own best.
    table.safe_bits = 0
    build_afterstates(spec, NULL, boards, &shared, 0, rows, &after, &table)
    measure(spec, &after, 0, rows, &table)
    score(spec, <float*>weights, True, 0, &table)
    for i in range(count):
        has_lanes = kept[i] < spec.pieces[turns[i].piece].actions
        for k in range(2):
            lane = 2 * i + k
            safe = (table.safe_bits >> lane) & 1
            better = score_of(&table, lane)[0] > turns[i].utility
            if has_lanes & safe & better:  # one branch, which is seldom taken
                turns[i].action = kept[i] + k
                turns[i].landing = table.landing[lane]
                turns[i].utility = score_of(&table, lane)[0]


cdef void choose_all(const Spec* spec, Turn* turns, int count) noexcept nogil:
    cdef int first = 0
    while first < count:
        choose_together(spec, turns + first, min(count - first, LANES // 2))
        first += LANES // 2


cdef void write_features(const Spec* spec, const Table* table, float* out) noexcept nogil:
    """The table has a row for each feature, and `out` one for each action, so this transposes blocks of 8 by 8.
    Zipping the first half of a block's rows with the second half, log2(8) times, does that. For 4 by 4:

        a0 a1 a2 a3      a0 c0 a1 c1      a0 b0 c0 d0
        b0 b1 b2 b3  ->  a2 c2 a3 c3  ->  a1 b1 c1 d1
        c0 c1 c2 c3      b0 d0 b1 d1      a2 b2 c2 d2
        d0 d1 d2 d3      b2 d2 b3 d3      a3 b3 c3 d3

    A block that is not full spills into the next action's first features, so the blocks go from last to first.
    """
    cdef float rows[at.MAX_ACTIONS * at.MAX_SLOTS + 8]
    cdef v.Eight block[8]
    cdef v.Eight shuffled[8]
    cdef int k, first, start = (spec.features - 1) // 8 * 8
    while start >= 0:
        for first in range(0, table.actions, 8):
            for k in range(8):
                block[k] = v.load_eight(table.value[spec.slot[start + k]] + first) & v.load_eight(table.safe + first)
            for _ in range(3):
                for k in range(4):
                    shuffled[2 * k] = v.zip_low(block[k], block[k + 4])
                    shuffled[2 * k + 1] = v.zip_high(block[k], block[k + 4])
                for k in range(8):
                    block[k] = shuffled[k]
            for k in range(8):
                v.store_scaled(rows + (first + k) * spec.features + start, block[k], spec.unit + start)
        start -= 8
    cdef int written = table.actions * spec.features
    memcpy(out, rows, written * sizeof(float))
    memset(out + written, 0, (spec.actions * spec.features - written) * sizeof(float))


cdef Kernel kernel = Kernel(LANES, scan, choose_all, next_best, write_features)
capsule = PyCapsule_New(&kernel, b"tetris_gym.kernel", NULL)
