# The rules of play on one game. They are inline, so that every loop over pieces can use them without the GIL.

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.dealing cimport deal, piece_in_hand, scramble, swap
from tetris_gym.engine.layout cimport (
    LONG_HEAD, MAX_PREVIEW, MAX_ROWS, NO_PIECE, SHORT_HEAD, Board, Game, Kernel, Spec, Status, Table,
)


cdef class Engine:
    cdef void* allocation
    cdef Spec* spec  # within the allocation, on a cache line
    cdef const Kernel* kernel
    cdef bytes letters  # what `spec.letters` points to
    cdef readonly object rules, features, feature_names, kernel_name, state_dtype
    cdef readonly tuple own_features  # (column, name, function)
    cdef int refuse(self, const Game* game) except -1


cdef inline int hand_of(const Spec* spec, int action) noexcept nogil:
    """1 if the action swaps with the hold, and otherwise 0. It plays `piece_in_hand(status, hand)`."""
    return action >= spec.actions


cdef inline int placement_of(const Spec* spec, int action) noexcept nogil:
    return action - spec.actions if action >= spec.actions else action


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


cdef inline void count_lines(const Spec* spec, Status* status, int lines) noexcept nogil:
    """Add what one piece has cleared, which earns `spec.points[lines]`."""
    status.lines += lines
    status.score += spec.points[lines]


cdef inline int advance(const Spec* spec, Game* game, int action, int landing) noexcept nogil:
    """Swap with the hold if the action says so, place the piece and deal the next. Returns the lines cleared."""
    if hand_of(spec, action):
        swap(spec, &game.status)
        action -= spec.actions
    cdef int lines = place(spec, &game.board, game.status.piece, action, landing)
    count_lines(spec, &game.status, lines)
    deal(spec, &game.status)
    return lines


cdef inline void judge(const Spec* spec, const Kernel* kernel, Game* game) noexcept nogil:
    """Mark the game as lost if no piece in hand has a safe placement."""
    cdef Table table
    cdef int hand
    if game.board.top + 2 <= spec.height:  # every piece fits lying down
        return
    for hand in range(spec.hands):
        kernel.scan(spec, &game.board, piece_in_hand(&game.status, hand), NULL, &table)
        if table.safe_bits:
            return
    game.status.lost = True


cdef inline void scale_weights(const Spec* spec, const float* weights, float* scaled) noexcept nogil:
    """Turn weights of the features into weights of the whole numbers that a scan finds for them."""
    cdef int k
    for k in range(spec.features):
        scaled[k] = weights[k] * spec.unit[k] if spec.unit[k] else weights[k]


cdef inline bint read_status(const Spec* spec, const uint8_t* state, Status* status) noexcept nogil:
    """Read the `spec.head_bytes` of a stored state. Returns whether these rules can have produced them."""
    cdef bint valid = True
    cdef int k
    if spec.head_bytes == SHORT_HEAD:
        memset(status, 0, sizeof(Status))
        memcpy(status, state, SHORT_HEAD)
        status.held = NO_PIECE
    else:
        memcpy(status, state, LONG_HEAD)
        valid = NO_PIECE <= status.held < 7 and status.position < spec.letter_count
        for k in range(MAX_PREVIEW):
            valid &= status.queue[k] < 7
    return valid and status.signature == spec.signature and status.piece < 7 and status.bag < 128 and status.lost < 2


cdef inline int read_state(Engine engine, const uint8_t* state, Game* game) except -1 nogil:
    """Read a stored state. Raises ValueError if these rules cannot have produced it."""
    cdef const Spec* spec = engine.spec
    cdef uint16_t greatest_row = 0  # as a number: no less than `full_row` if a row is full or too wide
    cdef int y, top = 0
    cdef bint valid = read_status(spec, state, &game.status)
    memset(game.board.rows, 0, MAX_ROWS * sizeof(uint16_t))
    memcpy(game.board.rows, state + spec.head_bytes, spec.height * sizeof(uint16_t))
    for y in range(spec.height):
        greatest_row = max(greatest_row, game.board.rows[y])
        top = y + 1 if game.board.rows[y] else top
    game.board.top = top
    if not valid or greatest_row >= spec.full_row:
        with gil:
            engine.refuse(game)
    return 0


cdef inline int read_with_piece(Engine engine, const uint8_t* state, int piece, Game* game) except -1 nogil:
    """Read a state, with `piece` in the place of its own unless that is negative. Returns whether it may move."""
    read_state(engine, state, game)
    if piece >= 0:
        game.status.piece, game.status.lost = piece, False
    return not game.status.lost


cdef inline void write_state(const Spec* spec, const Game* game, uint8_t* state) noexcept nogil:
    if spec.head_bytes == SHORT_HEAD:  # a size that is known here needs no call
        memcpy(state, &game.status, SHORT_HEAD)
    else:
        memcpy(state, &game.status, LONG_HEAD)
    memcpy(state + spec.head_bytes, game.board.rows, spec.height * sizeof(uint16_t))
