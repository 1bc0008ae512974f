# Scores the measured placements by a linear policy, and picks the best.

cdef extern from *:
    const float UNSAFE "-1e30f"  # a score so low that no sum of features changes it


cdef inline void score(const Spec* spec, const float* weights, bint by_lane, int first, Table* table) noexcept nogil:
    """Sum in float32, feature by feature, so that every instruction set rounds alike. With `by_lane`, each feature has
    a weight for each lane. A float is twice as wide as a lane, so the scores of one vector of actions fill two."""
    cdef uint16_t unsafe[LANES]
    cdef Floats sums[2]
    cdef Floats weight
    cdef int k, half
    store(unsafe, load(table.safe + first) + splat(1))  # `safe` is -1 or 0, so this is 0 or 1
    for half in range(2):
        sums[half] = v.load_as_floats(unsafe + half * FLOAT_LANES) * v.splat_float(UNSAFE)
    for k in range(spec.features):
        for half in range(2):
            weight = v.load_floats(weights + k * LANES + half * FLOAT_LANES) if by_lane else v.splat_float(weights[k])
            sums[half] += weight * v.load_as_floats(table.value[spec.slot[k]] + first + half * FLOAT_LANES)
    for half in range(2):
        v.store_floats(table.score + first + half * FLOAT_LANES, sums[half])


cdef inline int choose(const Table* table) noexcept nogil:
    """The first safe action with the greatest score, or -1."""
    cdef const Floats* scores = <const Floats*>table.score
    cdef Floats best = v.splat_float(UNSAFE)
    cdef uint64_t winners = 0
    cdef int i, vectors = v.vectors_for(table.actions)
    for i in range(vectors):
        best = v.larger_floats(best, v.larger_floats(scores[2 * i], scores[2 * i + 1]))
    best = v.splat_float(v.largest(best))
    for i in range(vectors):
        winners |= v.equal_bits(scores[2 * i], best) << (i * LANES)
        winners |= v.equal_bits(scores[2 * i + 1], best) << (i * LANES + FLOAT_LANES)
    winners &= table.safe_bits
    return at.lowest_bit(winners) if winners else -1


cdef int next_best(Table* table, int action) noexcept nogil:
    table.score[action] = UNSAFE
    table.safe_bits &= ~(<uint64_t>1 << action)
    return choose(table)
