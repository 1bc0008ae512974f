"""Features that are a user's functions. The safe placements of many games are listed, and each function sees them all
in one call."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from tetris_gym.engine cimport layout as at
from tetris_gym.engine cimport arrays
from tetris_gym.engine.arrays cimport data, integers, new_array
from tetris_gym.engine.cells cimport write_board
from tetris_gym.engine.dealing cimport piece_in_hand
from tetris_gym.engine.game cimport hand_of, place, placement_of, read_with_piece
from tetris_gym.engine.layout cimport (
    MAX_ACTIONS, MAX_SLOTS, MAX_WIDTH, OWN_BATCH, Board, Game, PerAction, Spec, Table, bit_count, lowest_bit,
)

from tetris_gym.players import Calling, feature_values

cnp.import_array()

# glibc hands freed memory back to the system until it has seen a large block freed. Without this, the arrays of every
# batch would lie in fresh pages, which halves the speed of play.
PyMem_Free(PyMem_Malloc(4 << 20))

# One piece over one board.
ctypedef struct Entry:
    Board board
    int piece
    uint64_t listed    # a bit for each placement that has a row
    Py_ssize_t start   # its first row
    int rows

# The columns of a listing. The board's heights follow these, and then the features.
cdef enum:
    LANDING, LINES, HEIGHTS


@cython.final
cdef class Listing:
    """A row for each listed placement. It is used once, so that a function may keep a batch that refers to it."""

    cdef Engine engine
    cdef Entry* entries
    cdef uint16_t* cells                 # column by column
    cdef Py_ssize_t entry_count, rows, room
    cdef list own_arrays
    cdef const float* own[MAX_SLOTS]     # the values of each feature that is a function; NULL for the others

    def __cinit__(self, Engine engine not None, Py_ssize_t most_entries):
        cdef const Spec* spec = engine.spec
        self.engine, self.own_arrays = engine, []
        self.room = most_entries * spec.actions + MAX_ACTIONS  # `add` copies whole rows of a table
        self.entries = <Entry*>PyMem_Malloc(most_entries * sizeof(Entry))
        self.cells = <uint16_t*>PyMem_Malloc((HEIGHTS + spec.width + spec.features) * self.room * sizeof(uint16_t))
        if self.entries == NULL or self.cells == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.cells)

    cdef inline uint16_t* column(self, int number) noexcept:
        return self.cells + number * self.room

    cdef void add(self, const Board* board, int piece, uint64_t wanted) noexcept:
        """List the safe ones of the `wanted` placements."""
        cdef const Spec* spec = self.engine.spec
        cdef const uint16_t* sources[HEIGHTS + MAX_WIDTH + MAX_SLOTS]
        cdef uint8_t actions[MAX_ACTIONS]
        cdef Entry* entry = self.entries + self.entry_count
        cdef uint16_t* target
        cdef Table table
        cdef int k, row, columns = HEIGHTS + spec.width + spec.features
        self.engine.kernel.scan(spec, board, piece, NULL, &table)
        cdef uint64_t listed = table.safe_bits & wanted
        entry[0] = Entry(board[0], piece, listed, self.rows, bit_count(listed))
        self.entry_count += 1
        self.rows += entry.rows

        sources[<int>LANDING] = &table.landing[0]
        sources[<int>LINES] = &table.value[<int>at.LINES][0]
        for k in range(spec.width):
            sources[HEIGHTS + k] = &table.value[<int>at.HEIGHT_0 + k][0]
        for k in range(spec.features):
            sources[HEIGHTS + spec.width + k] = &table.value[spec.slot[k]][0]
        if listed & (listed + 1) == 0:  # no gaps, as on any low board
            for k in range(columns):
                memcpy(self.column(k) + entry.start, sources[k], sizeof(PerAction))
            return
        for row in range(entry.rows):
            actions[row] = lowest_bit(listed)
            listed &= listed - 1
        for k in range(columns):
            target = self.column(k) + entry.start
            for row in range(entry.rows):
                target[row] = sources[k][actions[row]]

    cdef int call_functions(self) except -1:
        """Each function gets a batch of its own, so that it cannot change what another sees."""
        cdef AfterstateBatch batch
        cdef int k
        if not self.rows:
            return 0
        for k, name, function in self.engine.own_features:
            batch = AfterstateBatch.__new__(AfterstateBatch, self)
            try:
                returned = function(batch)
            except Exception:
                with Calling("feature", name):  # only now: entering it costs as much as a placement
                    raise
            values = feature_values(name, returned, self.rows)
            self.own_arrays.append(values)
            self.own[k] = <const float*>data(values)
        return 0

    cdef void rate(self, const Entry* entry, const float* weights, Rating* rating) noexcept:
        """Sum in float32, feature by feature, which rounds as the kernel does."""
        cdef const Spec* spec = self.engine.spec
        cdef float sums[MAX_ACTIONS]
        cdef const uint16_t* whole
        cdef const float* own
        cdef float weight
        cdef uint64_t listed = entry.listed
        cdef int k, row, action, rows = entry.rows
        rating.safe_bits = listed
        if not rows:
            return
        for row in range(rows):
            sums[row] = 0
        for k in range(spec.features):
            weight = weights[k]
            if self.own[k] == NULL:
                whole = self.column(HEIGHTS + spec.width + k) + entry.start
                for row in range(rows):
                    sums[row] += weight * <float>whole[row]
            else:
                own = self.own[k] + entry.start
                for row in range(rows):
                    sums[row] += weight * own[row]
        whole = self.column(LANDING) + entry.start
        for row in range(rows):
            action = lowest_bit(listed)
            listed &= listed - 1
            rating.utility[action], rating.landing[action] = sums[row], whole[row]

    cdef cnp.ndarray widened(self, int first, int count):
        """A (count, rows) copy of some columns."""
        cdef cnp.npy_intp[2] shape = [count, self.rows]
        cdef cnp.ndarray array = new_array(2, shape, cnp.NPY_INT32)
        cdef const uint16_t* source
        cdef int32_t* target
        cdef Py_ssize_t k, row, rows = self.rows
        for k in range(count):
            source, target = self.column(first + k), <int32_t*>data(array) + k * rows
            for row in range(rows):
                target[row] = source[row]
        return array

    cdef cnp.ndarray boards(self):
        cdef const Spec* spec = self.engine.spec
        cdef cnp.npy_intp[3] shape = [self.rows, spec.height, spec.width]
        cdef cnp.ndarray array = new_array(3, shape, cnp.NPY_INT8)
        cdef const Entry* entry
        cdef Board after
        cdef uint64_t listed
        cdef Py_ssize_t i, row
        for i in range(self.entry_count):
            entry = self.entries + i
            listed = entry.listed
            for row in range(entry.start, entry.start + entry.rows):
                after = entry.board
                place(spec, &after, entry.piece, lowest_bit(listed), self.column(LANDING)[row])
                write_board(spec, &after, data(array) + row * spec.height * spec.width)
                listed &= listed - 1
        return array


@cython.final
cdef class AfterstateBatch:
    """What a feature function is given: the `heights`, `boards` and `lines` of N afterstates. The stub says more."""

    cdef Listing listing
    cdef object made_heights, made_boards, made_lines

    def __cinit__(self, Listing listing not None):
        self.listing = listing

    def __len__(self):
        return self.listing.rows

    @property
    def heights(self):
        if self.made_heights is None:
            self.made_heights = self.listing.widened(HEIGHTS, self.listing.engine.spec.width).T
        return self.made_heights

    @property
    def boards(self):
        if self.made_boards is None:
            self.made_boards = self.listing.boards()
        return self.made_boards

    @property
    def lines(self):
        if self.made_lines is None:
            self.made_lines = self.listing.widened(LINES, 1)[0]
        return self.made_lines


cdef int rate_with_own(Engine engine, const Turn* turns, int count, Rating* ratings) except -1:
    """Rate the placements of each turn's piece by the turn's weights."""
    cdef Listing listing = Listing.__new__(Listing, engine, count)
    cdef int i
    for i in range(count):
        listing.add(turns[i].board, turns[i].piece, ~0ULL)
    listing.call_functions()
    for i in range(count):
        listing.rate(listing.entries + i, turns[i].weights, ratings + i)
    return 0


def fill(Engine engine not None, cnp.ndarray states, cnp.ndarray pieces, cnp.ndarray features, cnp.ndarray actions):
    """Write the functions' columns of the features, for the safe ones of these actions, or with None of all.

    With None for `pieces`, each state has its own. The arrays are private and contiguous, as for the loops of `batch`.
    """
    cdef const Spec* spec = engine.spec
    cdef const Entry* entry
    cdef Listing listing
    cdef Game game
    cdef uint64_t wanted[2]
    cdef uint64_t bit
    cdef Py_ssize_t i, row, first, stop
    cdef int k, hand, rank, action
    for first in range(0, states.shape[0], <int>OWN_BATCH):
        stop = min(first + OWN_BATCH, states.shape[0])
        listing = Listing.__new__(Listing, engine, (stop - first) * spec.hands)
        for i in range(first, stop):
            read_with_piece(engine, arrays.row(states, i), -1 if pieces is None else integers(pieces, i)[0], &game)
            wanted[0] = wanted[1] = 0
            for rank in range(features.shape[1]):
                action = rank if actions is None else integers(actions, i)[rank]
                if action >= 0 and not game.status.lost:
                    wanted[hand_of(spec, action)] |= 1ULL << placement_of(spec, action)
            for hand in range(spec.hands):
                listing.add(&game.board, piece_in_hand(&game.status, hand), wanted[hand])
        listing.call_functions()
        for i in range(first, stop):
            for rank in range(features.shape[1]):
                action = rank if actions is None else integers(actions, i)[rank]
                if action < 0:
                    continue
                entry = listing.entries + (i - first) * spec.hands + hand_of(spec, action)
                bit = 1ULL << placement_of(spec, action)
                if entry.listed & bit:
                    row = entry.start + bit_count(entry.listed & (bit - 1))
                    for k in range(spec.features):
                        if listing.own[k] != NULL:
                            (<float*>arrays.row(features, i))[rank * spec.features + k] = listing.own[k][row]
