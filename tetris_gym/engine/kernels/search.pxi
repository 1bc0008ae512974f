# Chooses the moves of many games at once, a lane for each. Every game measures its placements in the order of their
# bounds, until the next cannot beat its best. Under the published policies that takes about 5 rounds, not 34.
#
# A placement's key sorts it, and says which it is. Its gap is how far its bound is below the game's greatest:
#
#     bits    15 .. 6    5 4         3 .. 0         One that has no bound has the gap 0,
#             gap        rotation    column         and an unsafe one NEVER.

cdef enum:
    NEVER = 1023
    FEWEST_SEARCHED = LANES / 4 + 2  # games; fewer are sooner scanned one by one

ctypedef struct Keys:
    Lanes of[MAX_ACTIONS]    # in the order of `Bounds`
    int count                # a multiple of 4

# The best placement so far in each lane.
ctypedef struct Best:
    Floats utility[2]
    Lanes position, landing  # the position is the key's last six bits


cdef inline Lanes gap_to(const Bounds* bounds, Lanes bound) noexcept nogil:
    """(greatest - bound) / 8, kept from 0 to NEVER - 1."""
    return v.smaller(v.excess(bounds.greatest, bound) >> 3, splat(NEVER - 1))


cdef inline void make_keys(const Spec* spec, Bounds* bounds, Keys* keys) noexcept nogil:
    cdef Lanes bound, gap, position
    cdef int rotation, count = 0
    for rotation in range(4):
        position = splat(rotation * MAX_WIDTH)
        for _ in range(spec.outlines[rotation].columns):
            bound = bounds.bound[count]
            gap = v.either(v.equal(bound, splat(EXCLUDED)), splat(NEVER), gap_to(bounds, bound))
            keys.of[count] = gap << 6 | position
            position += splat(1)
            count += 1
    while count % 4:
        keys.of[count], bounds.landing[count] = splat(NEVER << 6), splat(0)
        count += 1
    keys.count = count


cdef inline Lanes next_key(const Keys* keys, Lanes least) noexcept nogil:
    """The first key from `least` on has the smallest key - least, since those before it wrap round. The comparison is
    signed, so the differences are counted from INT16_MIN."""
    cdef Lanes origin = least - splat(0x8000), nearest = splat(INT16_MAX)
    cdef int first, k
    for first in range(0, keys.count, 4):
        for k in range(4):
            nearest = v.smaller(nearest, keys.of[first + k] - origin)
    return nearest + origin


cdef inline void find_placement(
    const Spec* spec, Lanes pieces, const Bounds* bounds, const Keys* keys, Lanes key, Falling* out
) noexcept nogil:
    cdef Lanes zero = splat(0), shape = zero, height = zero, landing = zero, other_rotation
    cdef int first, k
    for first in range(0, keys.count, 4):
        for k in range(4):
            landing |= v.equal(keys.of[first + k], key) & bounds.landing[first + k]
    for k in range(4):
        other_rotation = ((key >> 4) & splat(3)) ^ splat(k)
        shape = v.put_if_zero(shape, v.look_up(spec.outlines[k].shape, pieces), other_rotation)
        height = v.put_if_zero(height, v.look_up(spec.outlines[k].height, pieces), other_rotation)
    # Times 2^column moves a row of the shape to its column.
    cdef Lanes power = v.look_up(BITS, key & splat(7))
    power = v.either(v.equal(key & splat(8), zero), power, power << 8)
    for k in range(4):
        out.cells[k] = ((shape >> (4 * k)) & splat(15)) * power
    out.height, out.landing = height, landing


cdef inline Lanes exceeds(const Floats* these, const Floats* those) noexcept nogil:
    return v.narrow(v.greater_floats(these[0], those[0]), v.greater_floats(these[1], those[1]))


cdef inline void keep_better(Best* best, const Table* table, Lanes position) noexcept nogil:
    """Of equal placements the first wins."""
    cdef const Floats* scores = <const Floats*>table.score
    cdef Lanes is_earlier = v.greater(best.position, position)
    cdef Lanes better = exceeds(scores, best.utility) | (is_earlier & ~exceeds(best.utility, scores))
    best.position = v.either(better, position, best.position)
    best.landing = v.either(better, load(table.landing), best.landing)
    best.utility[0] = v.larger_floats(best.utility[0], scores[0])
    best.utility[1] = v.larger_floats(best.utility[1], scores[1])


