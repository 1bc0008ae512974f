"""The random choices of the ensembles. Each has streams of its own, so it matters not which are played together.

The games of ensemble e are those from starts[e] up to starts[e + 1].
"""

from libc.stdint cimport int64_t, uint64_t

from tetris_gym.engine.game cimport scramble

import numpy as np


cdef inline uint64_t next_bits(uint64_t* stream) noexcept nogil:
    """SplitMix64."""
    stream[0] += 0x9e3779b97f4a7c15ULL
    return scramble(stream[0])


def draw(const int64_t[::1] starts, uint64_t[:] streams):
    """64 random bits for each game."""
    drawn = np.empty(starts[starts.shape[0] - 1], np.uint64)
    cdef uint64_t[::1] bits = drawn
    cdef Py_ssize_t ensemble, game
    for ensemble in range(streams.shape[0]):
        for game in range(starts[ensemble], starts[ensemble + 1]):
            bits[game] = next_bits(&streams[ensemble])
    return drawn


def resample(
    const int64_t[::1] starts, const double[::1] weights, const int64_t[::1] bins, uint64_t[:] streams,
    int bin_count, int per_bin,
):
    """Replace the games of each occupied bin by `per_bin` copies that share its weight equally.

    The weights of a bin's games are laid end to end, and a comb with a random offset picks the parents. So each
    game's copies weigh, on average, what it did.

        games   |---a---|-b-|-c-|-------d-------|
        comb       ^       ^       ^       ^         parents: a, b, d, d

    Every bin must be from 0 to `bin_count` - 1. Returns the new starts, and each copy's parent and weight.
    """
    cdef Py_ssize_t ensembles = streams.shape[0], room = ensembles * bin_count * per_bin
    arrays = np.zeros(ensembles + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    cdef int64_t[::1] new_starts = arrays[0], parents = arrays[1]
    cdef double[::1] new_weights = arrays[2]
    # For each bin: the gap between the comb's teeth, the way to its next tooth, and where its next copies go.
    cdef double[::1] gap = np.empty(bin_count), to_tooth = np.empty(bin_count)
    cdef int64_t[::1] place = np.empty(bin_count, np.int64), end = np.empty(bin_count, np.int64)
    cdef Py_ssize_t ensemble, game, b, count = 0
    with nogil:
        for ensemble in range(ensembles):
            for b in range(bin_count):
                gap[b] = 0
            for game in range(starts[ensemble], starts[ensemble + 1]):
                gap[bins[game]] += weights[game] / per_bin
            for b in range(bin_count):
                place[b] = count
                if gap[b] > 0:
                    # The offset stays clear of the comb's end, so that rounding cannot push the last tooth off.
                    to_tooth[b] = gap[b] * (next_bits(&streams[ensemble]) >> 40) / (1 << 24)
                    count += per_bin
                end[b] = count
            new_starts[ensemble + 1] = count
            for game in range(starts[ensemble], starts[ensemble + 1]):
                b = bins[game]
                to_tooth[b] -= weights[game]
                while to_tooth[b] < 0 and place[b] < end[b]:
                    parents[place[b]], new_weights[place[b]] = game, gap[b]
                    place[b] += 1
                    to_tooth[b] += gap[b]
    return arrays[0], arrays[1][:count], arrays[2][:count]
