cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from tetris_gym.engine.layout cimport CACHE_LINE


cdef extern from *:
    void __builtin_prefetch(const void*) noexcept nogil

cdef enum:
    MAX_FIELDS = 16
    MAX_AXES = 4
    BLOCK = 64                       # games that move and are then shown, while they are in the cache
    RESTARTED = -1                   # in the place of an action

# One of the arrays in which the games are shown.
ctypedef struct Field:
    int dtype
    int dimensions                   # of one game's part; 0 for a number
    cnp.npy_intp shape[MAX_AXES]     # the number of games, and then the shape of one game's part

ctypedef struct Progress:
    int64_t steps
    bint ended                       # lost, or out of time


cdef class Report:
    cdef list arrays                 # one for each field
    cdef uint8_t* memory[MAX_FIELDS]
    cdef cnp.ndarray rewards, lost, out_of_time


cdef class Episodes:
    cdef readonly Py_ssize_t count
    cdef readonly int actions, jobs
    cdef readonly int64_t max_steps
    cdef readonly bint started
    cdef readonly tuple fact_names, observation_names
    cdef Field fields[MAX_FIELDS]    # the facts, and then the parts of the observation
    cdef int field_count
    cdef tuple arguments_of_the_game
    cdef list spares                 # for `spare_array`
    cdef Progress* progress
    cdef bint busy                   # set and read under the GIL, while a call works without it
    cdef bint needs_python           # whether `complete` must follow `show`

    # What a game supplies.
    cdef void restart(self, Py_ssize_t i) noexcept nogil
    cdef double move(self, Py_ssize_t i, int action) noexcept nogil
    cdef bint show(self, Py_ssize_t i, uint8_t** memory) noexcept nogil
    cdef void move_block(self, Py_ssize_t start, int count, const int* actions, double* rewards) noexcept nogil
    cdef void show_block(self, Py_ssize_t start, int count, uint8_t** memory, uint8_t* lost) noexcept nogil
    cdef int complete(self, cnp.ndarray observed, games) except -1

    # What a game calls.
    cdef int declare(self, int actions, dict facts, dict observation) except -1
    cdef int check_idle(self) except -1
    cdef void set_clock(self, Py_ssize_t i, int64_t steps, bint lost) noexcept nogil

    # What an environment calls.
    cdef Report run(self, cnp.ndarray actions)
    cdef int restart_ended(self, Report report) except -1


cdef inline void prefetch(const void* memory, size_t size) noexcept nogil:
    """Begin to bring memory into the cache."""
    cdef size_t line
    for line in range(size // CACHE_LINE + 1):
        __builtin_prefetch(<const char*>memory + line * CACHE_LINE)


cdef inline double move_one(Episodes episodes, Py_ssize_t i, int action) noexcept nogil:
    """Play an action in game i, on its clock. Returns the reward."""
    episodes.progress[i].steps += 1
    return episodes.move(i, action)


cdef inline bint show_one(Episodes episodes, Py_ssize_t i, uint8_t** memory) noexcept nogil:
    """Show game i, and end its episode if it is lost. Returns whether it is."""
    cdef bint lost = episodes.show(i, memory)
    episodes.progress[i].ended |= lost
    return lost
