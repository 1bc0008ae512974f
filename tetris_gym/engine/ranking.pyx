"""Rates a game's actions by a linear policy, where one scan cannot: with a user's features."""

from tetris_gym.engine.layout cimport OWN_BATCH
from tetris_gym.engine.own_features cimport rate_with_own


cdef int rate_games(Engine engine, const Turn* turns, int count, bint look_ahead, Rating* ratings) except -1 nogil:
    with gil:
        return rate_with_own(engine, turns, count, ratings)


cdef int choose_moves(Engine engine, Turn* turns, int count) except -1 nogil:
    cdef Rating ratings[OWN_BATCH]
    cdef int i
    rate_games(engine, turns, count, True, ratings)
    for i in range(count):
        choose_best(engine.spec, ratings + i, 1, turns + i)
    return 0
