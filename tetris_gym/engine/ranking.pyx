"""Rates a game's actions by a linear policy where one scan cannot: with a hold, a look ahead or a user's features."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from tetris_gym.engine.dealing cimport known_next, piece_in_hand
from tetris_gym.engine.game cimport place
from tetris_gym.engine.layout cimport MAX_ACTIONS, OWN_BATCH, Board, Table
from tetris_gym.engine.own_features cimport rate_with_own


cdef int rate_pieces(Engine engine, const Turn* turns, int count, Rating* ratings) except -1 nogil:
    """Rate the placements of each turn's piece by their own features."""
    cdef Table table
    cdef int i
    if engine.spec.has_own:
        with gil:
            return rate_with_own(engine, turns, count, ratings)
    for i in range(count):
        engine.kernel.scan(engine.spec, turns[i].board, turns[i].piece, turns[i].weights, &table)
        ratings[i].safe_bits = table.safe_bits
        memcpy(ratings[i].landing, table.landing, sizeof(ratings[i].landing))
        memcpy(ratings[i].utility, table.score, sizeof(ratings[i].utility))
    return 0


cdef int choose_placements(Engine engine, Turn* turns, int count) except -1 nogil:
    """`Kernel.choose_all`, for any features."""
    cdef Rating ratings[OWN_BATCH]
    cdef int i
    if not engine.spec.has_own:
        engine.kernel.choose_all(engine.spec, turns, count)
        return 0
    rate_pieces(engine, turns, count, ratings)
    for i in range(count):
        choose_best(engine.spec, ratings + i, 1, turns + i)
    return 0


cdef int add_next_utility(Engine engine, const Turn* turn, int hand, Rating* rating) except -1 nogil:
    """utility(first) += the greatest utility(second) of any shown piece that can follow, or -inf if none is safe.

    Returns the number of looks at a second piece.
    """
    cdef Board boards[MAX_ACTIONS]
    cdef Turn seconds[2 * MAX_ACTIONS]
    cdef int pieces[2]
    cdef int k, action, count = 0, known = known_next(engine.spec, turn.status, hand, pieces)
    cdef float best
    cdef uint64_t left = rating.safe_bits
    while left:
        action = lowest_bit(left)
        left &= left - 1
        boards[action] = turn.board[0]
        place(engine.spec, boards + action, piece_in_hand(turn.status, hand), action, rating.landing[action])
        for k in range(known):
            seconds[count].board, seconds[count].piece = boards + action, pieces[k]
            seconds[count].weights = turn.weights
            count += 1
    choose_placements(engine, seconds, count)
    left, count = rating.safe_bits, 0
    while left:
        best = -INFINITY
        for k in range(count, count + known):
            if seconds[k].action >= 0:
                best = max(best, seconds[k].utility)
        rating.utility[lowest_bit(left)] += best
        left &= left - 1
        count += known
    return count


cdef int rate_games(Engine engine, const Turn* turns, int count, bint look_ahead, Rating* ratings) except -1 nogil:
    cdef Turn by_hand[OWN_BATCH]
    cdef int i, hand, hands = engine.spec.hands, looks = 0
    for i in range(count):
        for hand in range(hands):
            by_hand[i * hands + hand] = turns[i]
            by_hand[i * hands + hand].piece = piece_in_hand(turns[i].status, hand)
    rate_pieces(engine, by_hand, count * hands, ratings)
    if look_ahead and engine.spec.preview:
        for i in range(count):
            for hand in range(hands):
                looks += add_next_utility(engine, turns + i, hand, ratings + i * hands + hand)
    return looks


cdef int choose_moves(Engine engine, Turn* turns, int count, bint look_ahead) except -1 nogil:
    cdef Rating ratings[OWN_BATCH]
    cdef int i, hands = engine.spec.hands
    if one_scan_ranks(engine.spec, look_ahead):
        engine.kernel.choose_all(engine.spec, turns, count)
        return 0
    cdef int looks = rate_games(engine, turns, count, look_ahead, ratings)
    for i in range(count):
        choose_best(engine.spec, ratings + i * hands, hands, turns + i)
    return looks
