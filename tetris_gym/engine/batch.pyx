"""The loops of the generative model. `states` has a row of bytes for each state.

Each releases the GIL, and trusts its caller for private arrays of the right shapes and types, with contiguous rows.
Most take no memoryviews, since one takes as long to make as a piece to place. Those that place pieces or look ahead
return how often, apart from what they write to `placed`.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine cimport dealing
from tetris_gym.engine.arrays cimport data, integers, row
from tetris_gym.engine.cells cimport describe, write_board
from tetris_gym.engine.dealing cimport deal_first, piece_in_hand
from tetris_gym.engine.game cimport (
    Engine, advance, hand_of, judge, place, placement_of, read_state, read_with_piece, scale_weights, write_state,
)
from tetris_gym.engine.layout cimport MAX_SLOTS, OWN_BATCH, POOL, Board, Game, Kernel, Rating, Spec, Table, Turn
from tetris_gym.engine.ranking cimport choose_best, choose_moves, one_scan_ranks, rate_games

cnp.import_array()

ctypedef struct Seat:
    Game game
    float weights[MAX_SLOTS]
    Py_ssize_t source  # the game's index
    int64_t placed

ctypedef struct Rollout:
    Game game
    Board before         # the board, piece and placement of the last move
    int piece, placement
    bint is_measured     # whether `features` has that move's
    double* total        # where its results go: the sum over t of discount^t * reward_t,
    int64_t* placed      # the pieces,
    uint8_t* end         # the last state,
    float* features      # and the features of the last move


cdef inline void write_features_of(const Spec* spec, const Table* table, int action, float* out) noexcept nogil:
    cdef int k
    for k in range(spec.features):
        out[k] = table.value[spec.slot[k]][action] * spec.unit[k]


cdef inline void seat_turn(const Game* game, const float* weights, Turn* turn) noexcept nogil:
    turn.board, turn.status, turn.piece, turn.weights = &game.board, &game.status, game.status.piece, weights


cdef inline void scan_hands(Engine engine, const Game* game, Table* tables) noexcept nogil:
    cdef int hand
    for hand in range(engine.spec.hands):
        engine.kernel.scan(engine.spec, &game.board, piece_in_hand(&game.status, hand), NULL, tables + hand)


def begin(Engine engine not None, cnp.ndarray states, cnp.ndarray pieces, bint clear):
    """Deal the first piece on each board, or on a `clear` one: a random piece where `pieces` is negative."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)
            if clear:
                memset(&game.board, 0, sizeof(Board))
            deal_first(engine.spec, &game.status, integers(pieces, i)[0])
            judge(engine.spec, engine.kernel, &game)
            write_state(engine.spec, &game, row(states, i))


def deal_again(Engine engine not None, cnp.ndarray states):
    """Put back the piece that each game showed last, and deal anew from its generator."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)
            dealing.deal_again(engine.spec, &game.status)
            game.status.lost = False
            judge(engine.spec, engine.kernel, &game)
            write_state(engine.spec, &game, row(states, i))


def check(Engine engine not None, cnp.ndarray states):
    """Refuse any state that these rules cannot have produced."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)


def unpack(Engine engine not None, cnp.ndarray states, cnp.ndarray boards):
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)
            write_board(engine.spec, &game.board, row(boards, i))


def list_hands(Engine engine not None, cnp.ndarray states, cnp.ndarray pieces):
    cdef Game game
    cdef Py_ssize_t i
    cdef int hand
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)
            for hand in range(engine.spec.hands):
                integers(pieces, i)[hand] = piece_in_hand(&game.status, hand)