cdef inline Lanes widest_gap(const Bounds* bounds, const Best* best) noexcept nogil:
    """That can still win: base + bound / scale >= utility. Taking 1 away before truncating rounds the bound down."""
    cdef Lanes least[2]
    cdef Floats exact
    cdef int half
    for half in range(2):
        exact = (best.utility[half] - bounds.prices.base[half]) * bounds.prices.scale[half]
        least[half] = v.truncate(v.larger_floats(exact - v.splat_float(1), v.splat_float(-NO_CHANGE)))
    return gap_to(bounds, v.narrow(least[0], least[1]) + splat(NO_CHANGE))


cdef void search(const Spec* spec, Turn** turns) noexcept nogil:
    """Answer LANES turns."""
    cdef Gathered games
    cdef Bounds bounds
    cdef Keys keys
    cdef Falling falling
    cdef Afterstates after
    cdef Table table
    cdef Best best
    cdef Lanes key, least = splat(0), active = ~splat(0)
    cdef Turn* turn
    cdef int lane, rows
    gather(spec, turns, &games)
    bound_games(spec, &games, &bounds)
    make_keys(spec, &bounds, &keys)
    best.utility[0] = best.utility[1] = v.splat_float(UNSAFE)
    best.position = best.landing = splat(0)

    while True:
        key = next_key(&keys, least)
        # A game stops when its keys have run out, or when the next cannot win.
        active &= v.equal(v.excess(least, key), splat(0)) & ~v.greater(key >> 6, widest_gap(&bounds, &best))
        if not v.lane_bits(active):
            break
        find_placement(spec, games.pieces, &bounds, &keys, key, &falling)
        rows = rows_reached(spec, v.highest(v.larger(games.tops, falling.landing + falling.height) & active))
        falling.landing = v.either(active, falling.landing, splat(WALL))  # which is unsafe
        table.safe_bits = 0
        build_afterstates(spec, NULL, &games.boards, &falling, 0, rows, &after, &table)
        measure(spec, &after, 0, rows, &table)
        score(spec, games.weights[0], True, 0, &table)
        keep_better(&best, &table, key & splat(63))
        least = key + splat(1)

    for lane in range(LANES):
        turn = turns[lane]
        turn.utility, turn.landing = (<float*>best.utility)[lane], lanes_of(&best.landing)[lane]
        turn.action = spec.pieces[turn.piece].action_at[lanes_of(&best.position)[lane]] if turn.utility > UNSAFE else -1


cdef inline void answer_by_scan(const Spec* spec, Turn* turn) noexcept nogil:
    cdef Table table
    turn.action, turn.utility = scan(spec, turn.board, turn.piece, turn.weights, &table), UNSAFE
    if turn.action >= 0:
        turn.landing, turn.utility = table.landing[turn.action], table.score[turn.action]


cdef inline void order_by_height(Turn* turns, int count, Turn** out) noexcept nogil:
    """A game's place is the number of games with a smaller key. Its index in the key settles ties."""
    cdef uint16_t keys[POOL]
    cdef uint16_t places[POOL]
    cdef Lanes place
    cdef int i, vector
    memset(keys, 0, sizeof(keys))
    for i in range(count):
        keys[i] = turns[i].board.top * POOL + i
    for vector in range(v.vectors_for(count)):
        place = splat(0)
        for i in range(count):
            place -= v.greater(load(keys + vector * LANES), splat(keys[i]))
        store(places + vector * LANES, place)
    for i in range(count):
        out[places[i]] = turns + i


cdef inline void choose_pool(const Spec* spec, Turn* turns, int count) noexcept nogil:
    """A vector takes as many rows and rounds as its worst game, so low boards go together."""
    cdef Turn* ordered[POOL + LANES]
    cdef int i, first = 0
    order_by_height(turns, count, ordered)
    for i in range(count, count + LANES):
        ordered[i] = ordered[count - 1]
    while count - first >= FEWEST_SEARCHED:
        search(spec, ordered + first)
        first += LANES
    for i in range(first, count):
        answer_by_scan(spec, ordered[i])


cdef void choose_all(const Spec* spec, Turn* turns, int count) noexcept nogil:
    cdef int i, first = 0
    while count - first >= FEWEST_SEARCHED:
        choose_pool(spec, turns + first, min(count - first, POOL))
        first += POOL
    for i in range(first, count):
        answer_by_scan(spec, turns + i)
