from tetris_gym.engine.game cimport Engine
from tetris_gym.engine.layout cimport Rating, Turn


cdef int rate_with_own(Engine engine, const Turn* turns, int count, Rating* ratings) except -1
