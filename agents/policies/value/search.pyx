"""Chooses placements by the values of their afterstates, whatever computes those."""

cimport cython
from libc.math cimport INFINITY, floor, ldexp
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memset

from tetris_gym.engine.dealing cimport known_next, piece_in_hand
from tetris_gym.engine.game cimport Engine, advance, judge, place, read_state, scale_weights, write_state
from tetris_gym.engine.layout cimport MAX_ACTIONS, MAX_SLOTS, Game, Table


cdef double CLOSE = 0.5  # values within this of the least are worth a deeper look

# The shortlisted placements of one piece.
ctypedef struct Options:
    Table table
    int count
    int actions[MAX_ACTIONS]
    int32_t values[MAX_ACTIONS]

ctypedef struct Move:
    int action, landing  # the action is -1 where none is safe
    int32_t value        # of its afterstate


cdef class Evaluator:
    """Gives a board a value, as a whole number of `unit`. Less is better. Threads may call `value` at once."""

    cdef int32_t value(self, const Spec* spec, const Board* board) noexcept nogil:
        return 0


cdef inline Board afterstate(
    Engine engine, const Board* board, int piece, const Options* options, int k
) noexcept nogil:
    cdef Board after = board[0]
    place(engine.spec, &after, piece, options.actions[k], options.table.landing[options.actions[k]])
    return after


cdef inline Move move_of(const Options* options, int k) noexcept nogil:
    return Move(options.actions[k], options.table.landing[options.actions[k]], options.values[k])


cdef inline int least(const Options* options) noexcept nogil:
    """The place of the least value, and the earlier of equal ones."""
    cdef int k, found = 0
    for k in range(1, options.count):
        if options.values[k] < options.values[found]:
            found = k
    return found


cdef inline double risk_of(double value) noexcept nogil:
    """exp(value) to 0.3%, in arithmetic that every machine rounds alike: 2^(n + f) with a parabola for 2^f."""
    cdef double power = value * 1.4426950408889634, whole = floor(power), f = power - whole
    return ldexp(1 + f * (0.6565 + 0.3435 * f), <int>whole)


