# Evaluates a value network in whole numbers, so every instruction set agrees. Each network_*.pyx builds this.
#
# Activations count in units of 2^-9 and stop at 6; the weights after the first layer count in units of 2^-10.
# Sums wrap around, so no weights, however wild, can do worse than play badly.

cimport cython
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from agents.policies.value.patterns cimport MAX_PATTERNS, find_patterns, pattern_count
from agents.policies.value.search cimport Evaluator
from tetris_gym.engine.game cimport Engine, read_state
from tetris_gym.engine.kernels cimport lanes as v
from tetris_gym.engine.kernels.heights cimport column_heights
from tetris_gym.engine.kernels.lanes cimport LANES, Lanes, load, splat, store
from tetris_gym.engine.layout cimport CACHE_LINE, Board, Game, Spec, on_cache_line

import numpy as np


cdef extern from *:
    """
    typedef uint32_t sums_t __attribute__((vector_size(2 * LANES), may_alias, aligned(4)));
    #if defined(__AVX2__)
    #define multiply_pairs(a, b) ((sums_t)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
    #elif defined(__SSE2__)
    #define multiply_pairs(a, b) ((sums_t)_mm_madd_epi16((__m128i)(a), (__m128i)(b)))
    #else
    #define multiply_pairs(a, b) ((sums_t)vpaddq_s32( \\
        vmull_s16(vget_low_s16((int16x8_t)(a)), vget_low_s16((int16x8_t)(b))), \\
        vmull_high_s16((int16x8_t)(a), (int16x8_t)(b))))
    #endif
    #define interleave(even, odd) ((lanes_t)(((even) & 0xffff) | (odd) << 16))
    """
    ctypedef unsigned int Sums "sums_t"                 # half as many lanes, of 32 bits
    Sums multiply_pairs(Lanes, Lanes) noexcept nogil    # signed products, neighbours added
    Lanes interleave(Sums even, Sums odd) noexcept nogil  # their low halves: even[0], odd[0], even[1], ...

cdef enum:
    BLOCK = 32        # every layer has a multiple of this many units
    MAX_UNITS = 512
    MAX_LAYERS = 4    # between the first and the output
    ACTIVATION_BITS = 9
    WEIGHT_BITS = 10
    CEILING = 6 << ACTIVATION_BITS

ctypedef struct Layer:
    const uint16_t* weights  # [block of units][pair of inputs][even or odd units][16 of them][input of the pair]
    const uint32_t* biases   # [block of units][even or odd units][16 of them]
    int inputs, units


cdef inline void activate(Lanes sums, uint16_t* out) noexcept nogil:
    """min(max(x, 0), CEILING), by min(y, c) = c - max(c - y, 0)."""
    cdef Lanes positive = v.larger(sums, splat(0))
    (<Lanes*>out)[0] = splat(CEILING) - v.larger(splat(CEILING) - positive, splat(0))


cdef inline int board_patterns(const Spec* spec, const Board* board, bint scrolling, int32_t* patterns) noexcept nogil:
    cdef uint16_t heights[16]
    cdef int first = 0
    while first < spec.width:
        store(heights + first, column_heights(board, first))
        first += LANES
    return find_patterns(spec, board, heights, scrolling, patterns)


cdef inline void add_rows(
    const uint16_t* table, int units, const int32_t* patterns, int count, int vectors, uint16_t* out
) noexcept nogil:
    """Some units of the first layer. `vectors` is a constant, so that the sums stay in registers."""
    cdef Lanes sums[8]
    cdef const uint16_t* row
    cdef int i, k
    for k in range(vectors):
        sums[k] = splat(0)
    for i in range(count):
        row = table + <Py_ssize_t>patterns[i] * units
        for k in range(vectors):
            sums[k] += load(row + k * LANES)
    for k in range(vectors):
        activate(sums[k], out + k * LANES)


cdef inline void multiply(const Layer* layer, const uint16_t* inputs, uint16_t* out) noexcept nogil:
    """out = activate(biases + inputs @ weights), for a block of units and a pair of inputs at a time."""
    cdef Sums sums[8]  # of the block's even units, and then of its odd ones
    cdef Lanes rounded
    cdef const uint16_t* weights = layer.weights
    cdef uint32_t pair
    cdef int first, i, k, vectors = BLOCK // LANES
    for first in range(0, layer.units, 32):
        for k in range(2 * vectors):
            sums[k] = (<const Sums*>(layer.biases + first))[k]
        for i in range(0, layer.inputs, 2):
            memcpy(&pair, inputs + i, 4)
            for k in range(2 * vectors):
                sums[k] += multiply_pairs(v.splat_pair(pair), load(weights + k * LANES))
            weights += 2 * BLOCK
        for k in range(vectors):
            rounded = interleave(sums[k] >> <int>WEIGHT_BITS, sums[vectors + k] >> <int>WEIGHT_BITS)
            activate(rounded, out + first + k * LANES)


