# Drops a piece in each lane, and builds the afterstates. The features that look sideways or down are counted on the
# way, while each row is still in a register.

# Row y of each lane's afterstate. Full rows are skipped, not moved: they have no bit in either array.
ctypedef struct Afterstates:
    Lanes empty[MAX_ROWS]
    Lanes filled[MAX_ROWS]

# What all placements share, with each value stored twice for `splat_pair`.
ctypedef struct Skyline:
    uint32_t heights[MAX_WIDTH + LANES]
    uint32_t rows[MAX_ROWS]
    uint32_t if_cleared[MAX_ROWS]

# The same for a board in each lane.
ctypedef struct Boards:
    Lanes rows[MAX_ROWS]
    Lanes if_cleared[MAX_ROWS]

# The piece in each lane: its rows from the bottom, its height, and where it lands.
ctypedef struct Falling:
    Lanes cells[4]
    Lanes height, landing

# The rows of each lane's piece that are still to come, on the way up the board.
ctypedef struct Queue:
    Lanes distance           # to the row where the piece lands
    Lanes second, third, fourth

# Sums over the rows so far.
ctypedef struct Tally:
    Lanes cleared            # 256 * lines + the piece's cells in those lines
    Lanes empty_runs         # by byte, for `add_bytes`
    Lanes hole_depth
    Lanes empty_below        # a bit for each column with an empty cell so far


cdef inline void store_twice(uint32_t* target, Lanes value) noexcept nogil:
    """0xabcd * 0x10001 = 0xabcdabcd, for each lane."""
    cdef int i
    for i in range(LANES):
        target[i] = <uint32_t>(<uint16_t*>&value)[i] * 0x10001U


cdef inline Lanes if_cleared(const Spec* spec, Lanes row) noexcept nogil:
    """What a row adds to `Tally.cleared` if the piece fills it: 256 for the line, and 1 for each cell that it lacks."""
    return splat(256 + spec.width) - v.count(row)


cdef inline void survey(const Spec* spec, const Board* board, Skyline* skyline) noexcept nogil:
    """Here a lane is a row, and then a column."""
    cdef int first = 0
    while first < board.top + 4:
        store_twice(skyline.rows + first, load(board.rows + first))
        store_twice(skyline.if_cleared + first, if_cleared(spec, load(board.rows + first)))
        first += LANES
    first = 0
    while first < spec.width:
        store_twice(skyline.heights + first, column_heights(board, first))
        first += LANES


cdef inline void land(
    const Spec* spec, const Skyline* skyline, const Piece* piece, int first, Falling* falling
) noexcept nogil:
    """landing = max over the columns x of (the height of x - the underside of the piece in x), and at least 0."""
    cdef Lanes landing = splat(0)
    cdef int x, k
    for x in range(spec.width):
        landing = v.larger(landing, v.splat_pair(skyline.heights[x]) - load(piece.underside[x] + first))
    falling.landing = landing
    falling.height = load(piece.height + first)
    for k in range(4):
        falling.cells[k] = load(piece.cells[k] + first)


cdef inline Lanes add_piece(Lanes row, Queue* queue, const Falling* piece) noexcept nogil:
    """The next row up, with the piece's cells in it.

    The lanes land in different rows, so none can index its piece by the row. Instead, a lane's four rows enter a
    queue when its distance is 0, and the queue moves on by one in every row:

        distance   added      second     third      fourth
            1      0          0          0          0
            0      cells[0]   cells[1]   cells[2]   cells[3]
           -1      cells[1]   cells[2]   cells[3]   0
           -2      cells[2]   cells[3]   0          0
    """
    cdef Lanes filled = row | v.put_if_zero(queue.second, piece.cells[0], queue.distance)
    queue.second = v.put_if_zero(queue.third, piece.cells[1], queue.distance)
    queue.third = v.put_if_zero(queue.fourth, piece.cells[2], queue.distance)
    queue.fourth = v.put_if_zero(splat(0), piece.cells[3], queue.distance)
    queue.distance -= splat(1)
    return filled


