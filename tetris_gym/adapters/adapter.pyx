"""What the single and the vector adapter share."""

from gymnasium.error import ResetNeeded


cdef class Adapter:
    def __cinit__(self, Episodes episodes not None, *arguments_of_the_subclass):
        self.episodes = episodes

    cdef int check_started(self) except -1:
        if not self.episodes.started:
            raise ResetNeeded("call reset() before using the environment")
        return 0

    @property
    def started_episodes(self):
        """The episodes, for a use that must follow a reset."""
        self.check_started()
        return self.episodes
