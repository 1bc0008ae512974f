"""The loops of the generative model. Each releases the GIL; `states` is a state array viewed as rows of bytes."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from tetris_gym.engine.cells cimport describe, write_board
from tetris_gym.engine.game cimport (
    Engine, advance, deal, deal_first, judge, piece_in_hand, place, put_back, read_state, scale_weights, write_state,
)
from tetris_gym.engine.layout cimport MAX_SLOTS, OWN_BATCH, Board, Game, Kernel, Rating, Spec, Table, Turn
from tetris_gym.engine.ranking cimport choose_best, choose_moves, rate_games


cdef enum:
    SEATS = 8  # games that take turns, so that they can share a vector

ctypedef struct Seat:
    Game game
    float weights[MAX_SLOTS]
    Py_ssize_t source  # the game's index
    int64_t placed


cdef inline void write_features_of(const Spec* spec, const Table* table, int action, float* out) noexcept nogil:
    cdef int k
    for k in range(spec.features):
        out[k] = table.value[spec.slot[k]][action] * spec.unit[k]


cdef inline int read_with_piece(Engine engine, const uint8_t* state, int piece, Game* game) except -1 nogil:
    """Read a state, with `piece` in the place of its own unless that is negative. Returns whether it may move."""
    read_state(engine, state, game)
    if piece >= 0:
        game.status.piece, game.status.lost = piece, False
    return not game.status.lost


def begin(Engine engine not None, uint8_t[:, ::1] states, const int64_t[::1] pieces):
    """Deal the first piece on each board, a random one where `pieces` is negative."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            deal_first(engine.spec, &game.status, pieces[i])
            judge(engine.spec, engine.kernel, &game)
            write_state(engine.spec, &game, &states[i, 0])


def deal_again(Engine engine not None, uint8_t[:, ::1] states):
    """Put each game's piece back, and deal anew from its generator."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            put_back(engine.spec, &game.status)
            deal(engine.spec, &game.status)
            game.status.lost = False
            judge(engine.spec, engine.kernel, &game)
            write_state(engine.spec, &game, &states[i, 0])


def check(Engine engine not None, const uint8_t[:, ::1] states):
    """Refuse any state that these rules cannot have produced."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)


def unpack(Engine engine not None, const uint8_t[:, ::1] states, uint8_t[:, :, ::1] boards):
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            write_board(engine.spec, &game.board, &boards[i, 0, 0])


def afterstates(
    Engine engine not None, const uint8_t[:, ::1] states, const int64_t[::1] pieces,
    uint8_t[:, :, :, ::1] boards, float[:, :, ::1] features, int64_t[:, ::1] lines, uint8_t[:, ::1] mask,
):
    """Measure every placement of each piece, the state's own where `pieces` is negative. `boards` may have no rows."""
    cdef Game game
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            describe(
                engine.spec, engine.kernel, &game, pieces[i],
                &boards[i, 0, 0, 0] if boards.shape[2] else NULL, &features[i, 0, 0], &lines[i, 0], &mask[i, 0],
            )


def shortlist(
    Engine engine not None, const uint8_t[:, ::1] states, const int64_t[::1] pieces,
    int64_t[:, ::1] actions, uint16_t[:, :, ::1] rows, float[:, :, ::1] features, int64_t[:, ::1] lines,
    const float[::1] weights,
):
    """Fill in the best safe placements, best first. The entries past the last safe one are left alone."""
    cdef const Spec* spec = engine.spec
    cdef float scaled[MAX_SLOTS]
    cdef Game game
    cdef Board after
    cdef Table table
    cdef Py_ssize_t i, rank
    cdef int action, piece
    scale_weights(spec, &weights[0], scaled)
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            if game.status.lost and pieces[i] < 0:
                continue
            piece = pieces[i] if pieces[i] >= 0 else game.status.piece
            action = engine.kernel.scan(spec, &game.board, piece, scaled, &table)
            for rank in range(actions.shape[1]):
                if action < 0:
                    break
                after = game.board
                actions[i, rank] = action
                lines[i, rank] = place(spec, &after, piece, action, table.landing[action])
                memcpy(&rows[i, rank, 0], after.rows, spec.height * sizeof(uint16_t))
                write_features_of(spec, &table, action, &features[i, rank, 0])
                action = engine.kernel.next_best(&table, action)


def order(
    Engine engine not None, const uint8_t[:, ::1] states, const int64_t[::1] pieces, int64_t[:, ::1] actions,
    const float[::1] weights, bint look_ahead,
):
    """The actions of a `shortlist`, where one scan cannot tell them."""
    cdef const Spec* spec = engine.spec
    cdef float scaled[MAX_SLOTS]
    cdef Game games[OWN_BATCH]
    cdef Turn turns[OWN_BATCH]
    cdef Rating ratings[OWN_BATCH]
    cdef Py_ssize_t sources[OWN_BATCH]
    cdef Py_ssize_t waiting = 0
    cdef Rating* rating
    cdef int i, count, rank, hand
    scale_weights(spec, &weights[0], scaled)
    with nogil:
        while waiting < states.shape[0]:
            count = 0
            while count < OWN_BATCH // spec.hands and waiting < states.shape[0]:
                if read_with_piece(engine, &states[waiting, 0], pieces[waiting], games + count):
                    turns[count].board, turns[count].weights = &games[count].board, scaled
                    turns[count].piece = games[count].status.piece
                    sources[count] = waiting
                    count += 1
                waiting += 1
            rate_games(engine, turns, count, look_ahead, ratings)
            for i in range(count):
                rating = ratings + i * spec.hands
                for rank in range(actions.shape[1]):
                    choose_best(spec, rating, spec.hands, turns + i)
                    if turns[i].action < 0:
                        break
                    actions[sources[i], rank] = turns[i].action
                    hand = turns[i].action >= spec.actions
                    rating[hand].safe_bits ^= 1ULL << (turns[i].action - hand * spec.actions)