cdef inline void tally_row(Tally* tally, Lanes filled, Lanes empty, Lanes row_if_cleared) noexcept nogil:
    tally.cleared = v.add_if_zero(tally.cleared, row_if_cleared, empty)
    # A run begins at each empty cell whose left neighbour is not empty:    row       ..##...#.#
    #                                                                      begins    1000100010
    tally.empty_runs += v.count_bytes(empty & ~(empty << 1))
    # hole depth = the filled cells that have an empty cell somewhere below
    tally.hole_depth += v.count(filled & tally.empty_below)
    tally.empty_below |= empty


cdef inline void store_tally(
    const Spec* spec, const Tally* tally, const Falling* piece, int first, int rows, Table* table
) noexcept nogil:
    cdef Lanes lines = tally.cleared >> 8
    cdef Lanes own_cells_cleared = tally.cleared & splat(255)
    # safe = landing + the piece's height <= the board's height; under `after_clear`, less the lines
    cdef Lanes summit = piece.landing + piece.height
    if spec.after_clear:
        summit -= lines
    cdef Lanes safe = v.greater(splat(spec.height + 1), summit)
    table.safe_bits |= v.lane_bits(safe) << first
    store(table.safe + first, safe)
    store(table.landing + first, piece.landing)
    store(table.value[<int>at.LINES] + first, lines)

    # The landing height is landing + (height - 1) / 2. It is kept doubled, so that it is a whole number.
    store(table.value[<int>at.LANDING_HEIGHT] + first, piece.landing + piece.landing + piece.height - splat(1))
    store(table.value[<int>at.ERODED_CELLS] + first, lines * own_cells_cleared)
    # Each run of empty cells has two transitions. A row that was not visited is one run, and so is the empty row
    # that replaces a cleared one.
    cdef Lanes runs = v.add_bytes(tally.empty_runs) + lines + splat(spec.height - rows)
    store(table.value[<int>at.ROW_TRANSITIONS] + first, runs << 1)
    store(table.value[<int>at.HOLE_DEPTH] + first, tally.hole_depth)


cdef inline void build_afterstates(
    const Spec* spec, const Skyline* skyline, const Boards* boards, const Falling* falling, int first, int rows,
    Afterstates* after, Table* table,
) noexcept nogil:
    """Lay each lane's piece over the skyline's board, or over the lane's own if there are `boards`."""
    cdef Lanes zero = splat(0), full_row = splat(spec.full_row)
    cdef Lanes row, row_if_cleared, filled, empty
    cdef Falling piece = falling[0]  # a copy that can stay in registers
    cdef Queue queue
    cdef Tally tally
    cdef int y
    queue.distance = piece.landing
    queue.second = queue.third = queue.fourth = zero
    tally.cleared = tally.empty_runs = tally.hole_depth = tally.empty_below = zero
    for y in range(rows):
        if boards == NULL:
            row, row_if_cleared = v.splat_pair(skyline.rows[y]), v.splat_pair(skyline.if_cleared[y])
        else:
            row, row_if_cleared = boards.rows[y], boards.if_cleared[y]
        filled = add_piece(row, &queue, &piece)
        empty = filled ^ full_row
        filled = v.clear_if_zero(filled, empty)  # a full row vanishes
        tally_row(&tally, filled, empty, row_if_cleared)
        after.empty[y] = empty
        after.filled[y] = filled
    store_tally(spec, &tally, &piece, first, rows, table)


cdef inline int rows_reached(const Spec* spec, int summit) noexcept nogil:
    """The rows to visit: up to the highest that a safe piece can reach, and the three that `count_wells` needs."""
    cdef int highest_safe = spec.height + 4 * spec.after_clear
    return min(max(summit, 3), highest_safe)
