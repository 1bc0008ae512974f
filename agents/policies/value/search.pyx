"""Chooses placements by the values of their afterstates, whatever computes those."""

cimport cython
from libc.math cimport INFINITY, floor, ldexp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from tetris_gym.engine.game cimport Engine, advance, judge, place, read_state, scale_weights, write_state
from tetris_gym.engine.layout cimport MAX_ACTIONS, MAX_SLOTS, Game, Table


cdef double CLOSE = 0.5  # values within this of the least are worth a deeper look

# The shortlisted placements of one piece.
ctypedef struct Options:
    Table table
    int count
    int actions[MAX_ACTIONS]
    int32_t values[MAX_ACTIONS]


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

    Where that value is more than `foresight` above the empty board's, the close rivals are judged a piece deeper.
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
        """The sum over the seven pieces of exp(the least value that it reaches), or of 1 if it loses."""
        cdef Options options
        cdef double total = 0
        cdef int piece
        for piece in range(7):
            self.shortlist(engine, board, piece, &options)
            if options.count:
                total += risk_of(min(options.values[least(&options)], 0) * <double>self.evaluator.unit)
            else:
                total += 1
        return total

    cdef int look_ahead(self, Engine engine, const Game* game, const Options* options, int first) noexcept nogil:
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

    cdef inline int best(self, Engine engine, const Game* game, double alarm, Options* options) noexcept nogil:
        """The place of the best of the `options`, which it fills in; or -1 if no placement is safe."""
        self.shortlist(engine, &game.board, game.status.piece, options)
        if not options.count:
            return -1
        cdef int first = least(options)
        return self.look_ahead(engine, game, options, first) if options.values[first] > alarm else first

    cdef double alarm(self, Engine engine):
        """The value above which it looks ahead."""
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
        cdef Options options
        cdef Py_ssize_t i
        cdef int k
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                k = self.best(engine, &game, alarm, &options)
                actions[i] = options.actions[k] if k >= 0 else -1
                values[i] = <float>options.values[k] * self.evaluator.unit if k >= 0 else 0

    def play(self, Engine engine not None, uint8_t[:, ::1] states, int64_t[::1] placed, int64_t pieces):
        """Play each game until it is lost or `pieces` more are placed."""
        cdef double alarm = self.alarm(engine)
        cdef Game game
        cdef Options options
        cdef int64_t count
        cdef Py_ssize_t i
        cdef int k
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                count = 0
                while count < pieces and not game.status.lost:
                    k = self.best(engine, &game, alarm, &options)
                    if k < 0:
                        break
                    advance(engine.spec, &game, options.actions[k], options.table.landing[options.actions[k]])
                    count += 1
                judge(engine.spec, engine.kernel, &game)
                placed[i] += count
                write_state(engine.spec, &game, &states[i, 0])
