"""The results of `gymnasium.Env`'s `reset` and `step`. One game keeps the GIL, which costs less than releasing it."""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t, uint8_t

from tetris_gym.adapters.adapter cimport Adapter, check_started
from tetris_gym.engine.arrays cimport data, spare_array
from tetris_gym.engine.episodes cimport MAX_FIELDS, Episodes, Field, move_one, show_one

from gymnasium.error import ResetNeeded

from tetris_gym.errors import Refusal

cnp.import_array()

ctypedef union Number:
    int64_t whole
    double real

# Where one game is shown. A field with no axes needs no array, and is written to `numbers`.
ctypedef struct Room:
    uint8_t* memory[MAX_FIELDS]
    Number numbers[MAX_FIELDS]


cdef inline cnp.ndarray new_field(Episodes episodes, Room* room, int k):
    cdef Field* field = episodes.fields + k
    cdef cnp.ndarray array = spare_array(episodes.spares, k, field.dimensions, field.shape + 1, field.dtype)
    room.memory[k] = data(array)
    return array


cdef inline dict new_fields(Episodes episodes, Room* room, int first, tuple names):
    """Make room for the fields from `first` on. Returns their arrays, to which `add_numbers` adds the rest."""
    cdef dict values = {}
    cdef int k
    for k in range(first, first + len(names)):
        if episodes.fields[k].dimensions:
            values[names[k - first]] = new_field(episodes, room, k)
        else:
            room.memory[k] = <uint8_t*>(room.numbers + k)
    return values


cdef inline int add_numbers(Episodes episodes, const Room* room, int first, tuple names, dict values) except -1:
    cdef int k
    for k in range(first, first + len(names)):
        if episodes.fields[k].dimensions:
            continue
        if episodes.fields[k].dtype == cnp.NPY_BOOL:
            values[names[k - first]] = room.memory[k][0] != 0
        elif episodes.fields[k].dtype == cnp.NPY_FLOAT64:
            values[names[k - first]] = room.numbers[k].real
        else:
            values[names[k - first]] = room.numbers[k].whole
    return 0


cdef inline object new_observation(Episodes episodes, Room* room):
    """An array if it has one part, and otherwise a dict."""
    if len(episodes.observation_names) == 1:
        return new_field(episodes, room, len(episodes.fact_names))
    return new_fields(episodes, room, len(episodes.fact_names), episodes.observation_names)


cdef inline bint show(Episodes episodes, Room* room, observation, dict info) except -1:
    """Fill in the observation and the info. Returns whether the game is lost."""
    cdef bint lost = show_one(episodes, 0, room.memory)
    add_numbers(episodes, room, 0, episodes.fact_names, info)
    if len(episodes.observation_names) > 1:
        add_numbers(episodes, room, len(episodes.fact_names), episodes.observation_names, <dict>observation)
    if episodes.needs_python:
        first_part = observation[episodes.observation_names[0]] if isinstance(observation, dict) else observation
        episodes.complete(first_part[None], None)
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
        observation = new_observation(episodes, &room)
        info = new_fields(episodes, &room, 0, episodes.fact_names)
        check_started(self)
        show(episodes, &room, observation, info)
        return observation, info

    def step(self, action):
        """The observation, the reward, `terminated`, `truncated` and the info."""
        cdef Episodes episodes = self.episodes
        cdef int checked = checked_action(action, episodes.actions)
        cdef Room room
        observation = new_observation(episodes, &room)
        info = new_fields(episodes, &room, 0, episodes.fact_names)
        check_started(self)
        if episodes.progress[0].ended:
            raise ResetNeeded("the game is over: call reset() or restore_state() before step()")
        cdef double reward = move_one(episodes, 0, checked)
        cdef bint lost = show(episodes, &room, observation, info)
        return observation, reward, lost, False, info
