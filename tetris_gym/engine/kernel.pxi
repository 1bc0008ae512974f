# Drops, judges and measures every placement of a piece. Each kernel_*.pyx builds this one source.
#
# A vector holds the same row of LANES different afterstates, so a feature costs a few bitwise operations for
# each row. Full rows are skipped, not moved: a full row has no bit in either `empty` or `filled`.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine cimport lanes as v
from tetris_gym.engine cimport layout as at
from tetris_gym.engine.heights cimport column_heights
from tetris_gym.engine.lanes cimport LANES, Floats, Lanes, load, splat, store
from tetris_gym.engine.layout cimport MAX_ROWS, MAX_WIDTH, Board, Kernel, Piece, Spec, Table, Turn


ctypedef struct Afterstates:
    Lanes empty[MAX_ROWS]
    Lanes filled[MAX_ROWS]

# What all placements share, with each value stored twice for `splat_pair`.
ctypedef struct Skyline:
    uint32_t heights[MAX_WIDTH]
    uint32_t rows[MAX_ROWS]
    uint32_t gaps[MAX_ROWS]

# The piece in each lane: its rows from the bottom, its height, and where it lands.
ctypedef struct Falling:
    Lanes cells[4]
    Lanes height, landing

# `counter[d]` holds binary digit d of a counter for each column, and `sums[d]` the total that it has added.
ctypedef struct Wells:
    Lanes counter[6]
    Lanes sums[6]
    Lanes inside


cdef inline void store_twice(uint32_t* target, Lanes value) noexcept nogil:
    cdef int i
    for i in range(LANES):
        target[i] = <uint32_t>(<uint16_t*>&value)[i] * 0x10001U


cdef inline Lanes count_gaps(const Spec* spec, Lanes row) noexcept nogil:
    """256 plus the empty cells: summed over the rows that a piece fills, the lines and the eroded cells."""
    return splat(256 + spec.width) - v.count(row)


cdef inline void survey(const Spec* spec, const Board* board, Skyline* skyline) noexcept nogil:
    """Here a lane is a row, and then a column."""
    cdef int first = 0
    while first < board.top + 4:
        store_twice(skyline.rows + first, load(board.rows + first))
        store_twice(skyline.gaps + first, count_gaps(spec, load(board.rows + first)))
        first += LANES
    first = 0
    while first < spec.width:
        store_twice(skyline.heights + first, column_heights(board, first))
        first += LANES


cdef inline void land(
    const Spec* spec, const Skyline* skyline, const Piece* piece, int first, Falling* falling
) noexcept nogil:
    cdef Lanes landing = splat(0)
    cdef int x, k
    for x in range(spec.width):
        landing = v.larger(landing, v.splat_pair(skyline.heights[x]) - load(piece.underside[x] + first))
    falling.landing = landing
    falling.height = load(piece.height + first)
    for k in range(4):
        falling.cells[k] = load(piece.cells[k] + first)


cdef inline void lock(
    const Spec* spec, const Skyline* skyline, const Lanes* boards, const Falling* falling, int first, int rows,
    Afterstates* after, Table* table,
) noexcept nogil:
    """Go up the rows, of the skyline's board or else of each lane's own: lines, safety, and the features that look
    sideways or down."""
    cdef Lanes zero = splat(0), full_row = splat(spec.full_row), landing = falling.landing, row, row_gaps
    cdef Falling piece = falling[0]  # a copy that can stay in registers
    cdef int y
    # In the row where a piece lands, its four rows enter a queue that then feeds one to each row above.
    cdef Lanes distance = landing, second = zero, third = zero, fourth = zero
    cdef Lanes empty, filled, cleared = zero, gaps = zero, hollow = zero, depth = zero
    for y in range(rows):
        if boards == NULL:
            row, row_gaps = v.splat_pair(skyline.rows[y]), v.splat_pair(skyline.gaps[y])
        else:
            row, row_gaps = boards[y], count_gaps(spec, boards[y])
        filled = row | v.put_if_zero(second, piece.cells[0], distance)
        second = v.put_if_zero(third, piece.cells[1], distance)
        third = v.put_if_zero(fourth, piece.cells[2], distance)
        fourth = v.put_if_zero(zero, piece.cells[3], distance)
        distance -= splat(1)
        empty = filled ^ full_row
        filled = v.clear_if_zero(filled, empty)
        after.empty[y] = empty
        after.filled[y] = filled
        cleared = v.add_if_zero(cleared, row_gaps, empty)
        gaps += v.count_bytes(empty & ~(empty << 1))  # a run of empty cells makes two transitions
        depth += v.count(filled & hollow)
        hollow |= empty

    cdef Lanes lines = cleared >> 8, height = piece.height, summit = landing + height
    if spec.after_clear:
        summit -= lines
    cdef Lanes safe = v.greater(splat(spec.height + 1), summit)
    table.safe_bits |= v.lane_bits(safe) << first
    store(table.safe + first, safe)
    store(table.landing + first, landing)
    store(table.lines + first, lines)
    store(table.value[<int>at.LANDING_HEIGHT] + first, landing + landing + height - splat(1))
    store(table.value[<int>at.ERODED_CELLS] + first, lines * (cleared & splat(255)))
    store(table.value[<int>at.ROW_TRANSITIONS] + first, (v.add_bytes(gaps) + lines + splat(spec.height - rows)) << 1)
    store(table.value[<int>at.HOLE_DEPTH] + first, depth)


