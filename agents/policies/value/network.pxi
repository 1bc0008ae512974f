# Plays by a value network in whole numbers, so every instruction set plays alike. Each network_*.pyx builds this.
#
# Activations count in units of 2^-9 and stop at 6; the weights after the first layer count in units of 2^-10.
# Sums wrap around, so no weights, however wild, can do worse than play badly.

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from agents.policies.value.patterns cimport MAX_PATTERNS, find_patterns, pattern_count
from tetris_gym.engine cimport lanes as v
from tetris_gym.engine.game cimport Engine, advance, judge, place, read, save
from tetris_gym.engine.heights cimport column_heights
from tetris_gym.engine.lanes cimport LANES, Lanes, load, splat, store
from tetris_gym.engine.layout cimport MAX_ACTIONS, SLOTS, Board, Game, Spec, Table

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
    Lanes interleave(Sums even, Sums odd) noexcept nogil

cdef enum:
    BLOCK = 32        # every layer has a multiple of this many units
    MAX_UNITS = 512
    MAX_LAYERS = 4    # between the first and the output
    CEILING = 6 << 9

ctypedef struct Layer:
    const uint16_t* weights  # [block of units][pair of inputs][even or odd units][16 of them][input of the pair]
    const uint32_t* biases   # [block of units][even or odd units][16 of them]
    int inputs, units


cdef inline void activate(Lanes sums, uint16_t* out) noexcept nogil:
    (<Lanes*>out)[0] = splat(CEILING) - v.larger(splat(CEILING) - v.larger(sums, splat(0)), splat(0))


cdef inline int describe(const Spec* spec, const Board* board, int32_t* patterns) noexcept nogil:
    cdef uint16_t heights[16]
    cdef int first = 0
    while first < spec.width:
        store(heights + first, column_heights(board, first))
        first += LANES
    return find_patterns(spec, board, heights, patterns)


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
    cdef Sums sums[8]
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
            activate(interleave(sums[k] >> 10, sums[vectors + k] >> 10), out + first + k * LANES)


def count_patterns(int width, int height):
    return pattern_count(width, height)


def list_patterns(Engine engine not None, const uint8_t[:, ::1] states):
    """The patterns of all the boards in one array, and where each board's begin, as in a CSR matrix."""
    cdef const Spec* spec = engine.spec
    cdef int32_t[::1] found = np.empty(states.shape[0] * (spec.width + 1) * (spec.height + 2), np.int32)
    cdef int32_t[::1] starts = np.zeros(states.shape[0] + 1, np.int32)
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read(engine, &states[i, 0], &game)
            starts[i + 1] = starts[i] + describe(spec, &game.board, &found[starts[i]])
    return found.base[:starts[states.shape[0]]], starts.base