def afterstates(
    Engine engine not None, cnp.ndarray states, cnp.ndarray pieces,
    cnp.ndarray boards, cnp.ndarray features, cnp.ndarray lines, cnp.ndarray mask,
):
    """Measure every placement of each piece, the state's own where `pieces` is negative. `boards` may have no rows."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_with_piece(engine, row(states, i), integers(pieces, i)[0], &game)
            describe(
                engine.spec, engine.kernel, &game,
                row(boards, i) if boards.shape[2] else NULL, <float*>row(features, i), integers(lines, i), row(mask, i),
            )


def shortlist(
    Engine engine not None, cnp.ndarray states, cnp.ndarray pieces,
    cnp.ndarray actions, cnp.ndarray rows, cnp.ndarray features, cnp.ndarray lines,
    cnp.ndarray weights, bint look_ahead,
):
    """Fill in the best safe actions, best first. The entries past the last safe one are left alone."""
    cdef const Spec* spec = engine.spec
    cdef float scaled[MAX_SLOTS]
    cdef Game game
    cdef Board after
    cdef Table tables[2]
    cdef Table* table
    cdef Py_ssize_t i, rank
    cdef int action = -1, hand, placement
    cdef bint by_scan = one_scan_ranks(spec, look_ahead)
    scale_weights(spec, <float*>data(weights), scaled)
    looks = 0 if by_scan else order(engine, states, pieces, actions, weights, look_ahead)
    with nogil:
        for i in range(states.shape[0]):
            if not read_with_piece(engine, row(states, i), integers(pieces, i)[0], &game):
                continue
            if by_scan:
                action = engine.kernel.scan(spec, &game.board, game.status.piece, scaled, tables)
            else:
                scan_hands(engine, &game, tables)
            for rank in range(actions.shape[1]):
                if by_scan:
                    action = integers(actions, i)[rank] = engine.kernel.next_best(tables, action) if rank else action
                else:
                    action = integers(actions, i)[rank]
                if action < 0:
                    break
                hand, placement = hand_of(spec, action), placement_of(spec, action)
                table, after = tables + hand, game.board
                integers(lines, i)[rank] = place(
                    spec, &after, piece_in_hand(&game.status, hand), placement, table.landing[placement]
                )
                memcpy(<uint16_t*>row(rows, i) + rank * spec.height, after.rows, spec.height * sizeof(uint16_t))
                write_features_of(spec, table, placement, <float*>row(features, i) + rank * spec.features)
    return looks


def order(
    Engine engine not None, cnp.ndarray states, cnp.ndarray pieces, cnp.ndarray actions,
    cnp.ndarray weights, bint look_ahead,
):
    """Only the actions of a `shortlist`, under any rules and features."""
    cdef const Spec* spec = engine.spec
    cdef float scaled[MAX_SLOTS]
    cdef Game games[OWN_BATCH]
    cdef Turn turns[OWN_BATCH]
    cdef Rating ratings[OWN_BATCH]
    cdef Py_ssize_t sources[OWN_BATCH]
    cdef Py_ssize_t waiting = 0, looks = 0
    cdef Rating* rating
    cdef int i, count, rank
    scale_weights(spec, <float*>data(weights), scaled)
    with nogil:
        while waiting < states.shape[0]:
            count = 0
            while count < OWN_BATCH // spec.hands and waiting < states.shape[0]:
                if read_with_piece(engine, row(states, waiting), integers(pieces, waiting)[0], games + count):
                    seat_turn(games + count, scaled, turns + count)
                    sources[count] = waiting
                    count += 1
                waiting += 1
            looks += rate_games(engine, turns, count, look_ahead, ratings)
            for i in range(count):
                rating = ratings + i * spec.hands
                for rank in range(actions.shape[1]):
                    choose_best(spec, rating, spec.hands, turns + i)
                    if turns[i].action < 0:
                        break
                    integers(actions, sources[i])[rank] = turns[i].action
                    rating[hand_of(spec, turns[i].action)].safe_bits ^= 1ULL << placement_of(spec, turns[i].action)
    return looks


def step(Engine engine not None, cnp.ndarray states, cnp.ndarray actions, cnp.ndarray lines):
    """Play one action in each state that is not lost. An unsafe one loses."""
    cdef const Spec* spec = engine.spec
    cdef Game game
    cdef Table table
    cdef Py_ssize_t i, moves = 0
    cdef int action, piece, placement
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, row(states, i), &game)
            action, integers(lines, i)[0] = integers(actions, i)[0], 0
            piece, placement = piece_in_hand(&game.status, hand_of(spec, action)), placement_of(spec, action)
            engine.kernel.scan(spec, &game.board, piece, NULL, &table)
            moves += not game.status.lost
            if not game.status.lost and (table.safe_bits >> placement) & 1:
                integers(lines, i)[0] = advance(spec, &game, action, table.landing[placement])
                judge(spec, engine.kernel, &game)
            else:
                game.status.lost = True
            write_state(spec, &game, row(states, i))
    return moves


def play(
    Engine engine not None, uint8_t[:, ::1] states, const float[:, :] weights, int64_t[::1] placed, int64_t pieces,
    bint look_ahead,
):
    """Play each game greedily in its row of `weights`, until it is lost or `pieces` more are placed."""
    cdef const Spec* spec = engine.spec
    cdef const Kernel* kernel = engine.kernel
    cdef Seat seats[OWN_BATCH]
    cdef Turn turns[OWN_BATCH]
    cdef Seat* seat
    cdef Py_ssize_t waiting = 0, looks = 0
    cdef int i, playing = 0, seat_count = OWN_BATCH // spec.hands if spec.has_own else POOL
    with nogil:
        while playing or waiting < states.shape[0]:
            # Fill the empty seats.
            while playing < seat_count and waiting < states.shape[0]:
                seat = &seats[playing]
                read_state(engine, &states[waiting, 0], &seat.game)
                scale_weights(spec, &weights[waiting, 0], seat.weights)
                seat.source, seat.placed = waiting, 0
                waiting += 1
                playing += 1
            # Choose a move in every game.
            for i in range(playing):
                seat_turn(&seats[i].game, seats[i].weights, turns + i)
            looks += choose_moves(engine, turns, playing, look_ahead)
            # Make the moves. A game that is over gives its seat to the last one.
            for i in range(playing - 1, -1, -1):
                seat = &seats[i]
                if turns[i].action >= 0 and seat.placed < pieces and not seat.game.status.lost:
                    advance(spec, &seat.game, turns[i].action, turns[i].landing)
                    seat.placed += 1
                    if seat.placed < pieces:
                        continue
                    judge(spec, kernel, &seat.game)
                seat.game.status.lost |= turns[i].action < 0
                write_state(spec, &seat.game, &states[seat.source, 0])
                placed[seat.source] += seat.placed
                playing -= 1
                if i < playing:
                    seats[i] = seats[playing]
    return looks


cdef inline int choose_and_scan(
    Engine engine, const Game* game, const float* weights, bint look_ahead, Table* table, Py_ssize_t* looks
) except -2 nogil:
    """The best action, or -1 where none is safe. The table gets the scan of the piece that it plays."""
    cdef Turn turn
    if one_scan_ranks(engine.spec, look_ahead):
        return engine.kernel.scan(engine.spec, &game.board, game.status.piece, weights, table)
    seat_turn(game, weights, &turn)
    looks[0] += choose_moves(engine, &turn, 1, look_ahead)
    cdef int piece = piece_in_hand(&game.status, hand_of(engine.spec, turn.action))
    engine.kernel.scan(engine.spec, &game.board, piece, NULL, table)
    return turn.action


cdef inline void move_on(
    const Spec* spec, Rollout* rollout, int action, int landing, double worth, const Table* table
) noexcept nogil:
    """Make a move whose reward counts `worth` times. `table` is the scan of its piece, or NULL if there was none."""
    rollout.before, rollout.is_measured = rollout.game.board, table != NULL
    rollout.piece = piece_in_hand(&rollout.game.status, hand_of(spec, action))
    rollout.placement = placement_of(spec, action)
    if table != NULL:
        write_features_of(spec, table, rollout.placement, rollout.features)
    rollout.total[0] += worth * spec.points[advance(spec, &rollout.game, action, landing)]
    rollout.placed[0] += 1


cdef inline void finish(Engine engine, Rollout* rollout, bint lost) noexcept nogil:
    cdef Table table
    if not rollout.is_measured:
        engine.kernel.scan(engine.spec, &rollout.before, rollout.piece, NULL, &table)
        write_features_of(engine.spec, &table, rollout.placement, rollout.features)
    if lost:
        rollout.game.status.lost = True
    else:
        judge(engine.spec, engine.kernel, &rollout.game)
    write_state(engine.spec, &rollout.game, rollout.end)


cdef Py_ssize_t roll_on(
    Engine engine, Rollout* pool, int count, const float* weights, int length, double discount, bint look_ahead
) except -1 nogil:
    """Play rollouts in step, from their second move to their end. Returns the looks at a second piece."""
    cdef const Spec* spec = engine.spec
    cdef Turn turns[POOL]
    cdef Table table
    cdef Py_ssize_t looks = 0
    cdef double worth = discount
    cdef int i, action
    for _ in range(length - 2):
        for i in range(count):
            seat_turn(&pool[i].game, weights, turns + i)
        looks += choose_moves(engine, turns, count, look_ahead)
        # A lost rollout gives its place to the last one.
        for i in range(count - 1, -1, -1):
            if turns[i].action >= 0:
                move_on(spec, pool + i, turns[i].action, turns[i].landing, worth, NULL)
            else:
                finish(engine, pool + i, True)
                count -= 1
                if i < count:
                    pool[i] = pool[count]
        worth *= discount
    # The last move's features are wanted, so it may as well be chosen by a scan.
    for i in range(count):
        action = 0
        if length > 1:
            action = choose_and_scan(engine, &pool[i].game, weights, look_ahead, &table, &looks)
            if action >= 0:
                move_on(spec, pool + i, action, table.landing[placement_of(spec, action)], worth, &table)
        finish(engine, pool + i, action < 0)
    return looks


def rollouts(
    Engine engine not None, const uint8_t[:, ::1] states, const uint8_t[:, ::1] candidates,
    const uint64_t[:, ::1] generators, double[:, :, ::1] returns, int64_t[:, :, ::1] placed,
    uint8_t[:, :, :, ::1] ends, float[:, :, :, ::1] features, const float[::1] weights, int length, double discount,
    bint look_ahead,
):
    """Play each safe candidate and then greedily, `length` pieces in all, once with each of the state's generators.

    `returns` and `placed` start at zero.
    """
    cdef const Spec* spec = engine.spec
    cdef float scaled[MAX_SLOTS]
    cdef Rollout pool[POOL]
    cdef Game start
    cdef Table tables[2]  # for each hand
    cdef Table* table
    cdef Rollout* rollout
    cdef Py_ssize_t i, repeat, looks = 0
    cdef int action, placement, count = 0
    scale_weights(spec, &weights[0], scaled)
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &start)
            if start.status.lost:
                continue
            scan_hands(engine, &start, tables)
            for action in range(spec.hands * spec.actions):
                table, placement = tables + hand_of(spec, action), placement_of(spec, action)
                if not (candidates[i, action] and (table.safe_bits >> placement) & 1):
                    continue
                for repeat in range(generators.shape[1]):
                    rollout = pool + count
                    rollout.game = start
                    rollout.game.status.generator = generators[i, repeat]
                    rollout.total, rollout.placed = &returns[i, action, repeat], &placed[i, action, repeat]
                    rollout.end, rollout.features = &ends[i, action, repeat, 0], &features[i, action, repeat, 0]
                    move_on(spec, rollout, action, table.landing[placement], 1, table)
                    count += 1
                    if count == POOL:
                        looks += roll_on(engine, pool, count, scaled, length, discount, look_ahead)
                        count = 0
        looks += roll_on(engine, pool, count, scaled, length, discount, look_ahead)
    return looks
