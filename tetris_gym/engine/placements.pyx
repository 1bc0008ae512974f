"""Episodes of the game in which an action is a placement: how each begins, moves, is shown and is stored."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.arrays cimport data, new_array, row
from tetris_gym.engine.cells cimport describe, write_afterstates, write_bits, write_board
from tetris_gym.engine.dealing cimport deal_first, piece_in_hand, scramble
from tetris_gym.engine.episodes cimport BLOCK, MAX_FIELDS, Episodes, prefetch
from tetris_gym.engine.game cimport Engine, advance, hand_of, judge, placement_of, read_state, write_state
from tetris_gym.engine.images cimport CELL, Canvas, canvas_for, draw_game
from tetris_gym.engine.layout cimport MAX_ACTIONS, NO_PIECE, Board, Game, Kernel, Spec, Status, Table

import math

import numpy as np

from tetris_gym.engine import own_features
from tetris_gym.engine.game import bare_engine
from tetris_gym.errors import Refusal
from tetris_gym.rules import PIECES

cnp.import_array()

OBSERVATIONS = ("features", "board", "afterstates", "image")
NUMBER, FLAG = ((), np.int64), ((), np.bool_)

cdef enum Observation:  # in the order of OBSERVATIONS
    FEATURES, BOARD, AFTERSTATES, IMAGE

cdef enum:
    MOST_PREFETCHED = 4096  # bytes of one observation
    CACHE = 1 << 20         # about the bytes that a core has to itself

cdef enum:  # the fields that all rules have, in the order in which they are declared
    MASK, PIECE, LINES, ILLEGAL

# The numbers of the other facts, or 0 for one that these rules lack; and of the observation's first part.
ctypedef struct Fields:
    int queue, held, score, observed

ctypedef struct Episode:
    Game game
    bint illegal                     # whether the last action was unsafe
    uint64_t safe_bits[2]            # for each hand: the last scan's verdicts, which the next step needs
    uint16_t landing[2][MAX_ACTIONS]


cdef inline void begin(const Spec* spec, Episode* episode, int piece) noexcept nogil:
    memset(&episode.game.board, 0, sizeof(Board))
    episode.safe_bits[0] = episode.safe_bits[1] = 0
    episode.illegal = False
    deal_first(spec, &episode.game.status, piece)


cdef inline void write_number(uint8_t** memory, int field, Py_ssize_t i, int64_t number) noexcept nogil:
    (<int64_t*>memory[field])[i] = number


def shown_pieces(rules):
    """The queue and the hold that these rules show, each as `name: (shape, dtype)`."""
    shown = {"queue": ((rules.preview,), np.int64)} if rules.preview else {}
    return shown | {"held": NUMBER} if rules.hold else shown


def observation_parts(Engine engine not None, observation):
    """The arrays of one game's observation, each as `name: (shape, dtype)`. The first has the observation's name."""
    if not isinstance(observation, str) or observation not in OBSERVATIONS:
        raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {observation!r}")
    cdef const Spec* spec = engine.spec
    cdef Canvas canvas = canvas_for(spec, 0)
    cdef int actions = spec.hands * spec.actions
    if observation == "image":
        return {"image": ((CELL * canvas.rows, CELL * canvas.columns, 1), np.uint8)}
    if observation == "features":
        parts = {"features": ((actions, spec.features), np.float32)}
    elif observation == "board":
        parts = {"board": ((spec.height, spec.width), np.uint8), "piece": NUMBER}
    else:
        parts = {"afterstates": ((actions, spec.height, spec.width), np.uint8)}
    return parts | shown_pieces(engine.rules)


cdef inline void write_queue(uint8_t** memory, int field, Py_ssize_t i, int count, const Status* status) noexcept nogil:
    cdef int k
    for k in range(count):
        write_number(memory, field, i * count + k, status.queue[k])


@cython.final
cdef class Observer:
    """Writes one kind of observation, and the mask."""

    cdef readonly tuple names, layouts           # of the parts. A layout is the dtype and three axes, or -1 for none
    cdef readonly bint needs_python              # whether the columns of a user's features are left to fill in
    cdef Engine engine
    cdef Observation observation
    cdef Canvas canvas
    cdef Py_ssize_t first_part_bytes
    cdef int piece_part, queue_part, held_part   # 0 for one that is lacking

    def __cinit__(self, Engine engine not None, observation):
        parts = observation_parts(engine, observation)
        self.names = tuple(parts)
        self.layouts = tuple([(np.dtype(dtype), *shape, -1, -1, -1)[:4] for shape, dtype in parts.values()])
        self.observation, self.canvas = OBSERVATIONS.index(observation), canvas_for(engine.spec, 0)
        self.engine = engine if self.observation == FEATURES else bare_engine(engine.rules)
        self.needs_python = self.engine.spec.has_own
        shape, dtype = parts[observation]
        self.first_part_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        at = {name: k for k, name in enumerate(parts)}
        self.piece_part, self.queue_part, self.held_part = at.get("piece", 0), at.get("queue", 0), at.get("held", 0)

    def __reduce__(self):
        return Observer, (self.engine, OBSERVATIONS[self.observation])

    cdef inline void write(self, Episode* episode, Py_ssize_t i, uint8_t** parts, uint8_t* mask) noexcept nogil:
        """Scan the game's pieces, which tells whether it is lost, and write row i of each part."""
        cdef const Spec* spec = self.engine.spec
        cdef const Kernel* kernel = self.engine.kernel
        cdef Game* game = &episode.game
        cdef uint8_t* observed = parts[0] + i * self.first_part_bytes
        cdef Table table
        cdef int hand, piece, first
        for hand in range(spec.hands):
            piece, first = piece_in_hand(&game.status, hand), hand * spec.actions
            kernel.scan(spec, &game.board, piece, NULL, &table)
            if game.status.lost:
                table.safe_bits = table.actions = 0
            episode.safe_bits[hand] = table.safe_bits
            memcpy(episode.landing[hand], table.landing, sizeof(table.landing))
            write_bits(table.safe_bits, spec.actions, mask + first)
            if self.observation == FEATURES:
                kernel.write_features(spec, &table, <float*>observed + first * spec.features)
            elif self.observation == AFTERSTATES:
                write_afterstates(spec, &game.board, piece, &table, observed + first * spec.height * spec.width)
        game.status.lost = not (episode.safe_bits[0] or episode.safe_bits[1])

        if self.observation == BOARD:
            write_board(spec, &game.board, observed)
            write_number(parts, self.piece_part, i, game.status.piece)
        elif self.observation == IMAGE:
            draw_game(spec, self.canvas, game, observed)
        if self.queue_part:
            write_queue(parts, self.queue_part, i, spec.preview, &game.status)
        if self.held_part:  # an empty hold is 7, since a network can take no category below 0
            write_number(parts, self.held_part, i, 7 if game.status.held == NO_PIECE else game.status.held)

    def write_all(self, cnp.ndarray states, cnp.ndarray masks, *arrays):
        """A loop like those of `batch`, with an array for each part."""
        cdef uint8_t* parts[MAX_FIELDS]
        cdef Episode episode
        cdef Py_ssize_t i
        for i in range(len(self.names)):
            parts[i] = data(arrays[i])
        episode.safe_bits[1] = 0
        with nogil:
            for i in range(states.shape[0]):
                read_state(self.engine, row(states, i), &episode.game)
                self.write(&episode, i, parts, row(masks, i))


