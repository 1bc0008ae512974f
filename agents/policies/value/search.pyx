"""Chooses placements by the values of their afterstates, whatever computes those."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from tetris_gym.engine.game cimport Engine, advance, judge, place, read_state, scale_weights, write_state
from tetris_gym.engine.layout cimport MAX_ACTIONS, MAX_SLOTS, Game, Table


cdef class Evaluator:
    """Gives a board a value, as a whole number of `unit`. Less is better. Threads may call `value` at once."""

    cdef int32_t value(self, const Spec* spec, const Board* board) noexcept nogil:
        return 0


@cython.final
cdef class ShortlistSearch:
    """Of the `candidates` best placements by the linear `weights`, plays the one with the afterstate of least value."""

    cdef Evaluator evaluator
    cdef float weights[MAX_SLOTS]
    cdef int candidates

    def __cinit__(self, Evaluator evaluator not None, weights, int candidates):
        self.evaluator, self.candidates = evaluator, candidates
        for k, weight in enumerate(weights):
            self.weights[k] = weight

    cdef inline int shortlist(self, Engine engine, const Game* game, Table* table, int* actions) noexcept nogil:
        """List the best safe actions by the weights, best first, and return their number."""
        cdef float scaled[MAX_SLOTS]
        scale_weights(engine.spec, self.weights, scaled)
        cdef int action = engine.kernel.scan(engine.spec, &game.board, game.status.piece, scaled, table)
        cdef int count = 0
        while action >= 0:
            actions[count] = action
            count += 1
            if count == self.candidates:
                break
            action = engine.kernel.next_best(table, action)
        return count

    cdef int best_action(self, Engine engine, const Game* game, Table* table, int32_t* least) noexcept nogil:
        """The shortlisted action of least value, the earlier of equal ones; or -1 if none is safe."""
        cdef int actions[MAX_ACTIONS]
        cdef Board after
        cdef int32_t value
        cdef int k, chosen = -1
        for k in range(self.shortlist(engine, game, table, actions)):
            after = game.board
            place(engine.spec, &after, game.status.piece, actions[k], table.landing[actions[k]])
            value = self.evaluator.value(engine.spec, &after)
            if k == 0 or value < least[0]:
                chosen = actions[k]
                least[0] = value
        return chosen

    def choose(self, Engine engine not None, const uint8_t[:, ::1] states, int64_t[::1] actions, float[::1] values):
        """The best action for each state's piece and its afterstate's value, or -1 and 0 where none is safe."""
        cdef Game game
        cdef Table table
        cdef int32_t least
        cdef Py_ssize_t i
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                least = 0
                actions[i] = self.best_action(engine, &game, &table, &least)
                values[i] = <float>least * self.evaluator.unit

    def play(self, Engine engine not None, uint8_t[:, ::1] states, int64_t[::1] placed, int64_t pieces):
        """Play each game until it is lost or `pieces` more are placed."""
        cdef Game game
        cdef Table table
        cdef int32_t least = 0
        cdef int64_t count
        cdef Py_ssize_t i
        cdef int action
        with nogil:
            for i in range(states.shape[0]):
                read_state(engine, &states[i, 0], &game)
                count = 0
                while count < pieces and not game.status.lost:
                    action = self.best_action(engine, &game, &table, &least)
                    if action < 0:
                        break
                    advance(engine.spec, &game, action, table.landing[action])
                    count += 1
                judge(engine.spec, engine.kernel, &game)
                placed[i] += count
                write_state(engine.spec, &game, &states[i, 0])