cdef inline void measure_holes(
    const Spec* spec, const Afterstates* after, int first, int rows, Table* table
) noexcept nogil:
    cdef Lanes zero = splat(0), covered = after.filled[rows - 1], above = covered, holes = zero, roofs = zero
    cdef Lanes rows_with_holes = splat(rows - 1), empty, hole
    cdef int y
    for y in range(rows - 2, -1, -1):
        empty = after.empty[y]
        hole = covered & empty
        holes += v.count(hole)
        rows_with_holes = v.add_if_zero(rows_with_holes, ~zero, hole)
        roofs += v.count_bytes(above & empty)
        covered |= after.filled[y]
        above = (above & ~empty) | after.filled[y]
    store(table.value[<int>at.HOLES] + first, holes)
    store(table.value[<int>at.ROWS_WITH_HOLES] + first, rows_with_holes)
    # Each column changes once from the floor to the sky, and twice more for each roof over a hole.
    store(table.value[<int>at.COLUMN_TRANSITIONS] + first, (v.add_bytes(roofs) << 1) + splat(spec.width))


cdef inline Lanes add_well_row(Wells* wells, const Afterstates* after, int y, bint runs, int digits) noexcept nogil:
    """Going down, every empty cell adds its column's counter. Returns the carry out of the last digit.

        #.#   1      #.#   1      The counter rises at each well cell (left: cumulative wells),
        #..   1      #..   2      or at each cell from the first well cell on (right: well runs).
        #.#   2      #.#   3      A filled cell resets it.
    """
    cdef Lanes empty = after.empty[y], carry = v.but_neither(empty, empty << 1, empty >> 1), digit
    cdef int d
    if runs:
        wells.inside = (wells.inside & ~after.filled[y]) | carry
        carry = wells.inside & empty
    for d in range(digits):
        digit = wells.counter[d]
        wells.counter[d] = v.but_xor(digit, after.filled[y], carry)
        carry &= digit
        wells.sums[d] = v.add_count(wells.sums[d], wells.counter[d], empty)
    return carry


cdef inline bint count_wells(const Afterstates* after, int rows, bint runs, int digits, uint16_t* out) noexcept nogil:
    """Returns false if a counter needed more digits."""
    cdef Lanes zero = splat(0), overflow = zero, total = zero
    cdef Wells wells
    cdef int d, y
    wells.inside = zero
    for d in range(digits):
        wells.counter[d] = wells.sums[d] = zero
    add_well_row(&wells, after, rows - 1, runs, 1)
    add_well_row(&wells, after, rows - 2, runs, 2)
    add_well_row(&wells, after, rows - 3, runs, 2)
    for y in range(rows - 4, -1, -1):
        overflow |= add_well_row(&wells, after, y, runs, digits)
    for d in range(digits):
        total += v.add_bytes(wells.sums[d]) << d
    store(out, total)
    return v.lane_bits(~v.equal(overflow, zero)) == 0


cdef inline void measure_wells(const Afterstates* after, int rows, bint runs, uint16_t* out) noexcept nogil:
    if rows > 20 or not count_wells(after, rows, runs, 3, out):
        count_wells(after, rows, runs, 6, out)


