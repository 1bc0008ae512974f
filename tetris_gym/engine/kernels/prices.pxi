# Turns each lane's weights into 16-bit prices, in which `bound.pxi` sums what a placement changes.
#
# After a placement that clears no line, a feature is at least its `start` plus the change that `bound.pxi` finds, and
# at most its `slack` more than that. So
#
#     utility <= sum of weight * start + max(weight, 0) * slack       the game's `base`
#              + sum of weight * change                               at most the placement's bound / `scale`

cdef enum:
    MOST_SAVED_TRANSITIONS = 8  # 2 in each row of the piece. `start` has them all, so that the change is not negative

ctypedef struct Prices:
    Lanes of[at.SLOT_COUNT]  # weight * scale, rounded up by at most 1; or 0 for a feature that is not in use
    Floats base[2]
    Floats scale[2]


cdef inline bint is_exact(int slot) noexcept nogil:
    """Whether `bound.pxi` finds all of a feature's change."""
    if slot in (at.LANDING_HEIGHT, at.HOLES, at.COLUMN_TRANSITIONS, at.ERODED_CELLS, at.LINES):
        return True
    return slot >= at.MAX_HEIGHT


cdef inline Floats start(const Table* board, int slot, int first) noexcept nogil:
    """Any feature that is not named here starts from 0."""
    cdef Floats value = v.load_as_floats(board.value[slot] + first)
    if slot == at.ROW_TRANSITIONS:
        return value - v.splat_float(MOST_SAVED_TRANSITIONS)
    if is_exact(slot) or slot in (at.CUMULATIVE_WELLS, at.WELL_RUNS, at.ROWS_WITH_HOLES, at.HOLE_DEPTH):
        return value
    return v.splat_float(0)


cdef inline float slack(int slot) noexcept nogil:
    if is_exact(slot):
        return 0
    if slot == at.HOLE_DEPTH:
        return 4
    if slot == at.PATTERN_DIVERSITY:
        return 5
    return 65535  # so a positive weight leaves no useful bound


cdef inline Floats greatest_change(int slot, int top, const uint16_t* wells) noexcept nogil:
    if slot in (at.CUMULATIVE_WELLS, at.WELL_RUNS):
        return v.load_as_floats(wells) + v.splat_float(16)
    if slot in (at.LANDING_HEIGHT, at.HOLES, at.ROWS_WITH_HOLES) or slot >= at.MAX_HEIGHT:
        return v.splat_float(5 * top + 16)  # a piece touches five pairs of columns
    return v.splat_float(16)


cdef inline void set_scale(
    const Spec* spec, const Gathered* games, const Table* board, const Lanes* wells, int half, Prices* out
) noexcept nogil:
    """`reach` is the most that the changes can be worth, so that `scale` makes any bound fit in 16 bits."""
    cdef Floats zero = v.splat_float(0), base = zero, size = zero, reach = v.splat_float(1e-10)
    cdef Floats weight, magnitude, value
    cdef int k, slot, first = half * FLOAT_LANES
    for k in range(spec.features):
        slot, weight = spec.slot[k], v.load_floats(games.weights[k] + first)
        value, magnitude = start(board, slot, first), v.larger_floats(weight, zero - weight)
        base += weight * value + v.larger_floats(weight, zero) * v.splat_float(slack(slot))
        size += magnitude * value
        reach += magnitude * greatest_change(slot, games.top, lanes_of(wells) + first)
    # A sum of 64 terms in float32 is off by less than 64 * 2^-24 of their size. The margin covers two such sums.
    out.base[half] = base + v.splat_float(1e-5) * (size + reach)
    out.scale[half] = v.splat_float(20000) / reach  # the rest of the 16 bits is for rounding up


cdef inline void set_prices(
    const Spec* spec, const Gathered* games, const Table* board, const Lanes* wells, Prices* out
) noexcept nogil:
    """`board` has the features before the piece, and `wells` the most that a piece can take from either count."""
    cdef Floats zero = v.splat_float(0), low, high
    cdef Lanes is_positive
    cdef int k
    set_scale(spec, games, board, wells, 0, out)
    set_scale(spec, games, board, wells, 1, out)
    for k in range(<int>at.SLOT_COUNT if wants_heights(spec) else <int>at.MAX_HEIGHT):
        out.of[k] = splat(0)
    for k in range(spec.features):
        low = v.load_floats(games.weights[k]) * out.scale[0]
        high = v.load_floats(games.weights[k] + FLOAT_LANES) * out.scale[1]
        # Truncating rounds a negative number up. A positive one gets 1 more, since a true comparison is -1.
        is_positive = v.narrow(v.greater_floats(low, zero), v.greater_floats(high, zero))
        out.of[spec.slot[k]] = v.narrow(v.truncate(low), v.truncate(high)) - is_positive


cdef inline Lanes worth_of_loss(Lanes price, Lanes loss) noexcept nogil:
    """At least -weight * scale * loss. Here the price must be rounded down."""
    return (splat(1) - price) * loss
