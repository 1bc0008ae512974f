# The summed regret of many linear policies at once. A lane is a policy, so every instruction set does each policy's
# arithmetic in the same order, which is also the order in which the engine scores a placement.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from tetris_gym.engine.kernels.lanes cimport LANES, Floats, larger_floats, splat_float


cdef extern from *:
    """
    /* a > b ? x : y in each lane, as (mask & x) | (~mask & y) */
    #define if_greater(a, b, x, y) ((floats_t)((((a) > (b)) & (pairs_t)(x)) | (~((a) > (b)) & (pairs_t)(y))))
    """
    Floats if_greater(Floats a, Floats b, Floats x, Floats y) noexcept nogil

cdef enum:
    VECTORS = 3  # of policies, whose sums overlap

BLOCK = VECTORS * LANES // 2


def add_regrets(
    const float[:, ::1] features, const float[::1] regrets, const int64_t[::1] starts,
    const float[:, :, ::1] weights, float[:, ::1] totals,
):
    """State i has rows starts[i] to starts[i + 1]. `weights` is (blocks, F, BLOCK) and `totals` (blocks, BLOCK)."""
    cdef Floats score[VECTORS]
    cdef Floats best[VECTORS]
    cdef Floats regret[VECTORS]
    cdef Floats value
    cdef Py_ssize_t state, block, row, k, v
    with nogil:
        for block in range(weights.shape[0]):
            for state in range(starts.shape[0] - 1):
                for v in range(VECTORS):
                    best[v], regret[v] = splat_float(-INFINITY), splat_float(0)
                for row in range(starts[state], starts[state + 1]):
                    # score = features . weights
                    for v in range(VECTORS):
                        score[v] = splat_float(0)
                    for k in range(features.shape[1]):
                        value = splat_float(features[row, k])
                        for v in range(VECTORS):
                            score[v] += value * (<const Floats*>&weights[block, k, 0])[v]
                    # Each policy keeps the regret of the first action with its greatest score.
                    for v in range(VECTORS):
                        regret[v] = if_greater(score[v], best[v], splat_float(regrets[row]), regret[v])
                        best[v] = larger_floats(score[v], best[v])
                for v in range(VECTORS):
                    (<Floats*>&totals[block, 0])[v] += regret[v]
