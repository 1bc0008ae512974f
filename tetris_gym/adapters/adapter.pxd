from tetris_gym.engine.episodes cimport Episodes


cdef class Adapter:
    cdef readonly Episodes episodes
    cdef int check_started(self) except -1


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
