"""Games in progress with their observations: the engine under the single and the vector environments."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.cells cimport describe, write_afterstates, write_bits, write_board
from tetris_gym.engine.game cimport Engine, advance, deal_first, read, save, scramble
from tetris_gym.engine.layout cimport MAX_ACTIONS, MAX_ROWS, Game, Kernel, Spec, Status, Table

from operator import index

from gymnasium.error import ResetNeeded

from tetris_gym.errors import Refusal
from tetris_gym.rules import PIECES
from tetris_gym.threads import run_in_slices

cnp.import_array()

OBSERVATIONS = ("features", "board", "afterstates")

cdef enum:
    FEATURES, BOARD, AFTERSTATES
    SLICE = 512  # games that are worth waking a thread for

ctypedef struct Episode:
    Game game
    uint64_t safe_bits               # the last scan's verdicts, which the next step needs
    uint16_t landing[MAX_ACTIONS]
    int64_t steps
    bint started, ended, illegal


cdef inline cnp.ndarray empty(int dimensions, cnp.npy_intp* shape, int dtype):
    return cnp.PyArray_EMPTY(dimensions, shape, dtype, 0)


cdef inline uint8_t* data(cnp.ndarray array) noexcept:
    return <uint8_t*>cnp.PyArray_DATA(array)


cdef cnp.ndarray rows_of(cnp.ndarray values, const uint8_t[::1] only):
    """A copy with zeros in the other rows."""
    cdef cnp.ndarray kept = cnp.PyArray_ZEROS(values.ndim, cnp.PyArray_DIMS(values), cnp.PyArray_TYPE(values), 0)
    cdef Py_ssize_t i, size = cnp.PyArray_NBYTES(values) // only.shape[0]
    for i in range(only.shape[0]):
        if only[i]:
            memcpy(data(kept) + i * size, data(values) + i * size, size)
    return kept


cdef class Report:
    """Fresh arrays for what one call tells of every game."""

    cdef readonly cnp.ndarray rewards, terminated, truncated
    cdef cnp.ndarray observations, masks, pieces, lines, illegal
    cdef bint boards

    def observation(self):
        return {"board": self.observations, "piece": self.pieces.copy()} if self.boards else self.observations

    def copies(self, cnp.ndarray only not None):
        """An array of objects: the observations of `only` some games, and None for the others."""
        cdef cnp.ndarray copies = empty(1, cnp.PyArray_DIMS(only), cnp.NPY_OBJECT)
        games = only.nonzero()[0]
        for game, observation in zip(games.tolist(), self.observations.take(games, 0)):
            copies[game] = {"board": observation, "piece": int(self.pieces[game])} if self.boards else observation
        return copies

    def info(self, cnp.ndarray only):
        """Gymnasium's vector info, of all games or `only` some: each key has a twin that says which games have it."""
        cdef cnp.ndarray present
        info = {"action_mask": self.masks, "piece": self.pieces, "lines": self.lines, "illegal_action": self.illegal}
        if only is not None:
            info = {key: rows_of(values, only) for key, values in info.items()}
        for twin in ("_action_mask", "_piece", "_lines", "_illegal_action"):
            if only is None:
                info[twin] = present = empty(1, cnp.PyArray_DIMS(self.pieces), cnp.NPY_BOOL)
                memset(data(present), 1, cnp.PyArray_DIM(present, 0))
            else:
                info[twin] = only.copy()
        return info


