"""The moves between the boards of a small game, and value iteration's step over them.

A board's code holds its rows side by side, with the floor's in the highest bits:

    ...#    code = 0111 1011 1000 (bit 0 of a row is its left cell)
    ##.#
    ###.

So a move that clears no line leads to a greater code, and mostly a near one. A move is its board's code, with the
lines that it clears in the bits above `CODE_BITS`.
"""

from libc.stdint cimport int8_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from tetris_gym.engine.game cimport Engine, place
from tetris_gym.engine.layout cimport Board, Spec, Table, lowest_bit

import numpy as np


cdef enum:
    BITS = 25

CODE_BITS = BITS


cdef inline void decode(const Spec* spec, uint32_t code, Board* board) noexcept nogil:
    cdef int y
    board.top = 0
    for y in range(spec.height):
        board.rows[y] = code >> (spec.width * (spec.height - 1 - y)) & spec.full_row
        if board.rows[y]:
            board.top = y + 1


cdef inline uint32_t encode(const Spec* spec, const Board* board) noexcept nogil:
    cdef uint32_t code = 0
    cdef int y
    for y in range(spec.height):
        code = code << spec.width | board.rows[y]
    return code


cdef inline uint32_t mirror(const Spec* spec, uint32_t code) noexcept nogil:
    """Column x, which is every width-th bit from bit x, changes places with column width - 1 - x."""
    cdef uint32_t first_column = ((1U << spec.width * spec.height) - 1) // spec.full_row, image = 0
    cdef int x
    for x in range(spec.width):
        image |= (code >> x & first_column) << (spec.width - 1 - x)
    return image


def mirrored(Engine engine not None, const uint32_t[::1] codes):
    cdef uint32_t[::1] images = np.empty(codes.shape[0], np.uint32)
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        images[i] = mirror(engine.spec, codes[i])
    return images.base


def successors(Engine engine not None, const uint32_t[::1] codes, const int8_t[:, ::1] only):
    """For each board and piece, how many safe moves there are, and all the moves in one array.

    `only` has a policy's one action for each board and piece. Without it all actions count, and a board stands for its
    mirror image too, which has the same optimum: moves lead to the lesser of the two codes.
    """
    cdef const Spec* spec = engine.spec
    cdef bint every = only is None
    cdef uint8_t[:, ::1] counts = np.zeros((codes.shape[0], 7), np.uint8)
    cdef uint32_t[::1] moves = np.empty(codes.shape[0] * 7 * (spec.actions if every else 1), np.uint32)
    cdef Board board, after
    cdef Table table
    cdef uint64_t actions
    cdef uint32_t code, lines
    cdef Py_ssize_t i, found = 0
    cdef int piece, action
    memset(&board, 0, sizeof(Board))
    with nogil:
        for i in range(codes.shape[0]):
            decode(spec, codes[i], &board)
            for piece in range(7):
                engine.kernel.scan(spec, &board, piece, NULL, &table)
                actions = table.safe_bits if every else table.safe_bits & <uint64_t>1 << only[i, piece]
                while actions:
                    action = lowest_bit(actions)
                    actions &= actions - 1
                    after = board
                    lines = place(spec, &after, piece, action, table.landing[action])
                    code = encode(spec, &after)
                    if every:
                        code = min(code, mirror(spec, code))
                    moves[found] = lines << BITS | code
                    found += 1
                    counts[i, piece] += 1
    return counts.base, moves.base[:found].copy()


def back_up(double[::1] values, const uint32_t[::1] codes, const uint8_t[:, ::1] counts, const uint32_t[::1] moves):
    """In place and in order: V(board) = the mean over the pieces of max(lines + V(next board)), or of 0 if it loses."""
    cdef Py_ssize_t i, following = 0
    cdef double total, best
    cdef uint32_t move
    cdef int piece
    with nogil:
        for i in range(codes.shape[0]):
            total = 0
            for piece in range(7):
                best = 0
                for _ in range(counts[i, piece]):
                    move = moves[following]
                    following += 1
                    best = max(best, (move >> BITS) + values[move & ((1 << BITS) - 1)])
                total += best
            values[codes[i]] = total / 7
