# The rules of play by key presses, on one game. Dealing, the hold and clearing are the placement game's.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from tetris_gym.engine.dealing cimport deal, deal_first, scramble, swap
from tetris_gym.engine.game cimport Engine, count_lines, place
from tetris_gym.engine.layout cimport Board, Game, Spec, lowest_bit


cdef enum:                           # as in rules.Key
    NO_KEY, LEFT, RIGHT, CLOCKWISE, ANTICLOCKWISE, DOWN, DROP, HOLD, KEYS

cdef enum:
    KICKS = 5                        # the places that a turn tries
    COUNTERS = 7                     # as in rules.counter_limits

# A place that a key tries, as in rotation.py. `cells` and `columns` are those of the shape that the piece has there.
ctypedef struct Move:
    uint64_t cells
    uint8_t columns, rotation
    int8_t right, up

# A piece in one of its four states.
ctypedef struct Shape:
    uint64_t cells                   # its four rows from the bottom, 16 bits each, against the left wall
    int columns                      # in which its left edge can be
    int first_action                 # of the placement game, with this shape against the left wall
    int height
    int bottom                       # the empty rows below it in its box
    uint8_t cell_row[4]              # of each cell, from the bottom
    uint8_t cell_column[4]
    int8_t cell_offset[4]            # in a board with row 0 on top, from the lowest row and the leftmost column
    Move moves[KICKS][KEYS]          # only a turn has more than the first

ctypedef struct KeySpec:
    const Spec* spec
    int gravity, lock_delay, garbage, garbage_every
    int fall_period                  # the gravity, or without it the steps after which a piece is dropped
    int max_restarts
    int counter_limit[COUNTERS]
    int first_digit[COUNTERS + 1]    # of each counter in the flat observation, and then the number of digits
    uint64_t first_digit_worth[COUNTERS]  # 2 to that power
    int flat_size
    Shape shapes[7][4]
    uint64_t spread[256]             # `cells.spread` of each byte

# The piece that is in play. This and the next are stored, as in states.key_state_dtype.
ctypedef struct Falling:
    int32_t row, column              # of its lowest and its leftmost cell. Row 0 is the floor's neighbour
    int32_t rotation
    int32_t fall_timer, lock_timer
    int32_t restarts                 # of the lock timer, since it reached `lowest_row`
    int32_t lowest_row
    int32_t hold_used

ctypedef struct KeyStatus:
    Falling falling
    uint64_t gap_generator           # garbage has its own, so that a seed deals the same pieces with and without it
    uint64_t placed
    int32_t garbage_timer
    int32_t unused

ctypedef struct KeyGame:
    KeyStatus status
    Game game
    int changed                      # since it was last shown, beside the falling piece and the timers: see below

# Where only the shown pieces and four rows have changed, `changed` is the lowest of those rows. Or it is one of these:
cdef enum:
    NOTHING = -1
    ALL = -2


cdef class KeyEngine:
    cdef KeySpec keys
    cdef readonly Engine engine
    cdef readonly object rules, key_rules


