# The rules of play on one game. They are inline, so that every loop over pieces can use them without the GIL.

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.layout cimport MAX_ROWS, Board, Game, Kernel, Spec, Status, Table, bit_count, lowest_bit


cdef class Engine:
    cdef Spec* spec
    cdef const Kernel* kernel
    cdef readonly object rules, feature_names, kernel_name
    cdef int refuse(self, const Game* game) except -1


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The output function of SplitMix64."""
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL
    return x ^ (x >> 31)


cdef inline void draw(const Spec* spec, Status* status) noexcept nogil:
    """Deal the next piece. A bag has no order until it is drawn from, so a new generator shuffles what is left."""
    status.generator += 0x9e3779b97f4a7c15ULL
    cdef uint64_t chance = scramble(status.generator) >> 32, bag, left
    cdef int i, skip
    if not spec.bag:
        status.piece = chance * 7 >> 32
        return
    left = bag = status.bag if status.bag else 127
    skip = chance * bit_count(bag) >> 32
    for i in range(6):
        left &= left - (i < skip)
    status.piece = lowest_bit(left)
    status.bag = bag ^ (1 << status.piece)


cdef inline void deal_first(const Spec* spec, Status* status, int piece) noexcept nogil:
    """Begin a game with the given piece, or with a random one if that is negative."""
    status.signature = spec.signature
    status.lines = status.bag = status.lost = status.unused = 0
    if piece < 0:
        draw(spec, status)
    else:
        status.piece = piece
        if spec.bag:
            status.bag = 127 ^ (1 << piece)


cdef inline int place(const Spec* spec, Board* board, int piece, int action, int landing) noexcept nogil:
    """Lock a safe placement where a scan found that it lands. Returns the lines cleared."""
    cdef uint64_t rows
    cdef uint16_t above[16]
    cdef uint16_t row
    cdef int k, kept = landing, source = landing + 4, top = max(board.top, landing + spec.pieces[piece].height[action])
    memcpy(&rows, board.rows + landing, 8)
    memcpy(above, board.rows + source, 32)
    rows |= spec.pieces[piece].packed[action]
    # No branch asks whether a row is full: it would be mispredicted on every third piece.
    for k in range(4):
        row = <uint16_t>(rows >> 16 * k)
        board.rows[kept] = row
        kept += row != spec.full_row
    while True:
        memcpy(board.rows + kept, above, 32)
        if kept + 16 >= top:
            break
        kept += 16
        source += 16
        memcpy(above, board.rows + source, 32)
    board.top = top - (source - kept)
    return source - kept


cdef inline int advance(const Spec* spec, Game* game, int action, int landing) noexcept nogil:
    """Place the piece and deal the next. Returns the lines cleared."""
    cdef int lines = place(spec, &game.board, game.status.piece, action, landing)
    game.status.lines += lines
    draw(spec, &game.status)
    return lines


cdef inline void judge(const Spec* spec, const Kernel* kernel, Game* game) noexcept nogil:
    """Mark the game as lost if its piece has no safe placement."""
    cdef Table table
    if game.board.top + 2 > spec.height:  # otherwise every piece fits lying down
        kernel.scan(spec, &game.board, game.status.piece, NULL, &table)
        game.status.lost |= table.safe_bits == 0


cdef inline int read(Engine engine, const uint8_t* state, Game* game) except -1 nogil:
    """Read a stored state. Raises ValueError if these rules cannot have produced it."""
    cdef const Spec* spec = engine.spec
    cdef uint16_t highest = 0
    cdef int y, top = 0
    memcpy(&game.status, state, sizeof(Status))
    memset(game.board.rows, 0, MAX_ROWS * 2)
    memcpy(game.board.rows, state + sizeof(Status), spec.height * 2)
    for y in range(spec.height):
        highest = max(highest, game.board.rows[y])
        top = y + 1 if game.board.rows[y] else top
    game.board.top = top
    if (
        game.status.signature != spec.signature or highest >= spec.full_row
        or game.status.piece >= 7 or game.status.bag >= 128 or game.status.lost >= 2
    ):
        with gil:
            engine.refuse(game)
    return 0


cdef inline void save(const Spec* spec, const Game* game, uint8_t* state) noexcept nogil:
    memcpy(state, &game.status, sizeof(Status))
    memcpy(state + sizeof(Status), game.board.rows, spec.height * 2)
