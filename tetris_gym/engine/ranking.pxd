# Rates a game's actions by a linear policy where one scan cannot: with a hold, a look ahead or a user's features.

from libc.stdint cimport uint64_t

from tetris_gym.engine.game cimport Engine, hand_of, placement_of
from tetris_gym.engine.layout cimport Rating, Spec, Turn, lowest_bit


# Both take at most OWN_BATCH // hands turns, each with its `status`. A game has a rating for each hand.
# They return the number of looks at a second piece.
cdef int rate_games(Engine engine, const Turn* turns, int count, bint look_ahead, Rating* ratings) except -1 nogil
cdef int choose_moves(Engine engine, Turn* turns, int count, bint look_ahead) except -1 nogil


cdef inline bint one_scan_ranks(const Spec* spec, bint look_ahead) noexcept nogil:
    """Whether the kernel's choice for the game's piece is the move."""
    return not (spec.has_own or spec.hands > 1 or (look_ahead and spec.preview))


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
        turn.landing = ratings[hand_of(spec, action)].landing[placement_of(spec, action)]
