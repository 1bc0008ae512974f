# Turns what each game keeps in a row of its own into vectors with a lane for each game.

ctypedef struct Gathered:
    Boards boards
    float weights[at.MAX_SLOTS][LANES]
    Lanes pieces, tops
    int top                  # the greatest of `tops`


cdef inline void transpose(v.Eight* block) noexcept nogil:
    """Zipping the first half of a block's rows with the second half, log2(8) times, transposes 8 by 8. For 4 by 4:

        a0 a1 a2 a3      a0 c0 a1 c1      a0 b0 c0 d0
        b0 b1 b2 b3  ->  a2 c2 a3 c3  ->  a1 b1 c1 d1
        c0 c1 c2 c3      b0 d0 b1 d1      a2 b2 c2 d2
        d0 d1 d2 d3      b2 d2 b3 d3      a3 b3 c3 d3
    """
    cdef v.Eight shuffled[8]
    cdef int k
    for _ in range(3):
        for k in range(4):
            shuffled[2 * k] = v.zip_low(block[k], block[k + 4])
            shuffled[2 * k + 1] = v.zip_high(block[k], block[k + 4])
        for k in range(8):
            block[k] = shuffled[k]


cdef inline void gather(const Spec* spec, Turn** turns, Gathered* out) noexcept nogil:
    """Lane i gets the game of `turns[i]`."""
    cdef v.Eight block[8]
    cdef const float* weights[LANES]
    cdef int k, lane, y
    for lane in range(LANES):
        lanes_of(&out.pieces)[lane], lanes_of(&out.tops)[lane] = turns[lane].piece, turns[lane].board.top
        weights[lane] = turns[lane].weights
    for k in range(spec.features):
        for lane in range(LANES):
            out.weights[k][lane] = weights[lane][k]

    out.top = v.highest(out.tops)
    for lane in range(0, LANES, 8):
        for y in range(0, out.top, 8):
            for k in range(8):
                block[k] = v.load_eight(turns[lane + k].board.rows + y)
            transpose(block)
            for k in range(8):
                v.store_eight(lanes_of(out.boards.rows + y + k) + lane, block[k])
    for y in range(4):  # room for a piece
        out.boards.rows[out.top + y] = splat(0)
    for y in range(out.top + 4):
        out.boards.if_cleared[y] = if_cleared(spec, out.boards.rows[y])
