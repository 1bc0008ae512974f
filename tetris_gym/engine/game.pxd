# The rules of play on one game. They are inline, so that every loop over pieces can use them without the GIL.

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.layout cimport MAX_ROWS, Board, Game, Kernel, Spec, Status, Table, bit_count, lowest_bit


cdef enum:
    FULL_BAG = 0b1111111  # a bit for each piece


cdef class Engine:
    cdef void* allocation
    cdef Spec* spec  # within the allocation, on a cache line
    cdef const Kernel* kernel
    cdef readonly object rules, features, feature_names, kernel_name
    cdef readonly tuple own_features  # (column, name, function)
    cdef int refuse(self, const Game* game) except -1


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The output function of SplitMix64."""
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL
    return x ^ (x >> 31)


cdef inline void deal(const Spec* spec, Status* status) noexcept nogil:
    """Deal the next piece. A bag has no order until it is drawn from, so a new generator shuffles what is left."""
    status.generator += 0x9e3779b97f4a7c15ULL
    # `chance / 2^32` is uniform in [0, 1), so `(chance * n) >> 32` picks one of n.
    cdef uint64_t chance = scramble(status.generator) >> 32
    if not spec.bag:
        status.piece = (chance * 7) >> 32
        return
    cdef uint64_t bag = status.bag if status.bag else FULL_BAG
    cdef uint64_t left = bag
    cdef int i, skip = (chance * bit_count(bag)) >> 32
    # `x & (x - 1)` clears the lowest bit of x, and `x & (x - 0)` clears none. That skips pieces without a branch:
    #     bag 0110101, skip 2:   0110101 -> 0110100 -> 0110000, whose lowest bit is piece 4
    for i in range(6):
        left &= left - (i < skip)
    status.piece = lowest_bit(left)
    status.bag = bag ^ (1 << status.piece)


cdef inline void put_back(const Spec* spec, Status* status) noexcept nogil:
    """Undo the last deal, but for the generator."""
    if spec.bag:
        status.bag |= 1 << status.piece


cdef inline void deal_first(const Spec* spec, Status* status, int piece) noexcept nogil:
    """Begin a game with the given piece, or with a random one if that is negative."""
    status.signature = spec.signature
    status.lines = status.bag = status.lost = status.unused = 0
    if piece < 0:
        deal(spec, status)
    else:
        status.piece = piece
        if spec.bag:
            status.bag = FULL_BAG ^ (1 << piece)


cdef inline int piece_in_hand(const Status* status, int hand) noexcept nogil:
    return status.piece


cdef inline int place(const Spec* spec, Board* board, int piece, int action, int landing) noexcept nogil:
    """Lock a safe placement where a scan found that it lands, and remove the full rows. Returns the lines cleared.

        source ->  ..#.               Only the four rows from `landing` up can fill. Those that do not are
                   #.##     ..#.      written back from `target` up. Then all the rows from `source` up
                   ####     #.##      move down onto them, 16 at a time.
                   ##.#     ##.#
        target ->  .###     .###
    """
    cdef int k, target = landing, source = landing + 4
    cdef int top = max(board.top, landing + spec.pieces[piece].height[action])
    cdef uint64_t four_rows
    cdef uint16_t above[16]
    cdef uint16_t row
    memcpy(&four_rows, board.rows + landing, sizeof(four_rows))
    memcpy(above, board.rows + source, sizeof(above))
    four_rows |= spec.pieces[piece].packed[action]
    # The next row overwrites a full one. A branch on fullness would be mispredicted on every third piece.
    for k in range(4):
        row = <uint16_t>(four_rows >> (16 * k))
        board.rows[target] = row
        target += row != spec.full_row
    while True:
        memcpy(board.rows + target, above, sizeof(above))
        if target + 16 >= top:
            break
        target += 16
        source += 16
        memcpy(above, board.rows + source, sizeof(above))
    cdef int lines = source - target
    board.top = top - lines
    return lines


cdef inline int advance(const Spec* spec, Game* game, int action, int landing) noexcept nogil:
    """Place the piece and deal the next. Returns the lines cleared."""
    cdef int lines = place(spec, &game.board, game.status.piece, action, landing)
    game.status.lines += lines
    deal(spec, &game.status)
    return lines


cdef inline void judge(const Spec* spec, const Kernel* kernel, Game* game) noexcept nogil:
    """Mark the game as lost if its piece has no safe placement."""
    cdef Table table
    if game.board.top + 2 > spec.height:  # otherwise every piece fits lying down
        kernel.scan(spec, &game.board, game.status.piece, NULL, &table)
        game.status.lost |= table.safe_bits == 0


cdef inline void scale_weights(const Spec* spec, const float* weights, float* scaled) noexcept nogil:
    """Turn weights of the features into weights of the whole numbers that a scan finds for them."""
    cdef int k
    for k in range(spec.features):
        scaled[k] = weights[k] * spec.unit[k] if spec.unit[k] else weights[k]


cdef inline int read_state(Engine engine, const uint8_t* state, Game* game) except -1 nogil:
    """Read a stored state. Raises ValueError if these rules cannot have produced it."""
    cdef const Spec* spec = engine.spec
    cdef uint16_t greatest_row = 0  # as a number: no less than `full_row` if a row is full or too wide
    cdef int y, top = 0
    memcpy(&game.status, state, sizeof(Status))
    memset(game.board.rows, 0, MAX_ROWS * sizeof(uint16_t))
    memcpy(game.board.rows, state + sizeof(Status), spec.height * sizeof(uint16_t))
    for y in range(spec.height):
        greatest_row = max(greatest_row, game.board.rows[y])
        top = y + 1 if game.board.rows[y] else top
    game.board.top = top
    if (
        game.status.signature != spec.signature or greatest_row >= spec.full_row
        or game.status.piece >= 7 or game.status.bag > FULL_BAG or game.status.lost >= 2
    ):
        with gil:
            engine.refuse(game)
    return 0


cdef inline void write_state(const Spec* spec, const Game* game, uint8_t* state) noexcept nogil:
    memcpy(state, &game.status, sizeof(Status))
    memcpy(state + sizeof(Status), game.board.rows, spec.height * sizeof(uint16_t))
