# Rates a game's actions by a linear policy, where one scan cannot: with a user's features.

from libc.stdint cimport uint64_t

from tetris_gym.engine.game cimport Engine
from tetris_gym.engine.layout cimport Rating, Spec, Turn, lowest_bit


cdef int rate_games(Engine engine, const Turn* turns, int count, bint look_ahead, Rating* ratings) except -1 nogil
cdef int choose_moves(Engine engine, Turn* turns, int count) except -1 nogil


cdef inline void choose_best(const Spec* spec, const Rating* ratings, int hands, Turn* turn) noexcept nogil:
    """Answer the turn with the first safe action of the greatest utility, given a rating for each hand."""
    cdef uint64_t left
    cdef float utility = 0
    cdef int hand, placement, action = -1
    for hand in range(hands):
        left = ratings[hand].safe_bits
        while left:
            placement = lowest_bit(left)
            left &= left - 1
            if action < 0 or ratings[hand].utility[placement] > utility:
                action, utility = hand * spec.actions + placement, ratings[hand].utility[placement]
    turn.action, turn.utility = action, utility
    if action >= 0:
        hand = action >= spec.actions
        turn.landing = ratings[hand].landing[action - hand * spec.actions]
