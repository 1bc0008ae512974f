"""The results of `gymnasium.vector.VectorEnv`'s `reset` and `step`, in each autoreset mode.

In a vector info, each key has a twin, `_key`, whose array says which games have an entry.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from tetris_gym.adapters.adapter cimport Adapter, check_started
from tetris_gym.engine.arrays cimport data, new_array
from tetris_gym.engine.episodes cimport Episodes, Report

from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from tetris_gym.errors import Refusal

cnp.import_array()


cdef inline object observation_from(Episodes episodes, list values):
    """Given a value for each field: the observation's only part, or a dict of its several."""
    cdef Py_ssize_t k, first = len(episodes.fact_names), parts = len(episodes.observation_names)
    if parts == 1:
        return values[first]
    return {episodes.observation_names[k]: values[first + k] for k in range(parts)}


cdef inline dict info_from(Episodes episodes, list values):
    """Given a value for each field: a dict of the facts."""
    cdef Py_ssize_t k
    return {episodes.fact_names[k]: values[k] for k in range(len(episodes.fact_names))}


cdef cnp.ndarray only_rows(cnp.ndarray values, cnp.ndarray only):
    """A copy with zeros in the rows where `only` is false."""
    cdef cnp.ndarray kept = cnp.PyArray_ZEROS(values.ndim, cnp.PyArray_DIMS(values), cnp.PyArray_TYPE(values), 0)
    cdef const uint8_t* wanted = data(only)
    cdef Py_ssize_t i, rows = cnp.PyArray_DIM(values, 0), row_bytes = cnp.PyArray_NBYTES(values) // rows
    for i in range(rows):
        if wanted[i]:
            memcpy(data(kept) + i * row_bytes, data(values) + i * row_bytes, row_bytes)
    return kept


cdef cnp.ndarray ended_games(Report report):
    """Which games the step ended, or None if it ended none."""
    cdef cnp.npy_intp i, count = cnp.PyArray_DIM(report.lost, 0)
    cdef cnp.ndarray ended = new_array(1, &count, cnp.NPY_BOOL)
    cdef const uint8_t* lost = data(report.lost)
    cdef const uint8_t* out_of_time = data(report.out_of_time)
    cdef uint8_t* flags = data(ended)
    cdef uint8_t any_ended = False
    for i in range(count):
        flags[i] = lost[i] | out_of_time[i]
        any_ended |= flags[i]
    return ended if any_ended else None


@cython.final
cdef class VectorAdapter(Adapter):
    cdef object autoreset_mode
    cdef bint restarts_next_step, restarts_same_step
    cdef list twins

    def __cinit__(self, episodes, autoreset_mode):
        self.autoreset_mode = autoreset_mode
        self.restarts_next_step = autoreset_mode is AutoresetMode.NEXT_STEP
        self.restarts_same_step = autoreset_mode is AutoresetMode.SAME_STEP
        self.twins = [f"_{name}" for name in self.episodes.fact_names]

    def __reduce__(self):
        return VectorAdapter, (self.episodes, self.autoreset_mode)

    def observe(self, cnp.ndarray only):
        """The observations, and the info of all games or of `only` those in a contiguous mask."""
        check_started(self)
        cdef Report report = self.episodes.run(None)
        info = self.info_of_all(report) if only is None else self.info_of_some(report, only)
        return observation_from(self.episodes, report.arrays), info

    def step(self, actions):
        """The observations, the rewards, `terminated`, `truncated` and the info."""
        cdef cnp.ndarray checked = self.checked_actions(actions)
        check_started(self)
        cdef Report report = self.episodes.run(checked)
        cdef dict info = self.info_of_all(report)
        if self.restarts_same_step:
            self.restart_ended(report, info)
        return observation_from(self.episodes, report.arrays), report.rewards, report.lost, report.out_of_time, info

    cdef cnp.ndarray checked_actions(self, actions):
        """An int64 copy, which no other thread can change once it is checked."""
        cdef Episodes episodes = self.episodes
        cdef cnp.ndarray given = cnp.PyArray_FROM_O(actions)
        cdef bint one_each = cnp.PyArray_NDIM(given) == 1 and cnp.PyArray_DIM(given, 0) == episodes.count
        if not (one_each and cnp.PyArray_ISINTEGER(given)):
            shape = (<object>given).shape
            raise Refusal(f"actions must be {episodes.count} whole numbers, not shape {shape} of {given.dtype}")
        cdef cnp.ndarray own = cnp.PyArray_Cast(given, cnp.NPY_INT64)
        cdef const int64_t* moves = <const int64_t*>data(own)
        cdef Py_ssize_t i
        for i in range(episodes.count):
            if not 0 <= moves[i] < episodes.actions:
                raise Refusal(f"action {given[i]} of game {i} is outside the action space, 0 to {episodes.actions - 1}")
            if not self.restarts_next_step and episodes.progress[i].ended:
                raise ResetNeeded(f"game {i} is over: reset it with options={{'reset_mask': ...}} before step()")
        return own

    cdef dict info_of_all(self, Report report):
        """It holds the report's own arrays."""
        cdef dict info = info_from(self.episodes, report.arrays)
        cdef cnp.npy_intp count = self.episodes.count
        for twin in self.twins:
            info[twin] = everyone = new_array(1, &count, cnp.NPY_BOOL)
            memset(data(everyone), True, count)
        return info

    cdef dict info_of_some(self, Report report, cnp.ndarray only):
        """It holds copies."""
        cdef list facts = report.arrays[:len(self.episodes.fact_names)]
        cdef dict info = info_from(self.episodes, [only_rows(values, only) for values in facts])
        for twin in self.twins:
            info[twin] = cnp.PyArray_Copy(only)
        return info

    cdef cnp.ndarray observations_of_some(self, Report report, cnp.ndarray only):
        """An array of objects: a copy of the observation of `only` some games, and None for the others."""
        cdef cnp.ndarray observations = new_array(1, cnp.PyArray_DIMS(only), cnp.NPY_OBJECT)
        cdef Py_ssize_t k, row, first = len(self.episodes.fact_names), stop = self.episodes.field_count
        cdef list taken = [None] * stop, values = [None] * stop
        games = only.nonzero()[0]
        for k in range(first, stop):
            rows = report.arrays[k].take(games, 0)
            taken[k] = rows if self.episodes.fields[k].dimensions else rows.tolist()
        for row, game in enumerate(games.tolist()):
            for k in range(first, stop):
                values[k] = taken[k][row]
            observations[game] = observation_from(self.episodes, values)
        return observations

    cdef int restart_ended(self, Report report, dict info) except -1:
        """Add to the info how the games that have just ended did so, and put their next beginnings in the report."""
        cdef cnp.ndarray ended = ended_games(report)
        if ended is None:
            return 0
        info["final_obs"] = self.observations_of_some(report, ended)
        info["final_info"] = self.info_of_some(report, ended)
        info["_final_obs"] = ended
        info["_final_info"] = cnp.PyArray_Copy(ended)
        return self.episodes.restart_ended(report)
