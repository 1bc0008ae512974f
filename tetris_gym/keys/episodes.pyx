"""Episodes of the game in which an action is a key: how each begins, moves, is shown and is stored."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tetris_gym.engine.cells cimport write_board
from tetris_gym.engine.episodes cimport Episodes
from tetris_gym.engine.game cimport read_state, write_state
from tetris_gym.engine.images cimport CELL, Canvas, canvas_for, draw_game
from tetris_gym.engine.layout cimport NO_PIECE, Board, Game, Spec
from tetris_gym.keys.game cimport (
    ALL, COUNTERS, KEYS, NOTHING, KeyEngine, KeyGame, KeySpec, KeyStatus,
    begin, is_playable, list_counters, press, seed_game, take_lowest,
)
from tetris_gym.keys.observations cimport ROWS_ABOVE, finish_board, finish_flat, finish_image, update_flat_backdrop

import math

import numpy as np

from tetris_gym.engine.placements import shown_pieces
from tetris_gym.errors import Refusal
from tetris_gym.rules import PIECES

OBSERVATIONS = ("flat", "board", "image")
NUMBER = ((), np.int64)

cdef enum Observation:  # in the order of OBSERVATIONS
    FLAT, BOARD, IMAGE

cdef enum:  # the facts that all rules have, in the order in which they are declared
    PIECE, LINES, PLACED

cdef enum:  # the parts of the "board" observation, from its first on
    SEEN_CELLS, SEEN_PIECE, SEEN_ROTATION, SEEN_COLUMN, SEEN_COUNTERS, SEEN_QUEUE, SEEN_HELD

# The numbers of the other facts, or 0 for one that these rules lack; and of the observation's first part.
ctypedef struct Fields:
    int queue, held, score, observed


cdef inline void write_queues(const KeyGame* games, int count, int preview, int64_t* out) noexcept nogil:
    cdef int i, k
    for k in range(preview):
        for i in range(count):
            out[i * preview + k] = games[i].game.status.queue[k]


def observation_parts(KeyEngine engine not None, observation):
    """The arrays of one game's observation, each as `name: (shape, dtype)`. The first has the observation's name."""
    if not isinstance(observation, str) or observation not in OBSERVATIONS:
        raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {observation!r}")
    cdef const Spec* spec = engine.keys.spec
    cdef Canvas canvas = canvas_for(spec, ROWS_ABOVE)
    if observation == "flat":
        return {"flat": ((engine.keys.flat_size,), np.uint8)}
    if observation == "image":
        return {"image": ((CELL * canvas.rows, CELL * canvas.columns, 1), np.uint8)}
    parts = {"board": ((spec.height, spec.width), np.uint8), "piece": NUMBER, "rotation": NUMBER, "column": NUMBER}
    return parts | {"counters": ((<int>COUNTERS,), np.int32)} | shown_pieces(engine.rules)


@cython.final
cdef class KeyEpisodes(Episodes):
    cdef readonly KeyEngine engine
    cdef const KeySpec* keys
    cdef KeyGame* games
    cdef uint8_t* backdrops  # of each game's observation, as `observations` describes
    cdef Observation observation
    cdef Fields at
    cdef Canvas canvas
    cdef Py_ssize_t observation_bytes, state_bytes

    def __cinit__(self, count, max_steps, jobs, KeyEngine engine not None, observation):
        parts = observation_parts(engine, observation)
        self.engine, self.keys = engine, &engine.keys
        self.observation, self.canvas = OBSERVATIONS.index(observation), canvas_for(self.keys.spec, ROWS_ABOVE)
        facts = {"piece": NUMBER, "lines": NUMBER, "placed": NUMBER} | shown_pieces(engine.rules)
        if engine.rules.scoring != "lines":
            facts["score"] = (), np.float64
        self.declare(KEYS, facts, parts)
        told = {name: k for k, name in enumerate(facts)}
        self.at = Fields(told.get("queue", 0), told.get("held", 0), told.get("score", 0), len(facts))
        self.observation_bytes = math.prod(parts[observation][0])
        self.state_bytes = sizeof(KeyStatus) + engine.engine.state_dtype.itemsize
        self.games = <KeyGame*>PyMem_Calloc(max(self.count, 1), sizeof(KeyGame))
        self.backdrops = <uint8_t*>PyMem_Calloc(max(self.count, 1), self.observation_bytes)
        if self.games == NULL or self.backdrops == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.games)
        PyMem_Free(self.backdrops)

    @property
    def games_in_a_slice(self):
        return 512 if self.observation == IMAGE else 4096

    cdef void restart(self, Py_ssize_t i) noexcept nogil:
        begin(self.keys, self.games + i, NULL, -1)

    cdef double move(self, Py_ssize_t i, int action) noexcept nogil:
        cdef double reward = 0
        self.move_block(i, 1, &action, &reward)
        return reward

    cdef bint show(self, Py_ssize_t i, uint8_t** memory) noexcept nogil:
        self.write_observations(i, 1, memory + self.at.observed)
        self.write_facts(i, 1, memory)
        return self.games[i].game.status.lost

    cdef void move_block(self, Py_ssize_t start, int count, const int* actions, double* rewards) noexcept nogil:
        press(self.keys, self.games + start, count, actions, rewards)

    cdef void show_block(self, Py_ssize_t start, int count, uint8_t** memory, uint8_t* lost) noexcept nogil:
        cdef const KeyGame* games = self.games + start
        cdef int k
        self.write_observations(start, count, memory + self.at.observed)
        self.write_facts(start, count, memory)
        for k in range(count):
            lost[k] = games[k].game.status.lost

    cdef void write_facts(self, Py_ssize_t start, int count, uint8_t** memory) noexcept nogil:
        cdef const KeyGame* games = self.games + start
        cdef int64_t* pieces = <int64_t*>memory[<int>PIECE] + start
        cdef int64_t* lines = <int64_t*>memory[<int>LINES] + start
        cdef int64_t* placed = <int64_t*>memory[<int>PLACED] + start
        cdef int64_t* held = <int64_t*>memory[self.at.held] + start
        cdef double* scores = <double*>memory[self.at.score] + start
        cdef int i, preview = self.keys.spec.preview
        for i in range(count):
            pieces[i], lines[i] = games[i].game.status.piece, games[i].game.status.lines
            placed[i] = games[i].status.placed
        if self.at.queue:
            write_queues(games, count, preview, <int64_t*>memory[self.at.queue] + start * preview)
        if self.at.held:
            for i in range(count):
                held[i] = games[i].game.status.held
        if self.at.score:
            for i in range(count):
                scores[i] = games[i].game.status.score

    cdef void write_observations(self, Py_ssize_t start, int count, uint8_t** parts) noexcept nogil:
        cdef KeyGame* games = self.games + start
        cdef Py_ssize_t size = self.observation_bytes
        cdef uint8_t* backdrops = self.backdrops + start * size
        cdef uint8_t* out = parts[0] + start * size
        cdef uint64_t changed = 0  # a bit for each game
        cdef int i
        for i in range(count - 1, -1, -1):
            changed = 2 * changed + (games[i].changed != NOTHING)
        while changed:
            i = take_lowest(&changed)
            self.write_backdrop(games + i, backdrops + i * size)
        memcpy(out, backdrops, count * size)
        if self.observation == FLAT:
            finish_flat(self.keys, games, count, out)
        elif self.observation == BOARD:
            for i in range(count):
                finish_board(self.keys, games + i, out + i * size)
            self.write_other_parts(start, count, parts)
        else:
            for i in range(count):
                finish_image(self.keys, self.canvas, games + i, out + i * size)

    cdef inline void write_backdrop(self, KeyGame* game, uint8_t* backdrop) noexcept nogil:
        if self.observation == FLAT:
            update_flat_backdrop(self.keys, game, backdrop)
        elif self.observation == BOARD:
            write_board(self.keys.spec, &game.game.board, backdrop)
        else:
            draw_game(self.keys.spec, self.canvas, &game.game, backdrop)
        game.changed = NOTHING

    cdef void write_other_parts(self, Py_ssize_t start, int count, uint8_t** parts) noexcept nogil:
        """Of the "board" observation. There an empty hold is 7, since a network can take no category below 0."""
        cdef const KeyGame* game
        cdef int held, preview = self.keys.spec.preview
        cdef Py_ssize_t i
        for i in range(start, start + count):
            game = self.games + i
            (<int64_t*>parts[<int>SEEN_PIECE])[i] = game.game.status.piece
            (<int64_t*>parts[<int>SEEN_ROTATION])[i] = game.status.falling.rotation
            (<int64_t*>parts[<int>SEEN_COLUMN])[i] = game.status.falling.column
            list_counters(&game.status, <int32_t*>parts[<int>SEEN_COUNTERS] + i * COUNTERS)
            if self.at.held:
                held = game.game.status.held
                (<int64_t*>parts[<int>SEEN_HELD])[i] = 7 if held == NO_PIECE else held
        if self.at.queue:
            write_queues(self.games + start, count, preview, <int64_t*>parts[<int>SEEN_QUEUE] + start * preview)

    cdef int begin_at(self, KeyGame* game, seed, const Board* board, int piece) except -1:
        if seed is not None:
            seed_game(game, seed)
        begin(self.keys, game, board, piece)
        if game.game.status.lost:
            raise Refusal(f"piece {PIECES[game.game.status.piece]} would start on filled cells of this board")
        return 0

    def reset(self, games, list seeds not None, bytes position, int piece):
        """Begin these games, all or none of them: with new generators where there is a seed, on the board of the
        placement game's state `position` if there is one, and with `piece` unless that is negative."""
        cdef KeyGame trial
        cdef Game given
        cdef Py_ssize_t i
        self.check_idle()
        if position is not None:
            read_state(self.engine.engine, <const uint8_t*><char*>position, &given)
            for i in games:
                trial = self.games[i]
                self.begin_at(&trial, seeds[i], &given.board, piece)
        for i in games:
            self.begin_at(self.games + i, seeds[i], NULL if position is None else &given.board, piece)
            self.set_clock(i, 0, False)

    def reseed(self, list seeds not None):
        """Give each game new generators."""
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            seed_game(self.games + i, seeds[i])

    def keep(self, const uint8_t[::1] wanted not None):
        """Remove the games for which `wanted` is 0. The others close up, in order."""
        cdef Py_ssize_t i, kept = 0
        cdef int k
        self.check_idle()
        if len(wanted) != self.count:
            raise Refusal(f"there must be a flag for each of the {self.count} games, not {len(wanted)}")
        for i in range(self.count):
            if wanted[i]:
                if kept < i:
                    self.games[kept], self.progress[kept] = self.games[i], self.progress[i]
                    self.games[kept].changed = ALL
                kept += 1
        self.count = kept
        for k in range(self.field_count):
            self.fields[k].shape[0] = kept

    def states(self):
        """The bytes of an array of `states.key_state_dtype`."""
        cdef bytes states = PyBytes_FromStringAndSize(NULL, self.count * self.state_bytes)
        cdef uint8_t* state = <uint8_t*><char*>states
        cdef Py_ssize_t i
        self.check_idle()
        for i in range(self.count):
            memcpy(state, &self.games[i].status, sizeof(KeyStatus))
            write_state(self.keys.spec, &self.games[i].game, state + sizeof(KeyStatus))
            state += self.state_bytes
        return states

    cdef int read(self, const uint8_t* state, KeyGame* game) except -1:
        memcpy(&game.status, state, sizeof(KeyStatus))
        read_state(self.engine.engine, state + sizeof(KeyStatus), &game.game)
        game.changed = ALL
        if not is_playable(self.keys, game):
            raise Refusal("the state is damaged: its falling piece or one of its timers is outside the rules")
        return 0

    def restore(self, bytes states not None, list seeds, bytes clocks):
        """Take over stored states, all or none of them, with new generators if there are seeds."""
        cdef const uint8_t* source = <const uint8_t*><char*>states
        cdef KeyGame trial
        cdef int64_t steps = 0
        cdef Py_ssize_t i, clock_bytes = sizeof(int64_t)
        cdef bint clocks_fit = clocks is None or len(clocks) == self.count * clock_bytes
        if len(states) != self.count * self.state_bytes or not clocks_fit:
            raise Refusal(f"the state is damaged, or does not hold {self.count} game(s) of {self.engine.rules}")
        for i in range(self.count):
            self.read(source + i * self.state_bytes, &trial)
        self.check_idle()
        for i in range(self.count):
            self.read(source + i * self.state_bytes, self.games + i)
            if seeds is not None and seeds[i] is not None:
                seed_game(self.games + i, seeds[i])
            if clocks is not None:
                memcpy(&steps, <char*>clocks + i * clock_bytes, clock_bytes)
            self.set_clock(i, steps, self.games[i].game.status.lost)
