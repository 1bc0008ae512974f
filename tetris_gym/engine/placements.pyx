"""Episodes of the game in which an action is a placement: how each begins, moves, is shown and is stored."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.arrays cimport data, new_array
from tetris_gym.engine.cells cimport describe, write_afterstates, write_bits, write_board
from tetris_gym.engine.episodes cimport Episodes
from tetris_gym.engine.game cimport Engine, advance, deal_first, read_state, scramble, write_state
from tetris_gym.engine.layout cimport MAX_ACTIONS, Board, Game, Kernel, Spec, Status, Table

import math

import numpy as np

from tetris_gym.engine import own_features
from tetris_gym.errors import Refusal
from tetris_gym.rules import PIECES

cnp.import_array()

OBSERVATIONS = ("features", "board", "afterstates")
NUMBER, FLAG = ((), np.int64), ((), np.bool_)

cdef enum Observation:  # in the order of OBSERVATIONS
    FEATURES, BOARD, AFTERSTATES

cdef enum:  # the fields, in the order in which they are declared
    MASK, PIECE, LINES, ILLEGAL, OBSERVED, OBSERVED_PIECE

ctypedef struct Episode:
    Game game
    uint64_t safe_bits               # the last scan's verdicts, which the next step needs
    uint16_t landing[MAX_ACTIONS]
    bint illegal                     # whether the last action was unsafe


cdef inline void begin(const Spec* spec, Episode* episode, int piece) noexcept nogil:
    memset(&episode.game.board, 0, sizeof(Board))
    episode.safe_bits = 0
    episode.illegal = False
    deal_first(spec, &episode.game.status, piece)


def observation_parts(Engine engine not None, observation):
    """The arrays of one game's observation, each as `name: (shape, dtype)`."""
    if not isinstance(observation, str) or observation not in OBSERVATIONS:
        raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {observation!r}")
    cdef const Spec* spec = engine.spec
    if observation == "features":
        return {"features": ((spec.actions, spec.features), np.float32)}
    if observation == "board":
        return {"board": ((spec.height, spec.width), np.uint8), "piece": NUMBER}
    return {"afterstates": ((spec.actions, spec.height, spec.width), np.uint8)}


