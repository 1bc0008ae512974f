"""What the single and the vector adapter share."""

from gymnasium.error import ResetNeeded


cdef class Adapter:
    def __cinit__(self, Episodes episodes not None, *arguments_of_the_subclass):
        self.episodes = episodes

    cdef int refuse_unstarted(self) except -1:
        raise ResetNeeded("call reset() before using the environment")

    @property
    def started_episodes(self):
        """The episodes, for a use that must follow a reset."""
        check_started(self)
        return self.episodes
