"""The results of `gymnasium.vector.VectorEnv`'s `reset` and `step`, in each autoreset mode.

In a vector info, each key has a twin, `_key`, whose array says which games have an entry.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from tetris_gym.adapters.adapter cimport Adapter, check_started
from tetris_gym.engine.arrays cimport as_array, as_int64, data, integers, new_array, no_spares, row, spare_array
from tetris_gym.engine.episodes cimport MAX_FIELDS, Episodes, Report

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


cdef enum:  # the slots of the spare arrays; the last three kinds have one for each fact
    ACTIONS, ENDED, ENDED_AGAIN, TWINS
    FACTS_OF_SOME = TWINS + MAX_FIELDS
    TWINS_OF_SOME = FACTS_OF_SOME + MAX_FIELDS
    SLOTS = TWINS_OF_SOME + MAX_FIELDS


@cython.final
cdef class VectorAdapter(Adapter):
    cdef object autoreset_mode
    cdef bint restarts_next_step, restarts_same_step
    cdef list twins, spares

    def __cinit__(self, episodes, autoreset_mode):
        self.autoreset_mode = autoreset_mode
        self.restarts_next_step = autoreset_mode is AutoresetMode.NEXT_STEP
        self.restarts_same_step = autoreset_mode is AutoresetMode.SAME_STEP
        self.twins = [f"_{name}" for name in self.episodes.fact_names]
        self.spares = no_spares(SLOTS)

    def __reduce__(self):
        return VectorAdapter, (self.episodes, self.autoreset_mode)

    def observe(self, cnp.ndarray only):
        """The observations, and the info of all games or of `only` those in a contiguous mask."""
        check_started(self)
        cdef Report report = self.episodes.run(None)
        info = self.info_of_all(report) if only is None else self.info_of_some(report, only, only.nonzero()[0])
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

    cdef inline cnp.ndarray one_for_each_game(self, int slot, int dtype):
        cdef cnp.npy_intp count = self.episodes.count
        return spare_array(self.spares, slot, 1, &count, dtype)

    cdef inline cnp.ndarray copy_of_mask(self, int slot, cnp.ndarray mask):
        cdef cnp.ndarray copy = self.one_for_each_game(slot, cnp.NPY_BOOL)
        memcpy(data(copy), data(mask), self.episodes.count)
        return copy

    cdef cnp.ndarray checked_actions(self, actions):
        """An int64 copy, which no other thread can change once it is checked."""
        cdef Episodes episodes = self.episodes
        cdef cnp.ndarray given = as_array(actions)
        cdef bint one_each = cnp.PyArray_NDIM(given) == 1 and cnp.PyArray_DIM(given, 0) == episodes.count
        if not (one_each and cnp.PyArray_ISINTEGER(given)):
            shape = (<object>given).shape
            raise Refusal(f"actions must be {episodes.count} whole numbers, not shape {shape} of {given.dtype}")
        cdef cnp.ndarray wide = as_int64(given), own = self.one_for_each_game(ACTIONS, cnp.NPY_INT64)
        memcpy(data(own), data(wide), episodes.count * sizeof(int64_t))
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
        cdef int k
        for k in range(len(self.twins)):
            info[self.twins[k]] = everyone = self.one_for_each_game(TWINS + k, cnp.NPY_BOOL)
            memset(data(everyone), True, self.episodes.count)
        return info

    cdef cnp.ndarray only_rows(self, int slot, cnp.ndarray values, cnp.ndarray games):
        """A copy with zeros in all rows but those of these games."""
        cdef cnp.ndarray kept = spare_array(self.spares, slot, values.ndim, values.shape, cnp.PyArray_TYPE(values))
        cdef Py_ssize_t k, game, size = cnp.PyArray_NBYTES(values)
        memset(data(kept), 0, size)
        for k in range(games.shape[0]):
            game = integers(games, k)[0]
            memcpy(row(kept, game), row(values, game), size // values.shape[0])
        return kept

    cdef dict info_of_some(self, Report report, cnp.ndarray only, cnp.ndarray games):
        """It holds copies. `games` lists those that are true in `only`."""
        cdef int k, facts = len(self.twins)
        cdef list kept = [self.only_rows(FACTS_OF_SOME + k, report.arrays[k], games) for k in range(facts)]
        cdef dict info = info_from(self.episodes, kept)
        for k in range(facts):
            info[self.twins[k]] = self.copy_of_mask(TWINS_OF_SOME + k, only)
        return info

    cdef cnp.ndarray observations_of_some(self, Report report, cnp.ndarray games):
        """An array of objects: a copy of the observation of these games, and None for the others."""
        cdef cnp.npy_intp count = self.episodes.count
        cdef cnp.ndarray observations = new_array(1, &count, cnp.NPY_OBJECT)
        cdef Py_ssize_t k, number, first = len(self.episodes.fact_names), stop = self.episodes.field_count
        cdef list taken = [None] * stop, values = [None] * stop
        for k in range(first, stop):
            rows = report.arrays[k].take(games, 0)
            taken[k] = rows if self.episodes.fields[k].dimensions else rows.tolist()
        for number, game in enumerate(games.tolist()):
            for k in range(first, stop):
                values[k] = taken[k][number]
            observations[game] = observation_from(self.episodes, values)
        return observations

    cdef cnp.ndarray ended_games(self, Report report):
        """Which games the step ended, or None if it ended none."""
        cdef cnp.ndarray ended = self.one_for_each_game(ENDED, cnp.NPY_BOOL)
        cdef const uint8_t* lost = data(report.lost)
        cdef const uint8_t* out_of_time = data(report.out_of_time)
        cdef uint8_t* flags = data(ended)
        cdef uint8_t any_ended = False
        cdef Py_ssize_t i
        for i in range(ended.shape[0]):
            flags[i] = lost[i] | out_of_time[i]
            any_ended |= flags[i]
        return ended if any_ended else None

    cdef int restart_ended(self, Report report, dict info) except -1:
        """Add to the info how the games that have just ended did so, and put their next beginnings in the report."""
        cdef cnp.ndarray ended = self.ended_games(report)
        if ended is None:
            return 0
        games = ended.nonzero()[0]
        info["final_obs"] = self.observations_of_some(report, games)
        info["final_info"] = self.info_of_some(report, ended, games)
        info["_final_obs"] = ended
        info["_final_info"] = self.copy_of_mask(ENDED_AGAIN, ended)
        return self.episodes.restart_ended(report)
