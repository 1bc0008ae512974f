# Scores the measured placements by a linear policy, and picks the best.
#
# A float is twice as wide as a lane, so the scores of one vector of actions fill two. With 8 lanes:
#
#     actions        0 1 2 3 4 5 6 7
#     table.score    0 2 4 6   1 3 5 7


cdef inline void score(const Spec* spec, const float* weights, bint by_pair, int first, Table* table) noexcept nogil:
    """Sum in float32, feature by feature, so that every instruction set rounds alike. With `by_pair`, each pair of
    lanes has weights of its own."""
    # Unsafe actions start so low that no sum of features can lift them. `safe` is -1 or 0, so `unsafe` is 0 or 1.
    cdef Lanes unsafe = load(table.safe + first) + splat(1), values
    cdef Floats even = v.even_lanes(unsafe) * v.splat_float(-1e30)
    cdef Floats odd = v.odd_lanes(unsafe) * v.splat_float(-1e30)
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
    """The first safe action with the greatest score, or -1."""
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
    return table.score + at.score_index(action, LANES)


cdef int next_best(Table* table, int action) noexcept nogil:
    score_of(table, action)[0] = -INFINITY
    table.safe_bits &= ~(<uint64_t>1 << action)
    return choose(table)