def outcomes(
    Engine engine not None, const uint8_t[:, ::1] states, const int64_t[::1] pieces,
    const int64_t[:, ::1] actions, uint16_t[:, :, ::1] rows, float[:, :, ::1] features, int64_t[:, ::1] lines,
):
    """The rest of a `shortlist`, for the actions from `order`."""
    cdef const Spec* spec = engine.spec
    cdef Game game
    cdef Board after
    cdef Table tables[2]
    cdef Py_ssize_t i, rank
    cdef int hand, placement, piece
    with nogil:
        for i in range(states.shape[0]):
            read_with_piece(engine, &states[i, 0], pieces[i], &game)
            for hand in range(spec.hands):
                engine.kernel.scan(spec, &game.board, piece_in_hand(&game.status, hand), NULL, tables + hand)
            for rank in range(actions.shape[1]):
                if actions[i, rank] < 0:
                    break
                hand = actions[i, rank] >= spec.actions
                placement, piece = actions[i, rank] - hand * spec.actions, piece_in_hand(&game.status, hand)
                after = game.board
                lines[i, rank] = place(spec, &after, piece, placement, tables[hand].landing[placement])
                memcpy(&rows[i, rank, 0], after.rows, spec.height * sizeof(uint16_t))
                write_features_of(spec, tables + hand, placement, &features[i, rank, 0])


def step(Engine engine not None, uint8_t[:, ::1] states, const int64_t[::1] actions, int64_t[::1] lines):
    """Play one action in each state. An unsafe one loses."""
    cdef const Spec* spec = engine.spec
    cdef Game game
    cdef Table table
    cdef Py_ssize_t i
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &game)
            engine.kernel.scan(spec, &game.board, game.status.piece, NULL, &table)
            if not game.status.lost and (table.safe_bits >> actions[i]) & 1:
                lines[i] = advance(spec, &game, actions[i], table.landing[actions[i]])
                judge(spec, engine.kernel, &game)
            else:
                game.status.lost = True
            write_state(spec, &game, &states[i, 0])


def play(
    Engine engine not None, uint8_t[:, ::1] states, const float[:, :] weights, int64_t[::1] placed, int64_t pieces
):
    """Play each game greedily in its row of `weights`, until it is lost or `pieces` more are placed."""
    cdef const Spec* spec = engine.spec
    cdef const Kernel* kernel = engine.kernel
    cdef Seat seats[OWN_BATCH]
    cdef Turn turns[OWN_BATCH]
    cdef Seat* seat
    cdef Py_ssize_t waiting = 0
    cdef int i, playing = 0, seat_count = OWN_BATCH if spec.has_own else SEATS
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
                turns[i].board, turns[i].weights = &seats[i].game.board, seats[i].weights
                turns[i].piece = seats[i].game.status.piece
            if spec.has_own:
                choose_moves(engine, turns, playing)
            else:
                kernel.choose_all(spec, turns, playing)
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


def rollouts(
    Engine engine not None, const uint8_t[:, ::1] states, const uint8_t[:, ::1] candidates,
    const uint64_t[:, ::1] generators, double[:, :, ::1] returns, int64_t[:, :, ::1] placed,
    uint8_t[:, :, :, ::1] ends, float[:, :, :, ::1] features, const float[::1] weights, int length, double discount,
):
    """Play each safe candidate and then greedily, `length` pieces in all, once with each of the state's generators."""
    cdef const Spec* spec = engine.spec
    cdef const Kernel* kernel = engine.kernel
    cdef float scaled[MAX_SLOTS]
    cdef Game start, game
    cdef Table first
    cdef Table later[2]  # the scan that finds a loss must not overwrite the last placement's features
    cdef Table* table
    cdef Py_ssize_t i, repeat
    cdef int candidate, action, following, pieces
    cdef double total, worth
    scale_weights(spec, &weights[0], scaled)
    with nogil:
        for i in range(states.shape[0]):
            read_state(engine, &states[i, 0], &start)
            kernel.scan(spec, &start.board, start.status.piece, NULL, &first)
            for candidate in range(spec.actions):
                if start.status.lost or not (candidates[i, candidate] and (first.safe_bits >> candidate) & 1):
                    continue
                for repeat in range(generators.shape[1]):
                    game = start
                    game.status.generator = generators[i, repeat]
                    table, action = &first, candidate
                    total = 0  # the sum over t of discount^t * lines_t
                    worth = 1  # discount^t
                    pieces = 0
                    while True:
                        total += worth * advance(spec, &game, action, table.landing[action])
                        worth *= discount
                        pieces += 1
                        if pieces == length:
                            judge(spec, kernel, &game)
                            break
                        following = kernel.scan(spec, &game.board, game.status.piece, scaled, &later[pieces & 1])
                        if following < 0:
                            game.status.lost = True
                            break
                        table, action = &later[pieces & 1], following
                    returns[i, candidate, repeat] = total
                    placed[i, candidate, repeat] = pieces
                    write_state(spec, &game, &ends[i, candidate, repeat, 0])
                    write_features_of(spec, table, action, &features[i, candidate, repeat, 0])