@cython.final
cdef class Network:
    """Layers whose shapes `ValuePolicy` has checked, laid out for the vector units. Threads may share it."""

    cdef list arrays
    cdef const uint16_t* table
    cdef const int16_t* output
    cdef Layer layers[MAX_LAYERS]
    cdef float shortlist[SLOTS]
    cdef int units, depth, candidates

    def __cinit__(self, layers, shortlist, int candidates):
        self.arrays = []
        self.table, self.units = <const uint16_t*>self.keep(layers[0]), layers[0].shape[1]
        self.depth, self.candidates = len(layers) - 2, candidates
        for k in range(self.depth):
            inputs, units = layers[k + 1].shape[0] - 1, layers[k + 1].shape[1]
            weights = layers[k + 1][:inputs].reshape(inputs // 2, 2, -1, 16, 2).transpose(2, 0, 4, 3, 1)
            biases = layers[k + 1][inputs].astype(np.int32).reshape(-1, 16, 2).transpose(0, 2, 1)
            self.layers[k].weights = <const uint16_t*>self.keep(weights)
            self.layers[k].biases = <const uint32_t*>self.keep((biases + 1) << 9)  # the 1 rounds the sum to nearest
            self.layers[k].inputs, self.layers[k].units = inputs, units
        self.output = <const int16_t*>self.keep(layers[self.depth + 1])
        for k, weight in enumerate(shortlist):
            self.shortlist[k] = weight

    cdef const void* keep(self, array) except NULL:
        """A copy that starts on a cache line."""
        cdef uint8_t[::1] room = np.empty(array.nbytes + 64, np.uint8)
        cdef Py_ssize_t skip = -<size_t>&room[0] & 63
        np.ndarray(array.shape, array.dtype, room.base, skip)[...] = array
        self.arrays.append(room.base)
        return &room[skip]

    cdef inline int32_t value(self, const int32_t* patterns, int count) noexcept nogil:
        """In units of 2^-19."""
        cdef uint16_t active[2][MAX_UNITS]
        cdef int k, first = 0, units = self.units
        cdef uint32_t total = 0
        while first + 8 * LANES <= units:
            add_rows(self.table + first, units, patterns, count, 8, active[0] + first)
            first += 8 * LANES
        while first < units:
            add_rows(self.table + first, units, patterns, count, BLOCK // LANES, active[0] + first)
            first += BLOCK
        for k in range(self.depth):
            multiply(&self.layers[k], active[k & 1], active[~k & 1])
            units = self.layers[k].units
        for k in range(units):
            total += <uint32_t>(<int16_t>active[self.depth & 1][k] * self.output[k])
        return <int32_t>(total + (<uint32_t>self.output[units] << 9))

    cdef int best(self, Engine engine, const Game* game, Table* table, int32_t* least) noexcept nogil:
        """The shortlisted action of least value, the earlier of equal ones; or -1 if none is safe."""
        cdef const Spec* spec = engine.spec
        cdef float scaled[SLOTS]
        cdef int32_t patterns[MAX_PATTERNS]
        cdef int actions[MAX_ACTIONS]
        cdef Board after
        cdef int32_t value
        cdef int k, count = 0, chosen = -1, piece = game.status.piece
        for k in range(spec.features):
            scaled[k] = self.shortlist[k] * spec.unit[k]
        actions[0] = engine.kernel.scan(spec, &game.board, piece, scaled, table)
        while actions[count] >= 0:
            count += 1
            actions[count] = engine.kernel.next_best(table, actions[count - 1]) if count < self.candidates else -1
        for k in range(count):
            after = game.board
            place(spec, &after, piece, actions[k], table.landing[actions[k]])
            value = self.value(patterns, describe(spec, &after, patterns))
            if k == 0 or value < least[0]:
                chosen, least[0] = actions[k], value
        return chosen

    def choose(self, Engine engine not None, const uint8_t[:, ::1] states, int64_t[::1] actions, float[::1] values):
        """The best action for each state's piece and its afterstate's value, or -1 and 0 where none is safe."""
        cdef Game game
        cdef Table table
        cdef int32_t least
        cdef Py_ssize_t i
        with nogil:
            for i in range(states.shape[0]):
                read(engine, &states[i, 0], &game)
                least = 0
                actions[i] = self.best(engine, &game, &table, &least)
                values[i] = least / <float>(1 << 19)

    def play(self, Engine engine not None, uint8_t[:, ::1] states, int64_t[::1] placed, int64_t pieces):
        """Play each game until it is lost or `pieces` more are placed."""
        cdef Game game
        cdef Table table
        cdef int32_t least = 0
        cdef int64_t count
        cdef Py_ssize_t i
        cdef int action
        with nogil:
            for i in range(states.shape[0]):
                read(engine, &states[i, 0], &game)
                count = 0
                while count < pieces and not game.status.lost:
                    action = self.best(engine, &game, &table, &least)
                    if action < 0:
                        break
                    advance(engine.spec, &game, action, table.landing[action])
                    count += 1
                judge(engine.spec, engine.kernel, &game)
                placed[i] += count
                save(engine.spec, &game, &states[i, 0])