def count_patterns(int width, int height, bint scrolling):
    return pattern_count(width, height, scrolling)


def list_patterns(Engine engine not None, const uint8_t[:, ::1] states, bint scrolling):
    """The patterns of all the boards in one array, and where each board's begin, as in a CSR matrix."""
    cdef const Spec* spec = engine.spec
    cdef int32_t[::1] found = np.empty(states.shape[0] * (spec.width + 1) * (spec.height + 2), np.int32)
    cdef int32_t[::1] starts = np.zeros(states.shape[0] + 1, np.int32)
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            starts[i + 1] = starts[i] + board_patterns(spec, &game.board, scrolling, &found[starts[i]])
    return found.base[:starts[states.shape[0]]], starts.base


@cython.final
cdef class Network(Evaluator):
    """Layers whose shapes `ValuePolicy` has checked, laid out for the vector units."""

    cdef list arrays  # which own the memory below
    cdef const uint16_t* first_layer
    cdef const int16_t* output
    cdef Layer layers[MAX_LAYERS]
    cdef int first_units, depth
    cdef bint scrolling

    def __cinit__(self, layers, bint scrolling):
        self.scrolling = scrolling
        first, *middle, output = layers
        self.unit = 1.0 / (1 << (ACTIVATION_BITS + WEIGHT_BITS))
        self.arrays = []
        self.first_layer = <const uint16_t*>self.keep(first)
        self.first_units = first.shape[1]
        self.depth = len(middle)
        for k, matrix in enumerate(middle):
            inputs, units = matrix.shape[0] - 1, matrix.shape[1]
            # The axes [pair of inputs][input of the pair][block][16 units][even or odd] go into the order of `Layer`.
            weights = matrix[:inputs].reshape(inputs // 2, 2, -1, 16, 2).transpose(2, 0, 4, 3, 1)
            biases = matrix[inputs].astype(np.int32).reshape(-1, 16, 2).transpose(0, 2, 1)
            self.layers[k].weights = <const uint16_t*>self.keep(weights)
            # A bias is the weight of an input of 1. The added 1 becomes half of what `multiply` shifts away, so that
            # it rounds to nearest.
            self.layers[k].biases = <const uint32_t*>self.keep((biases + 1) << <int>ACTIVATION_BITS)
            self.layers[k].inputs, self.layers[k].units = inputs, units
        self.output = <const int16_t*>self.keep(output)

    cdef const void* keep(self, array) except NULL:
        """A copy that starts on a cache line."""
        cdef uint8_t[::1] room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
        cdef uint8_t* start = on_cache_line(&room[0])
        np.ndarray(array.shape, array.dtype, room.base, start - &room[0])[...] = array
        self.arrays.append(room.base)
        return start

    cdef int32_t value(self, const Spec* spec, const Board* board) noexcept nogil:
        cdef int32_t patterns[MAX_PATTERNS]
        cdef int count = board_patterns(spec, board, self.scrolling, patterns)
        cdef uint16_t active[2][MAX_UNITS]  # layer k reads active[k % 2], and writes the other
        cdef int k, first = 0, units = self.first_units

        # The first layer is the sum of the patterns' rows: eight vectors of units at a time, and then the rest.
        while first + 8 * LANES <= units:
            add_rows(self.first_layer + first, units, patterns, count, 8, active[0] + first)
            first += 8 * LANES
        while first < units:
            add_rows(self.first_layer + first, units, patterns, count, BLOCK // LANES, active[0] + first)
            first += BLOCK

        for k in range(self.depth):
            multiply(&self.layers[k], active[k % 2], active[(k + 1) % 2])
            units = self.layers[k].units

        # value = bias + activations . weights
        cdef const uint16_t* last = active[self.depth % 2]
        cdef uint32_t total = <uint32_t>self.output[units] << <int>ACTIVATION_BITS
        for k in range(units):
            total += <uint32_t>(<int16_t>last[k] * self.output[k])
        return <int32_t>total