@cython.final
cdef class ShortlistSearch:
    """Of the `candidates` best placements by the linear `weights`, plays the one with the afterstate of least value.

    With a preview, a placement is judged by the least value that the next shown piece can then reach. Without one,
    where the least value is more than `foresight` above the empty board's, its close rivals are judged over all pieces.
    """

    cdef Evaluator evaluator
    cdef float weights[MAX_SLOTS]
    cdef int candidates
    cdef double foresight

    def __cinit__(self, Evaluator evaluator not None, weights, int candidates, double foresight):
        self.evaluator, self.candidates, self.foresight = evaluator, candidates, foresight
        for k, weight in enumerate(weights):
            self.weights[k] = weight

    cdef inline void shortlist(self, Engine engine, const Board* board, int piece, Options* options) noexcept nogil:
        """List the best safe actions by the weights, best first, with the values of their afterstates."""
        cdef float scaled[MAX_SLOTS]
        cdef Board after
        scale_weights(engine.spec, self.weights, scaled)
        cdef int k, action = engine.kernel.scan(engine.spec, board, piece, scaled, &options.table)
        options.count = 0
        while action >= 0:
            options.actions[options.count] = action
            options.count += 1
            if options.count == self.candidates:
                break
            action = engine.kernel.next_best(&options.table, action)
        for k in range(options.count):
            after = afterstate(engine, board, piece, options, k)
            options.values[k] = self.evaluator.value(engine.spec, &after)

    cdef double risk_after_any_piece(self, Engine engine, const Board* board) noexcept nogil:
        """The sum over the rules' pieces of exp(the least value that it reaches), or of 1 if it loses."""
        cdef Options options
        cdef double total = 0
        cdef int piece
        for piece in range(7):
            if not (engine.spec.full_bag >> piece) & 1:
                continue
            self.shortlist(engine, board, piece, &options)
            if options.count:
                total += risk_of(min(options.values[least(&options)], 0) * <double>self.evaluator.unit)
            else:
                total += 1
        return total

    cdef int foresee(self, Engine engine, const Game* game, const Options* options, int first) noexcept nogil:
        """The option of least risk after the next piece, among `first` and those nearly as good."""
        cdef double risk, least_risk = INFINITY, bar = options.values[first] + CLOSE / self.evaluator.unit
        cdef Board after
        cdef int k, chosen = first, rivals = 0
        for k in range(options.count):
            rivals += options.values[k] <= bar
        if rivals == 1:
            return first
        for k in range(options.count):
            if options.values[k] <= bar:
                after = afterstate(engine, &game.board, game.status.piece, options, k)
                risk = self.risk_after_any_piece(engine, &after)
                if risk < least_risk:
                    chosen, least_risk = k, risk
        return chosen

    cdef int32_t value_after_shown(self, Engine engine, const Game* game, int hand, const Board* board) noexcept nogil:
        """The least value that a shown piece can reach on `board`, after the piece in `hand`."""
        cdef Options options
        cdef int pieces[2]
        cdef int32_t found = INT32_MAX
        cdef int k
        for k in range(known_next(engine.spec, &game.status, hand, pieces)):
            self.shortlist(engine, board, pieces[k], &options)
            if options.count:
                found = min(found, options.values[least(&options)])
        return found

    cdef Move best_with_preview(self, Engine engine, const Game* game) noexcept nogil:
        cdef Options options
        cdef Board after
        cdef Move move = Move(-1, 0, 0)
        cdef int32_t later, least_later = INT32_MAX
        cdef int hand, k, piece
        for hand in range(engine.spec.hands):
            piece = piece_in_hand(&game.status, hand)
            self.shortlist(engine, &game.board, piece, &options)
            for k in range(options.count):
                after = afterstate(engine, &game.board, piece, &options, k)
                later = self.value_after_shown(engine, game, hand, &after)
                # Two orders of the same placements tie, and then the safer first one is played.
                if move.action < 0 or later < least_later or (later == least_later and options.values[k] < move.value):
                    move, least_later = move_of(&options, k), later
                    move.action += hand * engine.spec.actions
        return move

    cdef inline Move best(self, Engine engine, const Game* game, double alarm) noexcept nogil:
        cdef Options options
        if engine.spec.preview:
            return self.best_with_preview(engine, game)
        self.shortlist(engine, &game.board, game.status.piece, &options)
        if not options.count:
            return Move(-1, 0, 0)
        cdef int k = least(&options)
        return move_of(&options, self.foresee(engine, game, &options, k) if options.values[k] > alarm else k)

    cdef double alarm(self, Engine engine):
        """The value above which it uses foresight."""
        cdef Board empty
        memset(&empty, 0, sizeof(Board))
        return self.evaluator.value(engine.spec, &empty) + self.foresight / self.evaluator.unit

    def evaluate(self, Engine engine not None, const uint8_t[:, ::1] states, float[::1] values):
        """The value of each state's board as it stands."""
        cdef Game game
        cdef Py_ssize_t i
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                values[i] = <float>self.evaluator.value(engine.spec, &game.board) * self.evaluator.unit

    def choose(self, Engine engine not None, const uint8_t[:, ::1] states, int64_t[::1] actions, float[::1] values):
        """The best action for each state's piece and its afterstate's value, or -1 and 0 where none is safe."""
        cdef double alarm = self.alarm(engine)
        cdef Game game
        cdef Move move
        cdef Py_ssize_t i
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                move = self.best(engine, &game, alarm)
                actions[i], values[i] = move.action, <float>move.value * self.evaluator.unit

    def play(self, Engine engine not None, uint8_t[:, ::1] states, int64_t[::1] placed, int64_t pieces):
        """Play each game until it is lost or `pieces` more are placed."""
        cdef double alarm = self.alarm(engine)
        cdef Game game
        cdef Move move
        cdef int64_t count
        cdef Py_ssize_t i
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                count = 0
                while count < pieces and not game.status.lost:
                    move = self.best(engine, &game, alarm)
                    if move.action < 0:
                        break
                    advance(engine.spec, &game, move.action, move.landing)
                    count += 1
                judge(engine.spec, engine.kernel, &game)
                placed[i] += count
                write_state(engine.spec, &game, &states[i, 0])