cdef inline void measure_heights(
    const Spec* spec, const Afterstates* after, int first, int rows, Table* table
) noexcept nogil:
    # A column's height is the number of rows at or under its top. Column 4i + k counts in nibble i of nibbles[k].
    cdef Lanes zero = splat(0), covered = zero, counted
    cdef Lanes nibbles[4]
    cdef Lanes heights[MAX_WIDTH]
    cdef int x, y, k, stop
    for x in range(MAX_WIDTH):
        heights[x] = zero
    while rows > 0:
        stop = max(rows - 15, 0)
        for k in range(4):
            nibbles[k] = zero
        for y in range(rows - 1, stop - 1, -1):
            covered |= after.filled[y]
            counted = v.clear_if_zero(covered, after.empty[y])
            for k in range(4):
                nibbles[k] += (counted >> k) & splat(0x1111)
        for x in range((spec.width + 3) >> 2):
            for k in range(4):
                heights[4 * x + k] += nibbles[k] & splat(15)
                nibbles[k] >>= 4
        rows = stop

    cdef Lanes step, tallest = heights[0]
    store(table.value[<int>at.HEIGHT_0] + first, heights[0])
    for x in range(1, spec.width):
        step = heights[x] - heights[x - 1]
        tallest = v.larger(tallest, heights[x])
        store(table.value[<int>at.HEIGHT_0 + x] + first, heights[x])
        store(table.value[<int>at.HEIGHT_DIFFERENCE_0 + x - 1] + first, v.larger(step, zero - step))
    store(table.value[<int>at.MAX_HEIGHT] + first, tallest)


cdef inline void measure_diversity(const Spec* spec, const Afterstates* after, int rows, uint16_t* out) noexcept nogil:
    # Neighbours differ in height by the number of rows that are under the top of only one of them. Bit x of
    # `one`, `two` and `three` says that columns x and x + 1 differ by at least that many; `down`, that x is taller.
    cdef Lanes zero = splat(0), covered = zero, one = zero, two = zero, three = zero, down = zero, differ
    cdef int y
    for y in range(rows - 1, -1, -1):
        covered |= after.filled[y]
        differ = v.clear_if_zero(covered ^ (covered >> 1), after.empty[y])
        down |= differ & covered
        three |= differ & two
        two |= differ & one
        one |= differ
    cdef Lanes pairs = splat(spec.full_row >> 1), by_one = pairs & one & ~two, by_two = pairs & two & ~three
    cdef Lanes absent = v.equal(pairs & ~one, zero) + v.equal(by_one & down, zero) + v.equal(by_one & ~down, zero)
    store(out, splat(5) + absent + v.equal(by_two & down, zero) + v.equal(by_two & ~down, zero))


cdef inline void measure(const Spec* spec, const Afterstates* after, int first, int rows, Table* table) noexcept nogil:
    measure_holes(spec, after, first, rows, table)
    if spec.wanted >> <int>at.CUMULATIVE_WELLS & 1:
        measure_wells(after, rows, False, table.value[<int>at.CUMULATIVE_WELLS] + first)
    if spec.wanted >> <int>at.WELL_RUNS & 1:
        measure_wells(after, rows, True, table.value[<int>at.WELL_RUNS] + first)
    if spec.wanted >> <int>at.PATTERN_DIVERSITY & 1:
        measure_diversity(spec, after, rows, table.value[<int>at.PATTERN_DIVERSITY] + first)
    if spec.wanted >> <int>at.MAX_HEIGHT:
        measure_heights(spec, after, first, rows, table)


cdef inline void score(const Spec* spec, const float* weights, bint by_pair, int first, Table* table) noexcept nogil:
    """Sum in float32, feature by feature, so that every instruction set rounds alike. With `by_pair`, each pair of
    lanes has weights of its own."""
    # Unsafe actions start so low that no sum of features can lift them.
    cdef Lanes values = load(table.safe + first) + splat(1)
    cdef Floats even = v.even_lanes(values) * v.splat_float(-1e30), odd = v.odd_lanes(values) * v.splat_float(-1e30)
    cdef Floats weight
    cdef int k
    for k in range(spec.features):
        values = load(table.value[spec.slot[k]] + first)
        weight = (<const Floats*>weights)[k] if by_pair else v.splat_float(weights[k])
        even += weight * v.even_lanes(values)
        odd += weight * v.odd_lanes(values)
    (<Floats*>(table.score + first))[0] = even
    (<Floats*>(table.score + first))[1] = odd


cdef inline int choose(const Table* table) noexcept nogil:
    cdef const Floats* scores = <const Floats*>table.score
    cdef Floats best = v.splat_float(-INFINITY)
    cdef uint64_t winners = 0
    cdef int i, vectors = (table.actions + LANES - 1) // LANES
    for i in range(vectors):
        best = v.larger_floats(best, v.larger_floats(scores[2 * i], scores[2 * i + 1]))
    best = v.splat_float(v.largest(best))
    for i in range(vectors):
        winners |= v.lane_bits(v.equal_scores(scores[2 * i], scores[2 * i + 1], best)) << (i * LANES)
    winners &= table.safe_bits
    return at.lowest_bit(winners) if winners else -1


