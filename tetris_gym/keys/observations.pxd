# What a player sees of a game by key presses. The flat observation is, in this order:
#
#     the board, row 0 on top      0 for an empty cell, 1 for a locked one, 2 for the falling piece
#     one-hot                      its column, its rotation, the piece, each of the queue, and the held one if any
#     binary, lowest digit first   each counter

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.cells cimport write_bits
from tetris_gym.engine.images cimport Canvas, draw_game, paint
from tetris_gym.engine.layout cimport NO_PIECE, Spec, Status
from tetris_gym.keys.game cimport (
    COUNTERS, Falling, KeyGame, KeySpec, Shape, is_playable, list_counters, set_counters, shape_of,
)


cdef enum:
    LOCKED_CELL = 1
    FALLING_CELL = 2
    ROWS_ABOVE = 1                   # the board, in the image: enough for a piece at its start, however it is turned
    FALLING_SHADE = 160


cdef inline void mark_falling(const KeySpec* keys, const KeyGame* game, uint8_t* board) noexcept nogil:
    cdef const Shape* shape = shape_of(keys, game)
    cdef const Falling* falling = &game.status.falling
    cdef int k, row, width = keys.spec.width, depth = keys.spec.height - 1 - falling.row, column = falling.column
    cdef uint8_t above_the_board
    cdef uint8_t* targets[2]  # picked by an index, since a branch on a cell's row would be mispredicted
    targets[0] = &above_the_board
    for k in range(4):
        row = depth - shape.cell_row[k]
        targets[1] = board + max(row, 0) * width + column + shape.cell_column[k]
        targets[row >= 0][0] = FALLING_CELL


cdef inline uint8_t* put(const uint64_t* spread, unsigned bits, int count, uint8_t* out) noexcept nogil:
    """Write up to 16 bits as bytes, and return their end. Up to 7 bytes after it are overwritten too."""
    memcpy(out, spread + (bits & 255), 8)
    if count > 8:
        memcpy(out + 8, spread + (bits >> 8), 8)
    return out + count


cdef inline void write_flat(const KeySpec* keys, const KeyGame* game, uint8_t* start) noexcept nogil:
    cdef const Status* status = &game.game.status
    cdef const uint16_t* rows = &game.game.board.rows[0]
    cdef const uint64_t* spread = &keys.spread[0]
    cdef int k, width = keys.spec.width, height = keys.spec.height, preview = keys.spec.preview
    cdef uint8_t* out = start
    for k in range(height - 1, -1, -1):
        out = put(spread, rows[k], width, out)
    mark_falling(keys, game, start)

    out = put(spread, 1 << game.status.falling.column, width, out)
    out = put(spread, 1 << game.status.falling.rotation, 4, out)
    out = put(spread, 1 << status.piece, 7, out)
    for k in range(preview):
        out = put(spread, 1 << status.queue[k], 7, out)
    if keys.spec.hands == 2:
        out = put(spread, (1 << (status.held + 1)) >> 1, 7, out)  # no bit for NO_PIECE

    cdef int32_t counters[COUNTERS]
    cdef uint64_t digits = 0
    list_counters(&game.status, counters)
    for k in range(COUNTERS):
        digits |= <uint64_t>counters[k] << keys.first_digit[k]
    write_bits(digits, keys.first_digit[<int>COUNTERS], out)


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


cdef inline void draw_image(const KeySpec* keys, Canvas canvas, const KeyGame* game, uint8_t* out) noexcept nogil:
    cdef const Shape* shape = shape_of(keys, game)
    cdef int k, row
    draw_game(keys.spec, canvas, &game.game, out)
    for k in range(4):
        row = canvas.depth - 1 - game.status.falling.row - shape.cell_row[k]
        if row >= 0:
            paint(canvas, row, game.status.falling.column + shape.cell_column[k], FALLING_SHADE, out)
