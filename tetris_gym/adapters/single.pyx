"""The results of `gymnasium.Env`'s `reset` and `step`. One game keeps the GIL, which costs less than releasing it."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t, uint8_t

from tetris_gym.adapters.adapter cimport Adapter, info_from, observation_from
from tetris_gym.engine.arrays cimport data, new_array
from tetris_gym.engine.episodes cimport MAX_FIELDS, Episodes, Field, move_one, show_one

from gymnasium.error import ResetNeeded

from tetris_gym.errors import Refusal

cnp.import_array()

# Where one game is shown. A field with no axes needs no array, and is written to `numbers`.
ctypedef struct Room:
    uint8_t* memory[MAX_FIELDS]
    int64_t numbers[MAX_FIELDS]


cdef inline list make_room(Episodes episodes, Room* room):
    """Returns a value for each field: a fresh array, or None until `fill` puts a number there."""
    cdef list values = [None] * episodes.field_count
    cdef Field* field
    cdef int k
    for k in range(episodes.field_count):
        field = episodes.fields + k
        if field.dimensions:
            values[k] = array = new_array(field.dimensions, field.shape + 1, field.dtype)
            room.memory[k] = data(array)
        else:
            room.memory[k] = <uint8_t*>(room.numbers + k)
    return values


cdef inline bint fill(Episodes episodes, Room* room, list values) except -1:
    """Show the game in the values. Returns whether it is lost."""
    cdef bint lost = show_one(episodes, 0, room.memory)
    cdef int k
    for k in range(episodes.field_count):
        if episodes.fields[k].dimensions:
            continue
        if episodes.fields[k].dtype == cnp.NPY_BOOL:
            values[k] = room.memory[k][0] != 0
        else:
            values[k] = room.numbers[k]
    return lost


cdef inline int checked_action(action, int actions) except -1:
    try:
        number = PyNumber_Index(action)
    except TypeError:
        raise Refusal(f"an action must be a whole number, not {action!r}") from None
    cdef int overflow
    cdef long value = PyLong_AsLongAndOverflow(number, &overflow)
    if overflow or not 0 <= value < actions:
        raise Refusal(f"action {number} is outside the action space, 0 to {actions - 1}")
    return value


@cython.final
cdef class SingleAdapter(Adapter):
    """Plays `Episodes` that hold one game and have no time limit."""

    def __reduce__(self):
        return SingleAdapter, (self.episodes,)

    def observe(self):
        """The observation and the info."""
        cdef Episodes episodes = self.episodes
        cdef Room room
        cdef list values = make_room(episodes, &room)
        self.check_started()
        fill(episodes, &room, values)
        return observation_from(episodes, values), info_from(episodes, values)

    def step(self, action):
        """The observation, the reward, `terminated`, `truncated` and the info."""
        cdef Episodes episodes = self.episodes
        cdef int checked = checked_action(action, episodes.actions)
        cdef Room room
        cdef list values = make_room(episodes, &room)
        self.check_started()
        if episodes.progress[0].ended:
            raise ResetNeeded("the game is over: call reset() or restore_state() before step()")
        cdef double reward = move_one(episodes, 0, checked)
        cdef bint lost = fill(episodes, &room, values)
        return observation_from(episodes, values), reward, lost, False, info_from(episodes, values)
