# An upper bound on the utility of every placement, from the heights of the columns. Here a lane is a game.
#
# A placement that clears no line changes the features in ways that the heights show:
#
#       . X X X #       landing height, and the features of the heights themselves: exactly
#       . o X o #       holes                the cells o between the piece and the columns under it
#       . o # # #       column transitions   2 more for each column with such a gap
#       # # # # .       rows with holes      at least those of one gap that had none
#                       row transitions      2 more for each open side of a row of the piece, less 2 for each row.
#                                            A side is surely open where it is above the next column
#                       wells                at most those of the piece's own columns are lost
#
# A bound is NO_CHANGE plus the worth of these changes, at the game's prices. One that may clear a line has no bound.

cdef enum:
    EXCLUDED = 0         # the bound of an unsafe placement, or of none at all
    NO_CHANGE = 0x8000
    WALL = 64            # the height beside the board: a piece on it is unsafe

# The placements of all rotations, one after another, each in all the columns that any piece can take.
ctypedef struct Bounds:
    Lanes bound[MAX_ACTIONS]         # all ones where there is none
    Lanes landing[MAX_ACTIONS]
    Lanes greatest                   # of those that have one
    Prices prices

# What the bounds need of the boards. Column x is at x + 1, with walls on both sides.
ctypedef struct Surface:
    Lanes height[MAX_WIDTH + 5]
    Lanes whole_rows[MAX_WIDTH + 5]  # how many rows from the column's top up have no hole
    Lanes wells[MAX_WIDTH + 5]       # the most that the cells above a column add to either count of wells
    Lanes lacking[MAX_ROWS]          # the cells that would fill a row; all ones if it has a hole
    Lanes all_wells, max_height

# An `Outline` for the piece in each lane.
ctypedef struct Rotation:
    Lanes underside[4]
    Lanes crest[4]
    Lanes level[6]
    Lanes sides[6]
    Lanes height
    Lanes clearing_landings          # bit y % 8 if a landing in row y fills a row. A shared bit only costs a bound
    Lanes highest_landing            # that can be safe
    Lanes bound                      # the part that is the same in every column


cdef inline Lanes select_row(const Lanes* rows, int count, Lanes index) noexcept nogil:
    """rows[index], for each lane."""
    cdef Lanes found = splat(0)
    cdef int y
    for y in range(count):
        found = v.put_if_zero(found, rows[y], index)
        index -= splat(1)
    return found


cdef inline void survey_games(const Spec* spec, const Gathered* games, Table* table, Surface* out) noexcept nogil:
    """The table gets the features of the boards as they are."""
    cdef Lanes zero = splat(0), covered = zero, has_hole, depth
    cdef Lanes whole_rows[MAX_ROWS]
    cdef Afterstates now
    cdef Falling nothing
    cdef int x, y, rows = rows_reached(spec, games.top)
    memset(&nothing, 0, sizeof(nothing))
    nothing.height = splat(1)  # for a landing height of 0
    table.safe_bits = 0
    build_afterstates(spec, NULL, &games.boards, &nothing, 0, rows, &now, table)
    measure(spec, &now, 0, rows, table)
    if not wants_heights(spec):
        measure_heights(spec, &now, 0, rows, table)

    for y in range(rows, rows + 4):
        out.lacking[y], whole_rows[y] = splat(spec.width), splat(WALL)
    for y in range(rows - 1, -1, -1):
        has_hole = ~v.equal(covered & now.empty[y], zero)
        out.lacking[y] = (games.boards.if_cleared[y] & splat(255)) | has_hole
        whole_rows[y] = (whole_rows[y + 1] + splat(1)) & ~has_hole
        covered |= now.filled[y]

    out.height[0], out.all_wells = splat(WALL), zero
    out.max_height = load(table.value[<int>at.MAX_HEIGHT])
    for x in range(spec.width):
        out.height[x + 1] = load(table.value[<int>at.HEIGHT_0 + x])
    for x in range(spec.width + 1, spec.width + 5):
        out.height[x], out.whole_rows[x], out.wells[x] = splat(WALL), zero, zero
    for x in range(1, spec.width + 1):
        out.whole_rows[x] = select_row(whole_rows, rows + 1, out.height[x])
        # Well cells lie below both neighbours, and add at most 1 + 2 + ... + depth.
        depth = v.excess(v.smaller(out.height[x - 1], out.height[x + 1]), out.height[x])
        out.wells[x] = (depth * (depth + splat(1))) >> 1
        out.all_wells += out.wells[x]


cdef inline void rotate_pieces(
    const Spec* spec, const Outline* outline, const Gathered* games, const Surface* surface, const Lanes* price,
    Rotation* out,
) noexcept nogil:
    cdef Lanes height = v.look_up(outline.height, games.pieces), fills
    cdef Lanes cells[4]
    cdef int k, y
    for k in range(4):
        out.underside[k] = v.look_up(outline.underside[k], games.pieces)
        out.crest[k] = v.look_up(outline.crest[k], games.pieces)
        cells[k] = v.look_up(outline.cells[k], games.pieces)
    # Of the 2 * height sides, those that cannot touch a column are open in every placement.
    cdef Lanes open_sides = height + height
    for k in range(6):
        out.level[k] = v.look_up(outline.level[k], games.pieces)
        out.sides[k] = v.look_up(outline.sides[k], games.pieces)
        open_sides -= out.sides[k]
    out.bound = splat(NO_CHANGE) + price[<int>at.LANDING_HEIGHT] * (height - splat(1))
    out.bound += price[<int>at.ROW_TRANSITIONS] * (((open_sides - height) << 1) + splat(MOST_SAVED_TRANSITIONS))
    out.height, out.highest_landing = height, splat(spec.height + 4 * spec.after_clear) - height

    out.clearing_landings = splat(0)
    for y in range(games.top + 1):
        fills = splat(0)
        for k in range(4):
            fills |= v.equal(surface.lacking[y + k], cells[k])
        out.clearing_landings |= fills & splat(BITS[y & 7])


