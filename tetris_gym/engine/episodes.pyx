"""Many games of any kind that advance in one call: their clocks and time limit, their restarts, and threads."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memset

from tetris_gym.engine.arrays cimport data, new_array, no_spares, spare_array

import numpy as np

from tetris_gym.threads import run_in_slices

cnp.import_array()

cdef enum:
    SLICE = 512  # the fewest games that are worth waking a thread for

cdef enum:  # of the spare arrays, after those of the fields
    REWARDS_SLOT = MAX_FIELDS
    LOST_SLOT, OUT_OF_TIME_SLOT, SLOTS


cdef class Report:
    """Arrays that nobody else holds, for what one call tells of every game."""


cdef Report new_report(Episodes episodes):
    cdef Report report = Report.__new__(Report)
    cdef cnp.npy_intp count = episodes.count
    cdef Field* field
    cdef int k
    report.arrays = [None] * episodes.field_count
    for k in range(episodes.field_count):
        field = episodes.fields + k
        report.arrays[k] = array = spare_array(episodes.spares, k, 1 + field.dimensions, field.shape, field.dtype)
        report.memory[k] = data(array)
    report.rewards = spare_array(episodes.spares, REWARDS_SLOT, 1, &count, cnp.NPY_FLOAT64)
    report.lost = spare_array(episodes.spares, LOST_SLOT, 1, &count, cnp.NPY_BOOL)
    report.out_of_time = spare_array(episodes.spares, OUT_OF_TIME_SLOT, 1, &count, cnp.NPY_BOOL)
    return report


cdef inline bint is_out_of_time(Episodes episodes, Py_ssize_t i) noexcept nogil:
    return 0 < episodes.max_steps <= episodes.progress[i].steps


cdef inline void restart_one(Episodes episodes, Py_ssize_t i) noexcept nogil:
    episodes.progress[i] = Progress(steps=0, ended=False)
    episodes.restart(i)


cdef inline void step_block(
    Episodes episodes, Py_ssize_t start, int count, const int64_t* moves, double* rewards
) noexcept nogil:
    cdef Progress* progress = episodes.progress + start
    cdef int actions[BLOCK]
    cdef int k
    for k in range(count):
        if progress[k].ended:
            restart_one(episodes, start + k)
            actions[k] = RESTARTED
        else:
            progress[k].steps += 1
            actions[k] = moves[k]
    episodes.move_block(start, count, actions, rewards)


cdef void run_some(Episodes episodes, Report report, cnp.ndarray actions, Py_ssize_t start, Py_ssize_t stop) noexcept:
    cdef const int64_t* moves = NULL if actions is None else <int64_t*>data(actions)
    cdef double* rewards = <double*>data(report.rewards)
    cdef uint8_t* lost = data(report.lost)
    cdef uint8_t* out_of_time = data(report.out_of_time)
    cdef Progress* progress = episodes.progress
    cdef Py_ssize_t i
    cdef int count
    with nogil:
        memset(rewards + start, 0, (stop - start) * sizeof(double))
        while start < stop:
            count = min(stop - start, <int>BLOCK)
            if moves != NULL:
                step_block(episodes, start, count, moves + start, rewards + start)
            episodes.show_block(start, count, report.memory, lost + start)
            for i in range(start, start + count):
                out_of_time[i] = is_out_of_time(episodes, i)
                progress[i].ended |= lost[i] | out_of_time[i]
            start += count


cdef run_on_threads(Episodes episodes, Report report, cnp.ndarray actions):
    def work(part):
        run_some(episodes, report, actions, part.start, part.stop)

    run_in_slices(work, episodes.count, episodes.games_in_a_slice, episodes.jobs)


cdef class Episodes:
    """`count` games, each cut short after `max_steps` steps unless that is 0.

    A kind of game subclasses this. It calls `declare` once, has `states` and `restore`, and overrides `reseed`,
    `restart`, `move` and `show`. Threads call the last three at the same time, for different games. Its own methods
    call `check_idle` before they touch a game, and `set_clock` for each game that they begin or restore.
    """

    def __cinit__(self, Py_ssize_t count, int64_t max_steps, int jobs, *arguments_of_the_game):
        self.count, self.max_steps, self.jobs = count, max_steps, jobs
        self.arguments_of_the_game, self.spares = arguments_of_the_game, no_spares(SLOTS)
        self.progress = <Progress*>PyMem_Calloc(max(count, 1), sizeof(Progress))
        if self.progress == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.progress)

    def __reduce__(self):
        arguments = self.count, self.max_steps, self.jobs, *self.arguments_of_the_game
        return type(self), arguments, (self.states(), self.clocks()) if self.started else None

    def __setstate__(self, saved):
        states, clocks = saved
        self.restore(states, None, clocks)
        self.run(None)

    @property
    def games_in_a_slice(self):
        """How many a thread takes at a time. A game whose steps are very quick overrides this with more."""
        return SLICE

    cdef void restart(self, Py_ssize_t i) noexcept nogil:
        """Begin game i anew, with the generator that it has."""

    cdef double move(self, Py_ssize_t i, int action) noexcept nogil:
        """Play an action in game i, which has been shown since it last changed. Returns the reward."""
        return 0

    cdef bint show(self, Py_ssize_t i, uint8_t** memory) noexcept nogil:
        """Write game i's part of each field, whose array starts at `memory[field]`. Returns whether it is lost."""
        return True

    cdef void move_block(self, Py_ssize_t start, int count, const int* actions, double* rewards) noexcept nogil:
        """`move` up to BLOCK games from `start` on, but not those that have RESTARTED. The rewards begin as 0.

        A game overrides this and the next if it can do several games more quickly together.
        """
        cdef int k
        for k in range(count):
            if actions[k] != RESTARTED:
                rewards[k] = self.move(start + k, actions[k])

    cdef void show_block(self, Py_ssize_t start, int count, uint8_t** memory, uint8_t* lost) noexcept nogil:
        """`show` up to BLOCK games from `start` on."""
        cdef int k
        for k in range(count):
            lost[k] = self.show(start + k, memory)

    cdef int complete(self, cnp.ndarray observed, games) except -1:
        """Add what only Python can to the observation's first part, for a list of games or with None for all."""
        return 0

    def reseed(self, list seeds not None):
        """Give each game a new generator."""
        raise NotImplementedError

    cdef int declare(self, int actions, dict facts, dict observation) except -1:
        """State the number of actions, and the fields that `show` writes, each as `name: (shape, dtype)` for one game.

        The facts are told beside the observation. A field with no axes is an int64, a float64 or a bool.
        """
        fields = [*facts.values(), *observation.values()]
        if len(fields) > MAX_FIELDS or max([len(shape) for shape, _ in fields]) >= MAX_AXES:
            raise ValueError("a game has too many fields, or a field too many axes")
        self.actions, self.field_count = actions, len(fields)
        self.fact_names, self.observation_names = tuple(facts), tuple(observation)
        for k, (shape, dtype) in enumerate(fields):
            self.fields[k].dtype = np.dtype(dtype).num
            self.fields[k].dimensions = len(shape)
            for axis, size in enumerate((self.count, *shape)):
                self.fields[k].shape[axis] = size
        return 0

    cdef int check_idle(self) except -1:
        if self.busy:
            raise RuntimeError("another thread is using this environment")
        return 0

    cdef void set_clock(self, Py_ssize_t i, int64_t steps, bint lost) noexcept nogil:
        self.started = True
        self.progress[i].steps = min(max(steps, 0), 1LL << 62)  # a damaged clock must not overflow
        self.progress[i].ended = lost or is_out_of_time(self, i)

    def clocks(self):
        """The steps taken in each episode, as bytes of int64."""
        cdef cnp.npy_intp count = self.count
        cdef cnp.ndarray steps = new_array(1, &count, cnp.NPY_INT64)
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            (<int64_t*>data(steps))[i] = self.progress[i].steps
        return steps.tobytes()

    cdef Report run(self, cnp.ndarray actions):
        """Report every game, after a step unless `actions` is None. A game that had ended restarts instead of stepping.

        The actions are int64, and already checked.
        """
        cdef Report report = new_report(self)
        self.check_idle()
        self.busy = True
        try:
            if self.jobs == 1 or self.count < 2 * SLICE or self.count < 2 * self.games_in_a_slice:
                run_some(self, report, actions, 0, self.count)
            else:
                run_on_threads(self, report, actions)
        finally:
            self.busy = False
        if self.needs_python:
            self.complete(report.arrays[len(self.fact_names)], None)
        return report

    cdef int restart_ended(self, Report report) except -1:
        """Restart the games that a step ended, and show their new beginnings in its report."""
        cdef Py_ssize_t i
        self.check_idle()
        ended = [i for i in range(self.count) if self.progress[i].ended] if self.needs_python else None
        self.busy = True
        with nogil:
            for i in range(self.count):
                if self.progress[i].ended:
                    restart_one(self, i)
                    show_one(self, i, report.memory)
        self.busy = False
        if ended:
            self.complete(report.arrays[len(self.fact_names)], ended)
        return 0