cdef inline float* score_of(Table* table, int action) noexcept nogil:
    cdef unsigned int lane = <unsigned int>action % LANES
    return table.score + action - lane + lane % 2 * (LANES // 2) + lane // 2


cdef inline int rows_reached(const Spec* spec, const Board* board, const Piece* piece, int first) noexcept nogil:
    return min(max(board.top + piece.tallest[first], 3), spec.height + 4 * spec.after_clear)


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
        lock(spec, skyline, NULL, &falling, first, rows, &after, table)
        measure(spec, &after, first, rows, table)
        if weights != NULL:
            score(spec, weights, False, first, table)
        first += LANES
    return choose(table) if weights != NULL else -1


cdef int scan(const Spec* spec, const Board* board, int piece, const float* weights, Table* table) noexcept nogil:
    cdef Skyline skyline
    return scan_some(spec, board, &spec.pieces[piece], spec.pieces[piece].actions, weights, &skyline, table)


cdef inline void choose_together(const Spec* spec, Turn* turns, int count) noexcept nogil:
    """A piece with 17 or 34 placements would need a whole vector for its last one or two. Instead, game i leaves
    them in lanes 2i and 2i + 1 of one vector that the games share."""
    cdef Lanes boards[MAX_ROWS]
    cdef Floats weights[at.SLOTS]
    cdef float best[8]
    cdef int kept[8]
    cdef Falling own, shared
    cdef Skyline skyline
    cdef Afterstates after
    cdef Table table
    cdef const Piece* piece
    cdef Turn* turn
    cdef int i, k, rows = 0
    for i in range(count):
        piece = &spec.pieces[turns[i].piece]
        kept[i] = piece.actions
        if count > 2 and piece.actions > LANES and piece.actions & (LANES - 1) in (1, 2):
            kept[i] &= -LANES
            rows = max(rows, rows_reached(spec, turns[i].board, piece, kept[i]))
    if rows:
        memset(boards, 0, rows * sizeof(Lanes))
        memset(weights, 0, spec.features * sizeof(Floats))
        memset(&shared, 0, sizeof(shared))

    for i in range(count):
        turn = turns + i
        piece = &spec.pieces[turn.piece]
        turn.action = scan_some(spec, turn.board, piece, kept[i], turn.weights, &skyline, &table)
        best[i] = -INFINITY
        if turn.action >= 0:
            turn.landing, best[i] = table.landing[turn.action], score_of(&table, turn.action)[0]
        if kept[i] < piece.actions:
            land(spec, &skyline, piece, kept[i], &own)
            for k in range(<int>(sizeof(Falling) // sizeof(Lanes))):
                memcpy(<uint32_t*>(<Lanes*>&shared + k) + i, <Lanes*>&own + k, 4)
            for k in range(turn.board.top):
                memcpy(<uint32_t*>(boards + k) + i, skyline.rows + k, 4)
            for k in range(spec.features):
                (<float*>(weights + k))[i] = turn.weights[k]
    if not rows:
        return

    table.safe_bits = 0
    lock(spec, NULL, boards, &shared, 0, rows, &after, &table)
    measure(spec, &after, 0, rows, &table)
    score(spec, <float*>weights, True, 0, &table)
    for i in range(count):
        for k in range(2 * i, 2 * i + 2):
            if (
                (kept[i] < spec.pieces[turns[i].piece].actions) & (table.safe_bits >> k & 1)
                & (score_of(&table, k)[0] > best[i])
            ):
                turns[i].action, turns[i].landing, best[i] = kept[i] + k % 2, table.landing[k], score_of(&table, k)[0]


cdef void choose_all(const Spec* spec, Turn* turns, int count) noexcept nogil:
    cdef int first = 0
    while first < count:
        choose_together(spec, turns + first, min(count - first, LANES // 2))
        first += LANES // 2


cdef int next_best(Table* table, int action) noexcept nogil:
    score_of(table, action)[0] = -INFINITY
    table.safe_bits &= ~(<uint64_t>1 << action)
    return choose(table)


cdef void write_features(const Spec* spec, const Table* table, float* out) noexcept nogil:
    # Transposes 8 features by 8 actions at a time. A block that is not full spills into the next action's
    # first features, so the blocks go from last to first.
    cdef float rows[at.MAX_ACTIONS * at.SLOTS + 8]
    cdef v.Eight block[8]
    cdef v.Eight shuffled[8]
    cdef int k, first, start = (spec.features - 1) & ~7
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
    k = table.actions * spec.features
    memcpy(out, rows, k * sizeof(float))
    memset(out + k, 0, (spec.actions * spec.features - k) * sizeof(float))


cdef Kernel kernel = Kernel(LANES, scan, choose_all, next_best, write_features)
capsule = PyCapsule_New(&kernel, b"tetris_gym.kernel", NULL)
