# The heights of a board's columns, a lane for each.

from libc.stdint cimport uint16_t

from tetris_gym.engine.kernels.lanes cimport Lanes, clear_if_zero, larger, load, splat
from tetris_gym.engine.layout cimport Board


cdef extern from *:
    """
    static const uint16_t BITS[32] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    """
    const uint16_t BITS[32]  # 2^i, and zeros to fill the widest vector


cdef inline Lanes column_heights(const Board* board, int first) noexcept nogil:
    """Lane i gets the greatest y + 1 for which row y has a cell in column `first + i`."""
    cdef Lanes height = splat(0), level = splat(0), bits = load(BITS + first)
    cdef int y
    for y in range(board.top):
        level += splat(1)
        height = larger(height, clear_if_zero(level, splat(board.rows[y]) & bits))
    return height