@cython.final
cdef class PlacementEpisodes(Episodes):
    """After `reset` or `restore`, the games must be shown before they can move."""

    cdef readonly Engine engine
    cdef const Spec* spec
    cdef const Kernel* kernel
    cdef Episode* episodes
    cdef Observation observation
    cdef Py_ssize_t observation_bytes, state_bytes

    def __cinit__(self, count, max_steps, jobs, Engine engine not None, observation):
        parts = observation_parts(engine, observation)
        cdef const Spec* spec = engine.spec
        self.engine, self.spec, self.kernel = engine, spec, engine.kernel
        self.observation = OBSERVATIONS.index(observation)
        self.needs_python = spec.has_own and self.observation == FEATURES
        facts = {"action_mask": ((spec.actions,), np.int8), "piece": NUMBER, "lines": NUMBER, "illegal_action": FLAG}
        self.declare(spec.actions, facts, parts)

        shape, dtype = parts[observation]
        self.observation_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        self.state_bytes = sizeof(Status) + spec.height * sizeof(uint16_t)
        self.episodes = <Episode*>PyMem_Calloc(max(self.count, 1), sizeof(Episode))
        if self.episodes == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.episodes)

    def __reduce__(self):
        arguments = self.count, self.max_steps, self.jobs, self.engine, OBSERVATIONS[self.observation]
        return PlacementEpisodes, arguments, (self.states(), self.clocks()) if self.started else None

    def __setstate__(self, saved):
        states, clocks = saved
        self.restore(states, None, clocks)
        self.run(None)

    cdef void restart(self, Py_ssize_t i) noexcept nogil:
        begin(self.spec, self.episodes + i, -1)

    cdef double move(self, Py_ssize_t i, int action) noexcept nogil:
        cdef Episode* episode = self.episodes + i
        episode.illegal = not (episode.safe_bits >> action) & 1
        episode.game.status.lost = episode.illegal
        if episode.illegal:
            return 0
        return advance(self.spec, &episode.game, action, episode.landing[action])

    cdef bint show(self, Py_ssize_t i, uint8_t** memory) noexcept nogil:
        cdef const Spec* spec = self.spec
        cdef Episode* episode = self.episodes + i
        cdef Game* game = &episode.game
        cdef uint8_t* observed = memory[<int>OBSERVED] + i * self.observation_bytes
        cdef Table table
        self.kernel.scan(spec, &game.board, game.status.piece, NULL, &table)
        if game.status.lost:
            table.safe_bits = table.actions = 0
        game.status.lost = table.safe_bits == 0
        episode.safe_bits = table.safe_bits
        memcpy(episode.landing, table.landing, sizeof(episode.landing))

        write_bits(table.safe_bits, spec.actions, memory[<int>MASK] + i * spec.actions)
        (<int64_t*>memory[<int>PIECE])[i] = game.status.piece
        (<int64_t*>memory[<int>LINES])[i] = game.status.lines
        memory[<int>ILLEGAL][i] = episode.illegal
        if self.observation == FEATURES:
            self.kernel.write_features(spec, &table, <float*>observed)
        elif self.observation == BOARD:
            write_board(spec, &game.board, observed)
            (<int64_t*>memory[<int>OBSERVED_PIECE])[i] = game.status.piece
        else:
            write_afterstates(spec, &game.board, game.status.piece, &table, observed)
        return game.status.lost

    cdef int complete(self, cnp.ndarray observed, games) except -1:
        states = np.frombuffer(self.states(), np.uint8).reshape(self.count, self.state_bytes)[games]
        features = observed[games]
        own_features.fill(self.engine, states, np.full(len(states), -1, np.int64), features, None)
        observed[games] = features
        return 0

    cdef int begin_at(self, Episode* episode, seed, const Game* position, int piece) except -1:
        cdef Table table
        if seed is not None:
            episode.game.status.generator = scramble(seed)
        begin(self.spec, episode, piece)
        if position != NULL:
            episode.game.board = position.board
            self.kernel.scan(self.spec, &position.board, episode.game.status.piece, NULL, &table)
            if table.safe_bits == 0:
                raise Refusal(f"piece {PIECES[episode.game.status.piece]} has no safe placement on this board")
        return 0

    def reset(self, games, list seeds not None, bytes position, int piece):
        """Begin these games, all or none of them: with a new generator where there is a seed, on the board of
        `position` if there is one, and with `piece` unless that is negative."""
        cdef Episode trial
        cdef Game given
        cdef Py_ssize_t i
        self.check_idle()
        if position is not None:
            read_state(self.engine, <const uint8_t*><char*>position, &given)
            for i in games:
                trial = self.episodes[i]
                self.begin_at(&trial, seeds[i], &given, piece)
        for i in games:
            self.begin_at(self.episodes + i, seeds[i], NULL if position is None else &given, piece)
            self.set_clock(i, 0, False)

    def reseed(self, list seeds not None):
        """Give each game a new generator."""
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            self.episodes[i].game.status.generator = scramble(seeds[i])

    def masks(self):
        cdef cnp.ndarray masks = new_array(2, self.fields[<int>MASK].shape, cnp.NPY_BOOL)
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            write_bits(self.episodes[i].safe_bits, self.actions, data(masks) + i * self.actions)
        return masks

    def first_afterstates(self):
        """The boards, features, lines and mask of the first game's afterstates."""
        cdef cnp.npy_intp[3] board_shape = [self.actions, self.spec.height, self.spec.width]
        cdef cnp.npy_intp[2] feature_shape = [self.actions, self.spec.features]
        cdef cnp.npy_intp actions = self.actions
        cdef cnp.ndarray boards = new_array(3, board_shape, cnp.NPY_UINT8)
        cdef cnp.ndarray features = new_array(2, feature_shape, cnp.NPY_FLOAT32)
        cdef cnp.ndarray lines = new_array(1, &actions, cnp.NPY_INT64)
        cdef cnp.ndarray mask = new_array(1, &actions, cnp.NPY_BOOL)
        self.check_idle()
        describe(
            self.spec, self.kernel, &self.episodes[0].game, -1,
            data(boards), <float*>data(features), <int64_t*>data(lines), data(mask),
        )
        if self.spec.has_own:
            self.complete(features[None], slice(1))
        return boards, features, lines, mask

    def states(self):
        """The bytes of a state array."""
        cdef bytes states = PyBytes_FromStringAndSize(NULL, self.count * self.state_bytes)
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            write_state(self.spec, &self.episodes[i].game, <uint8_t*><char*>states + i * self.state_bytes)
        return states

    def restore(self, bytes states not None, list seeds, bytes clocks):
        """Take over stored states, all or none of them, with new generators if there are seeds."""
        cdef const uint8_t* source = <const uint8_t*><char*>states
        cdef Episode* episode
        cdef Game trial
        cdef int64_t steps = 0
        cdef Py_ssize_t i, clock_bytes = sizeof(int64_t)
        cdef bint clocks_fit = clocks is None or len(clocks) == self.count * clock_bytes
        if len(states) != self.count * self.state_bytes or not clocks_fit:
            raise Refusal(f"the state is damaged, or does not hold {self.count} game(s) of {self.engine.rules}")
        for i in range(self.count):
            read_state(self.engine, source + i * self.state_bytes, &trial)
        self.check_idle()
        for i in range(self.count):
            episode = self.episodes + i
            read_state(self.engine, source + i * self.state_bytes, &episode.game)
            if seeds is not None and seeds[i] is not None:
                episode.game.status.generator = scramble(seeds[i])
            episode.safe_bits = 0
            episode.illegal = False
            if clocks is not None:
                memcpy(&steps, <char*>clocks + i * clock_bytes, clock_bytes)
            self.set_clock(i, steps, episode.game.status.lost)