cdef inline const Shape* shape_of(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    return &keys.shapes[game.game.status.piece][game.status.falling.rotation]


cdef inline bint is_free(const Board* board, uint64_t cells, int row) noexcept nogil:
    """Whether four rows of cells can be there, with the lowest in this row."""
    cdef uint64_t four_rows
    if row < 0:
        return False
    memcpy(&four_rows, board.rows + row, sizeof(four_rows))
    return not four_rows & cells


cdef inline bint fits(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    """Whether the falling piece is clear of the stack."""
    cdef const Falling* falling = &game.status.falling
    return is_free(&game.game.board, shape_of(keys, game).cells << falling.column, falling.row)


cdef inline int landing_row(const Shape* shape, const Board* board, int row, int column) noexcept nogil:
    """Where a piece that fits here comes to rest."""
    row = min(row, board.top)
    while is_free(board, shape.cells << column, row - 1):
        row -= 1
    return row


cdef inline bint try_move(const Move* move, const Board* board, Falling* falling) noexcept nogil:
    cdef int row = falling.row + move.up, column = falling.column + move.right
    if <unsigned>column >= move.columns:  # without a sign, a negative column is huge
        return False
    if not is_free(board, move.cells << column, row):
        return False
    falling.row, falling.column, falling.rotation = row, column, move.rotation
    return True


cdef inline bint make_move(const Shape* shape, const Board* board, Falling* falling, int key) noexcept nogil:
    """Shift, turn or lower a piece. Returns whether it fitted."""
    cdef int kick
    if try_move(&shape.moves[0][key], board, falling):
        return True
    if key == CLOCKWISE or key == ANTICLOCKWISE:
        for kick in range(1, KICKS):
            if try_move(&shape.moves[kick][key], board, falling):
                return True
    return False


cdef inline bint steer(const KeySpec* keys, const Board* board, int piece, Falling* falling, int key) noexcept nogil:
    """Apply a key, of which DROP and HOLD do nothing here, and then gravity. Returns whether the piece must lock."""
    cdef const Shape* shapes = keys.shapes[piece]
    cdef bint made = make_move(shapes + falling.rotation, board, falling, key)
    # In a batch, whose turn it is to fall is a coin toss. So `due` is used as 0 or 1, and never in a branch.
    cdef bint due = falling.fall_timer + 1 == keys.fall_period
    falling.fall_timer = falling.fall_timer + 1 - (keys.fall_period & -due)
    if not keys.gravity:
        return due

    cdef uint64_t cells = shapes[falling.rotation].cells << falling.column
    if is_free(board, cells, falling.row - 1):
        falling.row -= due
    if falling.lock_timer | falling.restarts:  # it has rested
        if falling.row < falling.lowest_row:
            falling.lock_timer = falling.restarts = 0
        elif made and LEFT <= key <= ANTICLOCKWISE and falling.lock_timer and falling.restarts < keys.max_restarts:
            falling.lock_timer = 0
            falling.restarts += 1
    falling.lowest_row = min(falling.lowest_row, falling.row)
    if is_free(board, cells, falling.row - 1):
        return False
    if falling.lock_timer == keys.lock_delay:
        return True
    falling.lock_timer += 1
    return False


cdef inline void start_piece(const KeySpec* keys, KeyGame* game) noexcept nogil:
    """Put the game's piece at the top. The game is lost if it overlaps the stack."""
    cdef Falling* falling = &game.status.falling
    cdef const Shape* shape = &keys.shapes[game.game.status.piece][0]
    memset(falling, 0, sizeof(Falling))
    falling.row, falling.column = keys.spec.height - 1, (shape.columns - 1) // 2
    falling.lowest_row = falling.row if keys.gravity else 0
    game.game.status.lost = not fits(keys, game)


cdef inline void note_change(const KeySpec* keys, KeyGame* game, int row) noexcept nogil:
    """Of the shown pieces, and of the four rows from this one up."""
    game.changed = min(row, keys.spec.height - 4) if game.changed == NOTHING else ALL


cdef inline bint overflows(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    """Whether the piece loses by locking where it is."""
    cdef const Shape* shape = shape_of(keys, game)
    cdef const Falling* falling = &game.status.falling
    cdef int rows_above = falling.row + shape.height - keys.spec.height
    cdef Board trial
    if rows_above > 0 and keys.spec.after_clear:
        trial = game.game.board
        rows_above -= place(keys.spec, &trial, game.game.status.piece, shape.first_action + falling.column, falling.row)
    return rows_above > 0


cdef inline int drop_and_lock(const KeySpec* keys, KeyGame* game) noexcept nogil:
    """Returns the lines cleared. A piece that overflows stays where it came to rest, and leaves the board as it is."""
    cdef const Shape* shape = shape_of(keys, game)
    cdef Falling* falling = &game.status.falling
    falling.row = landing_row(shape, &game.game.board, falling.row, falling.column)
    if overflows(keys, game):
        game.game.status.lost = True
        return 0
    cdef int action = shape.first_action + falling.column
    cdef int lines = place(keys.spec, &game.game.board, game.game.status.piece, action, falling.row)
    note_change(keys, game, falling.row)
    if lines:
        count_lines(keys.spec, &game.game.status, lines)
        game.changed = ALL
    game.status.placed += 1
    deal(keys.spec, &game.game.status)
    start_piece(keys, game)
    return lines


cdef inline void push_up_garbage(const Spec* spec, KeyGame* game) noexcept nogil:
    """Put a row with one gap under a stack that leaves the top row empty."""
    cdef Board* board = &game.game.board
    game.status.gap_generator += 0x9e3779b97f4a7c15ULL
    cdef int gap = ((scramble(game.status.gap_generator) >> 32) * spec.width) >> 32
    memmove(board.rows + 1, board.rows, board.top * sizeof(uint16_t))
    board.rows[0] = spec.full_row ^ (1 << gap)
    board.top = min(board.top + 1, spec.height)
    game.changed = ALL


cdef inline void time_garbage(const KeySpec* keys, KeyGame* game) noexcept nogil:
    """A row that rises lifts a piece that is in its way, and ends the game if the stack has no room to rise."""
    game.status.garbage_timer += 1
    if game.status.garbage_timer < keys.garbage_every:
        return
    game.status.garbage_timer = 0
    if game.game.board.rows[keys.spec.height - 1]:
        game.game.status.lost = True
        return
    push_up_garbage(keys.spec, game)
    game.status.falling.row += not fits(keys, game)


cdef inline bint can_hold(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    return (keys.spec.hands == 2) & (not game.status.falling.hold_used)


cdef inline void hold(const KeySpec* keys, KeyGame* game) noexcept nogil:
    swap(keys.spec, &game.game.status)
    start_piece(keys, game)
    game.status.falling.hold_used = True
    note_change(keys, game, 0)


cdef inline int take_lowest(uint64_t* members) noexcept nogil:
    """Remove the lowest member of a set of bits, and return it."""
    cdef int lowest = lowest_bit(members[0])
    members[0] &= members[0] - 1
    return lowest


cdef inline void press(
    const KeySpec* keys, KeyGame* games, int count, const int* pressed, double* rewards
) noexcept nogil:
    """One step of 1 to 64 games, of which those with a negative key sit out. A piece that locks sets the reward.

    The games are sorted into sets of bits by what happens in them, so that no branch on a key is mispredicted.
    A new piece's timers start with the next step.
    """
    cdef uint64_t others = 0, holding = 0, locking = 0, steering, bit
    cdef KeyGame* game
    cdef int k
    for k in range(count - 1, -1, -1):
        others = 2 * others + (<unsigned>pressed[k] >= DROP)  # without a sign, a negative key is huge
    steering = ~others & (<uint64_t>-1 >> (64 - count))
    while others:
        k = take_lowest(&others)
        bit = <uint64_t>(pressed[k] == HOLD) << k
        holding |= bit * can_hold(keys, games + k)
        steering |= bit & ~holding
        locking |= <uint64_t>(pressed[k] == DROP) << k

    while holding:
        hold(keys, games + take_lowest(&holding))
    while steering:
        k = take_lowest(&steering)
        game = games + k
        if steer(keys, &game.game.board, game.game.status.piece, &game.status.falling, pressed[k]):
            locking |= <uint64_t>1 << k
    while locking:
        k = take_lowest(&locking)
        rewards[k] = keys.spec.points[drop_and_lock(keys, games + k)]
    if keys.garbage_every:
        for k in range(count):
            if pressed[k] >= 0 and not games[k].game.status.lost:
                time_garbage(keys, games + k)


cdef inline void seed_game(KeyGame* game, uint64_t seed) noexcept nogil:
    game.game.status.generator = scramble(seed)
    game.status.gap_generator = scramble(~game.game.status.generator)


cdef inline void begin(const KeySpec* keys, KeyGame* game, const Board* board, int piece) noexcept nogil:
    """Begin with the generators that the game has: on `board` unless that is NULL, with `piece` unless negative."""
    game.status.placed = game.status.garbage_timer = 0
    game.changed = ALL
    if board == NULL:
        memset(&game.game.board, 0, sizeof(Board))
        for _ in range(keys.garbage):
            push_up_garbage(keys.spec, game)
    else:
        game.game.board = board[0]
    deal_first(keys.spec, &game.game.status, piece)
    start_piece(keys, game)


cdef inline void list_counters(const KeyStatus* status, int32_t* counters) noexcept nogil:
    counters[0], counters[1] = status.falling.row, status.falling.hold_used
    counters[2], counters[3] = status.falling.fall_timer, status.falling.lock_timer
    counters[4], counters[5] = status.falling.restarts, status.falling.lowest_row
    counters[6] = status.garbage_timer


cdef inline void set_counters(KeyStatus* status, const int32_t* counters) noexcept nogil:
    status.falling.row, status.falling.hold_used = counters[0], counters[1]
    status.falling.fall_timer, status.falling.lock_timer = counters[2], counters[3]
    status.falling.restarts, status.falling.lowest_row = counters[4], counters[5]
    status.garbage_timer = counters[6]


cdef inline bint is_playable(const KeySpec* keys, const KeyGame* game) noexcept nogil:
    """Whether the falling piece and the counters are within the rules. The rest must have been checked."""
    cdef const Falling* falling = &game.status.falling
    cdef int32_t counters[COUNTERS]
    cdef int k
    list_counters(&game.status, counters)
    for k in range(COUNTERS):
        if not 0 <= counters[k] <= keys.counter_limit[k]:
            return False
    if not 0 <= falling.rotation < 4:
        return False
    cdef const Shape* shape = shape_of(keys, game)
    # No kick lifts the bottom of a piece's box higher than this.
    if not 0 <= falling.column < shape.columns or falling.row - shape.bottom > keys.spec.height + 1:
        return False
    return game.game.status.lost or fits(keys, game)
