from tetris_gym.engine.episodes cimport Episodes


cdef class Adapter:
    cdef readonly Episodes episodes
    cdef int refuse_unstarted(self) except -1


cdef inline int check_started(Adapter adapter) except -1:
    return 0 if adapter.episodes.started else adapter.refuse_unstarted()
