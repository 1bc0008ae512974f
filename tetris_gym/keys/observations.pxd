# What a player sees of a game by key presses. The flat observation is, in this order:
#
#     the board, row 0 on top      0 for an empty cell, 1 for a locked one, 2 for the falling piece
#     one-hot                      its column, its rotation, the piece, each of the queue, and the held one if any
#     binary, lowest digit first   each counter
#
# Most steps change only the falling piece and the counters. So each observation is made in two parts: a backdrop of all
# the rest, which can be kept and copied, and what is then added to the copy.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.images cimport Canvas, paint
from tetris_gym.engine.layout cimport NO_PIECE, Spec, Status
from tetris_gym.keys.game cimport (
    ALL, COUNTERS, KeyGame, KeySpec, Shape, is_playable, list_counters, set_counters, shape_of,
)


cdef enum:
    LOCKED_CELL = 1
    FALLING_CELL = 2
    ROWS_ABOVE = 1                   # the board, in the image: enough for a piece at its start, however it is turned
    FALLING_SHADE = 160


cdef inline uint8_t* put(const uint64_t* spread, unsigned bits, int count, uint8_t* out) noexcept nogil:
    """Write up to 16 bits as bytes, and return their end. Up to 7 bytes after it are set to 0."""
    memcpy(out, spread + (bits & 255), 8)
    if count > 8:
        memcpy(out + 8, spread + (bits >> 8), 8)
    return out + count


cdef inline void put_rows(const KeySpec* keys, const uint16_t* rows, int count, uint8_t* out) noexcept nogil:
    """Write rows, the last on top, and leave what follows them as it is."""
    cdef int k, width = keys.spec.width
    cdef uint64_t following
    memcpy(&following, out + count * width, 8)
    for k in range(count - 1, -1, -1):
        out = put(keys.spread, rows[k], width, out)
    memcpy(out, &following, 8)


cdef inline void update_flat_backdrop(const KeySpec* keys, const KeyGame* game, uint8_t* out) noexcept nogil:
    """The column and the rotation stay 0. The counters' digits take what `put` writes past its end."""
    cdef const Status* status = &game.game.status
    cdef const uint64_t* spread = &keys.spread[0]
    cdef int k, width = keys.spec.width, height = keys.spec.height, preview = keys.spec.preview
    if game.changed == ALL:
        put_rows(keys, game.game.board.rows, height, out)
    else:
        put_rows(keys, game.game.board.rows + game.changed, 4, out + (height - 4 - game.changed) * width)
    out += height * width + width + 4
    out = put(spread, 1 << status.piece, 7, out)
    for k in range(preview):
        out = put(spread, 1 << status.queue[k], 7, out)
    if keys.spec.hands == 2:
        put(spread, (1 << (status.held + 1)) >> 1, 7, out)  # no bit for NO_PIECE


cdef inline uint64_t digits_of(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    cdef int32_t counters[COUNTERS]
    cdef uint64_t digits = 0
    cdef int k
    list_counters(&game.status, counters)
    for k in range(COUNTERS):
        digits += counters[k] * keys.first_digit_worth[k]
    return digits


cdef inline void write_digits(const uint64_t* spread, uint64_t digits, int count, uint8_t* end) noexcept nogil:
    """Write 8 or more, so that they stop at `end`. The last eight overlap those before them."""
    memcpy(end - 8, spread + (digits >> (count - 8)), 8)
    while count > 8:
        memcpy(end - count, spread + (digits & 255), 8)
        digits >>= 8
        count -= 8


cdef inline void finish_flat(const KeySpec* keys, const KeyGame* games, int count, uint8_t* out) noexcept nogil:
    """Add the falling piece and the counters to the backdrops of these games."""
    cdef int width = keys.spec.width, size = keys.flat_size, digit_count = keys.first_digit[<int>COUNTERS]
    cdef unsigned cells = width * keys.spec.height
    cdef const KeyGame* game
    cdef const Shape* shape
    cdef unsigned at[4]
    cdef int i, k, corner, column, rotation
    for i in range(count):
        game = games + i
        shape, column, rotation = shape_of(keys, game), game.status.falling.column, game.status.falling.rotation
        corner = cells - (game.status.falling.row + 1) * width + column
        # A cell above the board has a negative index, which is huge without a sign. To spare a branch, it is written
        # to the byte after the board, which is then put right.
        for k in range(4):
            at[k] = min(<unsigned>(corner + shape.cell_offset[k]), cells)
        write_digits(keys.spread, digits_of(keys, game), digit_count, out + size)
        for k in range(4):
            out[at[k]] = FALLING_CELL
        out[cells] = 0
        out[cells + column] = out[cells + width + rotation] = 1
        out += size


cdef inline void finish_board(const KeySpec* keys, const KeyGame* game, uint8_t* out) noexcept nogil:
    cdef const Shape* shape = shape_of(keys, game)
    cdef int k, corner = (keys.spec.height - 1 - game.status.falling.row) * keys.spec.width + game.status.falling.column
    for k in range(4):
        if corner + shape.cell_offset[k] >= 0:
            out[corner + shape.cell_offset[k]] = FALLING_CELL


cdef inline void finish_image(const KeySpec* keys, Canvas canvas, const KeyGame* game, uint8_t* out) noexcept nogil:
    cdef const Shape* shape = shape_of(keys, game)
    cdef int k, row
    for k in range(4):
        row = canvas.depth - 1 - game.status.falling.row - shape.cell_row[k]
        if row >= 0:
            paint(canvas, row, game.status.falling.column + shape.cell_column[k], FALLING_SHADE, out)


cdef inline int take_index(const uint8_t** cursor, int count) noexcept nogil:
    """Pass over a one-hot part. Returns where its 1 is, or -1."""
    cdef int k, index = -1
    for k in range(count):
        index = k if cursor[0][k] else index
    cursor[0] += count
    return index


cdef inline bint read_flat(const KeySpec* keys, const uint8_t* cursor, KeyGame* game) noexcept nogil:
    """The game that an observation shows, with zeros for all that it does not. Returns whether it can be played."""
    cdef const Spec* spec = keys.spec
    cdef Status* status = &game.game.status
    cdef int x, y, k, digit, row
    cdef bint valid = True
    memset(game, 0, sizeof(KeyGame))
    status.signature = spec.signature
    for y in range(spec.height - 1, -1, -1):
        row = 0
        for x in range(spec.width):
            row |= (cursor[x] == LOCKED_CELL) << x
        cursor += spec.width
        valid &= row != spec.full_row
        game.game.board.rows[y] = row
        game.game.board.top = max(game.game.board.top, y + 1 if row else 0)

    game.status.falling.column = take_index(&cursor, spec.width)
    game.status.falling.rotation = take_index(&cursor, 4)
    status.piece = take_index(&cursor, 7)
    valid &= status.piece < 7
    for k in range(spec.preview):
        status.queue[k] = take_index(&cursor, 7)
        valid &= status.queue[k] < 7
    status.held = take_index(&cursor, 7) if spec.hands == 2 else NO_PIECE

    cdef int32_t counters[COUNTERS]
    for k in range(COUNTERS):
        counters[k] = 0
        for digit in range(keys.first_digit[k], keys.first_digit[k + 1]):
            counters[k] |= (cursor[digit] != 0) << (digit - keys.first_digit[k])
    set_counters(&game.status, counters)
    return valid and is_playable(keys, game)