cdef inline Lanes worth_of_cells(
    const Surface* surface, const Lanes* price, const Rotation* piece, int span, int x, Lanes landing
) noexcept nogil:
    """Of the changes in the features that count cells. k = 0 is the column to the left of the piece."""
    cdef Lanes zero = splat(0), holes = zero, gaps = zero, new_rows = zero, open_sides = zero, lost_wells = zero
    cdef Lanes shortfall, is_own, gap
    cdef int k
    for k in range(span + 2):
        shortfall = v.excess(landing + piece.level[k], surface.height[x + k])
        open_sides += v.smaller(shortfall, piece.sides[k])
        if 1 <= k <= span:
            is_own = v.equal(piece.underside[k - 1], piece.level[k])
            gap = shortfall & is_own
            holes += gap
            gaps += v.smaller(gap, splat(1))
            new_rows = v.larger(new_rows, v.smaller(gap, surface.whole_rows[x + k]))
            lost_wells += surface.wells[x + k] & is_own
    cdef Lanes twice = price[<int>at.LANDING_HEIGHT] * landing
    twice += price[<int>at.ROW_TRANSITIONS] * open_sides + price[<int>at.COLUMN_TRANSITIONS] * gaps
    cdef Lanes once = price[<int>at.HOLES] * holes + price[<int>at.ROWS_WITH_HOLES] * new_rows
    once += worth_of_loss(price[<int>at.CUMULATIVE_WELLS], lost_wells)
    once += worth_of_loss(price[<int>at.WELL_RUNS], lost_wells)
    return twice + twice + once


cdef inline Lanes worth_of_heights(
    const Spec* spec, const Surface* surface, const Lanes* price, const Rotation* piece, int span, int x, Lanes landing
) noexcept nogil:
    """Of the changes in the features that `measure_heights` finds."""
    cdef Lanes worth = price[<int>at.MAX_HEIGHT] * v.excess(landing + piece.height, surface.max_height)
    cdef Lanes left = surface.height[x], height, before, after, gain, loss
    cdef int k, column
    for k in range(1, min(span + 1, spec.width - x) + 1):
        column, height = x + k - 1, surface.height[x + k]
        if k <= span:
            height = v.larger(height, landing + piece.crest[k - 1])
            gain = height - surface.height[x + k]
            worth += (price[<int>at.HEIGHT_0 + column] + price[<int>at.TOTAL_HEIGHT]) * gain
        if column > 0:
            before, after = v.distance(surface.height[x + k - 1], surface.height[x + k]), v.distance(left, height)
            gain, loss = v.excess(after, before), v.excess(before, after)
            worth += (price[<int>at.HEIGHT_DIFFERENCE_0 + column - 1] + price[<int>at.BUMPINESS]) * gain
            worth += worth_of_loss(price[<int>at.HEIGHT_DIFFERENCE_0 + column - 1], loss)
            worth += worth_of_loss(price[<int>at.BUMPINESS], loss)
        left = height
    return worth


cdef inline void bound_columns(
    const Spec* spec, const Surface* surface, const Rotation* piece, int span, int columns, int first, Bounds* out
) noexcept nogil:
    """No lane's piece is wider than `span`."""
    cdef const Lanes* price = out.prices.of
    cdef Lanes zero = splat(0), landing, bound, unsafe, clears_none
    cdef int k, x
    for x in range(columns):
        landing = zero
        for k in range(span):
            landing = v.larger(landing, surface.height[x + k + 1] - piece.underside[k])
        bound = piece.bound + worth_of_cells(surface, price, piece, span, x, landing)
        if wants_heights(spec):
            bound += worth_of_heights(spec, surface, price, piece, span, x, landing)
        unsafe = v.greater(landing, piece.highest_landing)
        clears_none = v.equal(piece.clearing_landings & v.look_up(BITS, landing & splat(7)), zero)
        out.greatest += v.excess(bound & clears_none & ~unsafe, out.greatest)
        out.bound[first + x] = (bound | ~clears_none) & ~unsafe
        out.landing[first + x] = landing


cdef inline void bound_games(const Spec* spec, const Gathered* games, Bounds* out) noexcept nogil:
    cdef Table table
    cdef Surface surface
    cdef Rotation piece
    cdef const Outline* outline
    cdef int rotation, first = 0
    survey_games(spec, games, &table, &surface)
    set_prices(spec, games, &table, &surface.all_wells, &out.prices)
    out.greatest = splat(EXCLUDED)
    for rotation in range(4):
        outline = spec.outlines + rotation
        rotate_pieces(spec, outline, games, &surface, out.prices.of, &piece)
        # With a constant span, the compiler unrolls the loops over the piece's columns.
        if outline.span == 2:
            bound_columns(spec, &surface, &piece, 2, outline.columns, first, out)
        elif outline.span == 3:
            bound_columns(spec, &surface, &piece, 3, outline.columns, first, out)
        else:
            bound_columns(spec, &surface, &piece, 4, outline.columns, first, out)
        first += outline.columns