cdef class Episodes:
    cdef readonly Engine engine
    cdef readonly Py_ssize_t count
    cdef const Spec* spec
    cdef const Kernel* kernel
    cdef Episode* episodes
    cdef int kind, dimensions, dtype, jobs
    cdef cnp.npy_intp shape[4]       # of all the observations
    cdef cnp.npy_intp mask_shape[2]
    cdef Py_ssize_t observation_bytes, state_bytes
    cdef int64_t max_steps
    cdef bint busy                   # set and read under the GIL, while a call works without it

    def __cinit__(self, Engine engine not None, observation, Py_ssize_t count=1, int64_t max_steps=0, int jobs=1):
        if not isinstance(observation, str) or observation not in OBSERVATIONS:
            raise Refusal(f"observation must be one of {', '.join(OBSERVATIONS)}, not {observation!r}")
        self.engine, self.count, self.max_steps, self.jobs = engine, count, max_steps, jobs
        self.spec, self.kernel, self.kind = engine.spec, engine.kernel, OBSERVATIONS.index(observation)
        cdef const Spec* spec = engine.spec
        shape = [(spec.actions, spec.features), (spec.height, spec.width), (spec.actions, spec.height, spec.width)]
        self.dimensions = len(shape[self.kind])
        self.dtype = cnp.NPY_FLOAT32 if self.kind == FEATURES else cnp.NPY_UINT8
        self.observation_bytes = 4 if self.kind == FEATURES else 1
        self.shape[0] = self.mask_shape[0] = count
        self.mask_shape[1] = spec.actions
        for axis, size in enumerate(shape[self.kind], 1):
            self.shape[axis] = size
            self.observation_bytes *= size
        self.state_bytes = sizeof(Status) + 2 * spec.height
        self.episodes = <Episode*>PyMem_Calloc(max(count, 1), sizeof(Episode))
        if self.episodes == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.episodes)

    @property
    def started(self):
        return self.episodes.started

    def __reduce__(self):
        arguments = self.engine, OBSERVATIONS[self.kind], self.count, self.max_steps, self.jobs
        return Episodes, arguments, (self.states(), self.clocks()) if self.episodes.started else None

    def __setstate__(self, saved):
        self.restore(saved[0], None, saved[1])
        self.observe_all()

    # What happens to one game.

    cdef inline void restart(self, Episode* episode, int piece) noexcept nogil:
        memset(episode.game.board.rows, 0, MAX_ROWS * 2)
        episode.game.board.top = episode.steps = episode.safe_bits = episode.ended = episode.illegal = 0
        episode.started = True
        deal_first(self.spec, &episode.game.status, piece)

    cdef inline int move(self, Episode* episode, int action) noexcept nogil:
        episode.steps += 1
        episode.game.status.lost = episode.illegal = not episode.safe_bits >> action & 1
        return 0 if episode.illegal else advance(self.spec, &episode.game, action, episode.landing[action])

    cdef inline void observe(self, Episode* episode, uint8_t* observation, uint8_t* mask) noexcept nogil:
        cdef Game* game = &episode.game
        cdef Table table
        self.kernel.scan(self.spec, &game.board, game.status.piece, NULL, &table)
        if game.status.lost:
            table.safe_bits = table.actions = 0
        game.status.lost = table.safe_bits == 0
        episode.ended |= game.status.lost
        episode.safe_bits = table.safe_bits
        memcpy(episode.landing, table.landing, sizeof(episode.landing))
        write_bits(table.safe_bits, self.spec.actions, mask)
        if self.kind == FEATURES:
            self.kernel.write_features(self.spec, &table, <float*>observation)
        elif self.kind == BOARD:
            write_board(self.spec, &game.board, observation)
        else:
            write_afterstates(self.spec, &game.board, game.status.piece, &table, observation)

    cdef inline int check(self, bint started) except -1:
        if self.busy:
            raise RuntimeError("another thread is using this environment")
        if started and not self.episodes.started:
            raise ResetNeeded("call reset() before using the environment")
        return 0

    # The single environment. It keeps the GIL, which costs less than releasing it.

    cdef inline tuple present(self, cnp.ndarray observation, cnp.ndarray mask):
        cdef Episode* episode = self.episodes
        self.observe(episode, data(observation), data(mask))
        piece = <int>episode.game.status.piece
        info = {
            "action_mask": mask, "piece": piece, "lines": episode.game.status.lines, "illegal_action": episode.illegal
        }
        return {"board": observation, "piece": piece} if self.kind == BOARD else observation, info

    def observe_one(self):
        cdef cnp.ndarray observation = empty(self.dimensions, self.shape + 1, self.dtype)
        cdef cnp.ndarray mask = empty(1, self.mask_shape + 1, cnp.NPY_INT8)
        self.check(True)
        return self.present(observation, mask)

    def step_one(self, action):
        try:
            number = index(action)
        except TypeError:
            raise Refusal(f"an action must be a whole number, not {action!r}") from None
        if not 0 <= number < self.spec.actions:
            raise Refusal(f"action {number} is outside the action space, 0 to {self.spec.actions - 1}")
        cdef cnp.ndarray observation = empty(self.dimensions, self.shape + 1, self.dtype)
        cdef cnp.ndarray mask = empty(1, self.mask_shape + 1, cnp.NPY_INT8)
        self.check(True)
        if self.episodes.ended:
            raise ResetNeeded("the game is over: call reset() or restore_state() before step()")
        cdef double reward = self.move(self.episodes, number)
        shown, info = self.present(observation, mask)
        return shown, reward, self.episodes.ended, False, info

    def afterstates_one(self):
        cdef cnp.npy_intp[3] board_shape = [self.spec.actions, self.spec.height, self.spec.width]
        cdef cnp.npy_intp[2] feature_shape = [self.spec.actions, self.spec.features]
        cdef cnp.ndarray boards = empty(3, board_shape, cnp.NPY_UINT8), mask = empty(1, board_shape, cnp.NPY_BOOL)
        cdef cnp.ndarray features = empty(2, feature_shape, cnp.NPY_FLOAT32)
        cdef cnp.ndarray lines = empty(1, board_shape, cnp.NPY_INT64)
        self.check(True)
        describe(
            self.spec, self.kernel, &self.episodes.game, -1,
            data(boards), <float*>data(features), <int64_t*>data(lines), data(mask),
        )
        return boards, features, lines, mask

    # Any number of games.

    cdef Report new_report(self):
        cdef Report report = Report.__new__(Report)
        report.boards = self.kind == BOARD
        report.observations = empty(self.dimensions + 1, self.shape, self.dtype)
        report.masks = empty(2, self.mask_shape, cnp.NPY_INT8)
        report.pieces = empty(1, self.shape, cnp.NPY_INT64)
        report.lines = empty(1, self.shape, cnp.NPY_INT64)
        report.rewards = empty(1, self.shape, cnp.NPY_FLOAT64)
        report.terminated = empty(1, self.shape, cnp.NPY_BOOL)
        report.truncated = empty(1, self.shape, cnp.NPY_BOOL)
        report.illegal = empty(1, self.shape, cnp.NPY_BOOL)
        return report

    cdef void sweep(self, Report report, const int64_t* actions, bint ended_only, Py_ssize_t start, Py_ssize_t stop):
        """Step the games if there are actions, and report them. A game that had ended restarts instead of stepping."""
        cdef uint8_t* observations = data(report.observations)
        cdef uint8_t* masks = data(report.masks)
        cdef int64_t* pieces = <int64_t*>data(report.pieces)
        cdef int64_t* lines = <int64_t*>data(report.lines)
        cdef double* rewards = <double*>data(report.rewards)
        cdef uint8_t* terminated = data(report.terminated)
        cdef uint8_t* truncated = data(report.truncated)
        cdef uint8_t* illegal = data(report.illegal)
        cdef Episode* episode
        cdef Py_ssize_t i
        with nogil:
            for i in range(start, stop):
                episode = self.episodes + i
                if ended_only and not episode.ended:
                    continue
                if episode.ended and (ended_only or actions != NULL):
                    self.restart(episode, -1)
                    if not ended_only:
                        rewards[i] = 0
                elif actions != NULL:
                    rewards[i] = self.move(episode, actions[i])
                self.observe(episode, observations + i * self.observation_bytes, masks + i * self.spec.actions)
                pieces[i] = episode.game.status.piece
                lines[i] = episode.game.status.lines
                illegal[i] = episode.illegal
                if not ended_only:
                    terminated[i] = episode.game.status.lost
                    truncated[i] = 0 < self.max_steps <= episode.steps
                    episode.ended |= truncated[i]

    cdef Report run(self, Report report, cnp.ndarray actions, bint ended_only):
        cdef int64_t* moves = NULL if actions is None else <int64_t*>data(actions)
        self.check(True)
        self.busy = True
        try:
            if self.jobs == 1 or self.count < 2 * SLICE or ended_only:
                self.sweep(report, moves, ended_only, 0, self.count)
            else:
                self.run_on_threads(report, actions)
        finally:
            self.busy = False
        return report

    cdef run_on_threads(self, Report report, cnp.ndarray actions):
        def work(part):
            self.sweep(report, NULL if actions is None else <int64_t*>data(actions), False, part.start, part.stop)

        run_in_slices(work, self.count, SLICE, self.jobs)

    def observe_all(self):
        return self.run(self.new_report(), None, False)

    def step(self, actions, bint autoreset):
        """Check every action, then step every game."""
        cdef cnp.ndarray given = cnp.PyArray_FROM_O(actions)
        if cnp.PyArray_NDIM(given) != 1 or cnp.PyArray_DIM(given, 0) != self.count or not cnp.PyArray_ISINTEGER(given):
            shape = (<object>given).shape
            raise Refusal(f"actions must be {self.count} whole numbers, not shape {shape} of {given.dtype}")
        # A copy, which no other thread can change once it is checked.
        cdef cnp.ndarray own = cnp.PyArray_Cast(given, cnp.NPY_INT64)
        cdef const int64_t* moves = <const int64_t*>data(own)
        cdef Report report = self.new_report()
        cdef Py_ssize_t i
        for i in range(self.count):
            if not 0 <= moves[i] < self.spec.actions:
                raise Refusal(
                    f"action {given[i]} of game {i} is outside the action space, 0 to {self.spec.actions - 1}"
                )
            if not autoreset and self.episodes[i].ended:
                raise ResetNeeded(f"game {i} is over: reset it with options={{'reset_mask': ...}} before step()")
        return self.run(report, own, False)

    def restart_ended(self, Report report not None):
        """Restart the games that a step ended, and put their new beginnings in its report."""
        self.run(report, None, True)

    cdef int begin(self, Episode* episode, seed, const Game* position, int piece) except -1:
        cdef Table table
        if seed is not None:
            episode.game.status.generator = scramble(seed)
        self.restart(episode, piece)
        if position != NULL:
            episode.game.board = position.board
            self.kernel.scan(self.spec, &position.board, episode.game.status.piece, NULL, &table)
            if table.safe_bits == 0:
                raise Refusal(f"piece {PIECES[episode.game.status.piece]} has no safe placement on this board")
        return 0

    def reset(self, games, list seeds not None, bytes position, int piece):
        """Begin these games, all or none of them: with a new generator where there is a seed, and on the board of
        `position` if there is one. They need observing before they can move."""
        cdef Episode trial
        cdef Game given
        cdef Py_ssize_t i
        self.check(False)
        if position is not None:
            read(self.engine, <const uint8_t*><char*>position, &given)
            for i in games:
                trial = self.episodes[i]
                self.begin(&trial, seeds[i], &given, piece)
        for i in games:
            self.begin(self.episodes + i, seeds[i], NULL if position is None else &given, piece)

    def reseed(self, list seeds not None):
        """Give each game in progress a new generator."""
        cdef Py_ssize_t i
        self.check(True)
        for i in range(self.count):
            self.episodes[i].game.status.generator = scramble(seeds[i])

    def masks(self):
        cdef cnp.ndarray masks = empty(2, self.mask_shape, cnp.NPY_BOOL)
        cdef Py_ssize_t i
        self.check(True)
        for i in range(self.count):
            write_bits(self.episodes[i].safe_bits, self.spec.actions, data(masks) + i * self.spec.actions)
        return masks

    def states(self):
        """The bytes of a state array."""
        cdef bytes states = PyBytes_FromStringAndSize(NULL, self.count * self.state_bytes)
        cdef Py_ssize_t i
        self.check(True)
        for i in range(self.count):
            save(self.spec, &self.episodes[i].game, <uint8_t*><char*>states + i * self.state_bytes)
        return states

    def clocks(self):
        """The steps taken in each episode, as bytes of int64."""
        cdef cnp.ndarray steps = empty(1, self.shape, cnp.NPY_INT64)
        cdef Py_ssize_t i
        self.check(True)
        for i in range(self.count):
            (<int64_t*>data(steps))[i] = self.episodes[i].steps
        return steps.tobytes()

    def restore(self, bytes states not None, list seeds, bytes clocks):
        """Take over stored states, all or none of them, with new generators if there are seeds."""
        cdef const uint8_t* source = <const uint8_t*><char*>states
        cdef Episode* episode
        cdef Game game
        cdef Py_ssize_t i
        if len(states) != self.count * self.state_bytes or (clocks is not None and len(clocks) != 8 * self.count):
            raise Refusal(f"the state is damaged, or does not hold {self.count} game(s) of {self.engine.rules}")
        for i in range(self.count):
            read(self.engine, source + i * self.state_bytes, &game)
        self.check(False)
        for i in range(self.count):
            episode = self.episodes + i
            read(self.engine, source + i * self.state_bytes, &episode.game)
            if seeds is not None and seeds[i] is not None:
                episode.game.status.generator = scramble(seeds[i])
            episode.steps = episode.safe_bits = episode.illegal = 0
            if clocks is not None:
                memcpy(&episode.steps, <char*>clocks + 8 * i, 8)
                episode.steps = min(max(episode.steps, 0), 1LL << 62)
            episode.started = True
            episode.ended = episode.game.status.lost or 0 < self.max_steps <= episode.steps