@cython.final
cdef class PlacementEpisodes(Episodes):
    """After `reset` or `restore`, the games must be shown before they can move."""

    cdef readonly Engine engine
    cdef const Spec* spec
    cdef const Kernel* kernel
    cdef Episode* episodes
    cdef Observer observer
    cdef Fields at
    cdef Py_ssize_t state_bytes
    cdef bint outgrows_cache

    def __cinit__(self, count, max_steps, jobs, Engine engine not None, observation):
        parts = observation_parts(engine, observation)
        cdef const Spec* spec = engine.spec
        cdef int actions = spec.hands * spec.actions
        self.engine, self.spec, self.kernel = engine, spec, engine.kernel
        self.observer = Observer(engine, observation)
        self.needs_python = self.observer.needs_python
        facts = {"action_mask": ((actions,), np.int8), "piece": NUMBER, "lines": NUMBER, "illegal_action": FLAG}
        facts |= shown_pieces(engine.rules)
        if engine.rules.scoring != "lines":
            facts["score"] = (), np.float64
        self.declare(actions, facts, parts)
        told = {name: k for k, name in enumerate(facts)}
        self.at = Fields(told.get("queue", 0), told.get("held", 0), told.get("score", 0), len(facts))
        self.state_bytes = spec.head_bytes + spec.height * sizeof(uint16_t)
        self.outgrows_cache = self.count * (self.observer.first_part_bytes + sizeof(Episode)) > CACHE
        self.episodes = <Episode*>PyMem_Calloc(max(self.count, 1), sizeof(Episode))
        if self.episodes == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.episodes)

    cdef void restart(self, Py_ssize_t i) noexcept nogil:
        begin(self.spec, self.episodes + i, -1)

    cdef double move(self, Py_ssize_t i, int action) noexcept nogil:
        cdef Episode* episode = self.episodes + i
        cdef int hand = hand_of(self.spec, action), placement = placement_of(self.spec, action)
        episode.illegal = not (episode.safe_bits[hand] >> placement) & 1
        episode.game.status.lost = episode.illegal
        if episode.illegal:
            return 0
        return self.spec.points[advance(self.spec, &episode.game, action, episode.landing[hand][placement])]

    cdef bint show(self, Py_ssize_t i, uint8_t** memory) noexcept nogil:
        cdef Episode* episode = self.episodes + i
        cdef const Status* status = &episode.game.status
        cdef Py_ssize_t size = self.observer.first_part_bytes
        if self.outgrows_cache and i + BLOCK < self.count:  # this scan hides the wait for what comes later
            prefetch(memory[self.at.observed] + (i + 1) * size, min(size, <int>MOST_PREFETCHED))
            prefetch(episode + BLOCK, sizeof(Episode))
        self.observer.write(episode, i, memory + self.at.observed, memory[<int>MASK] + i * self.actions)
        write_number(memory, PIECE, i, status.piece)
        write_number(memory, LINES, i, status.lines)
        memory[<int>ILLEGAL][i] = episode.illegal
        if self.at.score:
            (<double*>memory[self.at.score])[i] = status.score
        if self.at.queue:
            write_queue(memory, self.at.queue, i, self.spec.preview, status)
        if self.at.held:
            write_number(memory, self.at.held, i, status.held)
        return status.lost

    cdef int complete(self, cnp.ndarray observed, games) except -1:
        states = np.frombuffer(self.states(), self.engine.state_dtype)
        if games is None:
            own_features.fill(self.engine, states, None, observed, None)
        else:
            features = observed.take(games, 0)
            own_features.fill(self.engine, states.take(games), None, features, None)
            observed[games] = features
        return 0

    cdef int begin_at(self, Episode* episode, seed, const Game* position, int piece) except -1:
        if seed is not None:
            episode.game.status.generator = scramble(seed)
        begin(self.spec, episode, piece)
        if position != NULL:
            episode.game.board = position.board
            judge(self.spec, self.kernel, &episode.game)
            if episode.game.status.lost:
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
        cdef uint8_t* out = data(masks)
        cdef Py_ssize_t i
        cdef int hand
        self.check_idle()
        for i in range(self.count):
            for hand in range(self.spec.hands):
                write_bits(self.episodes[i].safe_bits[hand], self.spec.actions, out)
                out += self.spec.actions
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
            self.spec, self.kernel, &self.episodes[0].game,
            data(boards), <float*>data(features), <int64_t*>data(lines), data(mask),
        )
        if self.spec.has_own:
            self.complete(features[None], [0])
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
            episode.safe_bits[0] = episode.safe_bits[1] = 0
            episode.illegal = False
            if clocks is not None:
                memcpy(&steps, <char*>clocks + i * clock_bytes, clock_bytes)
            self.set_clock(i, steps, episode.game.status.lost)
