# Turns bit rows and scans into the arrays that users see. Boards have row 0 on top.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.dealing cimport piece_in_hand
from tetris_gym.engine.game cimport place
from tetris_gym.engine.layout cimport LINES, Board, Game, Kernel, Spec, Table, lowest_bit


cdef inline uint64_t spread(uint64_t bits) noexcept nogil:
    """The low 8 bits as 8 bytes of 0 or 1. For the bits hgfedcba:

                                 byte 2     byte 1     byte 0
        copy to every byte       hgfedcba   hgfedcba   hgfedcba
        keep bit i in byte i     00000c00   000000b0   0000000a
        add 01111111             c.......   b.......   a.......    any set bit carries to the top
        move the top bit down    0000000c   0000000b   0000000a
    """
    cdef uint64_t copies = (bits & 255) * 0x0101010101010101ULL
    cdef uint64_t own_bits = copies & 0x8040201008040201ULL
    cdef uint64_t carried = own_bits + 0x7f7f7f7f7f7f7f7fULL
    return (carried >> 7) & 0x0101010101010101ULL


cdef inline void write_bits(uint64_t bits, int count, uint8_t* out) noexcept nogil:
    """Write 4 or more bits as bytes. The last store overlaps the one before it, so none goes past the end."""
    cdef uint64_t word
    cdef int i
    if count < 8:
        word = spread(bits)
        memcpy(out, &word, 4)
        word >>= 8 * (count - 4)
        memcpy(out + count - 4, &word, 4)
        return
    for i in range(0, count - 8, 8):
        word = spread(bits >> i)
        memcpy(out + i, &word, 8)
    word = spread(bits >> (count - 8))
    memcpy(out + count - 8, &word, 8)


cdef inline void write_rows(const Spec* spec, const uint16_t* rows, int start, int stop, uint8_t* out) noexcept nogil:
    cdef int y, width = spec.width, last = spec.height - 1
    for y in range(start, stop):
        write_bits(rows[y], width, out + (last - y) * width)


cdef inline void write_board(const Spec* spec, const Board* board, uint8_t* out) noexcept nogil:
    memset(out, 0, (spec.height - board.top) * spec.width)
    write_rows(spec, board.rows, 0, board.top, out)


cdef inline void repeat_board(const Spec* spec, const Board* board, int count, uint8_t* out) noexcept nogil:
    """Write the board `count` times over zeros. Only its occupied rows are written, 16 cells at a time."""
    cdef uint8_t cells[1024]
    cdef uint8_t sixteen[16]
    cdef int k, size = spec.width * spec.height
    cdef int start = size, first_occupied = size - board.top * spec.width
    write_board(spec, board, cells)
    while start > first_occupied:
        start = max(start - 16, 0)
        memcpy(sixteen, cells + start, 16)
        for k in range(count):
            memcpy(out + k * size + start, sixteen, 16)


cdef inline void add_piece(uint64_t packed, int width, uint8_t* bottom_row) noexcept nogil:
    """Set the piece's four cells. Bit 16 * y + x of `packed` is the cell at bottom_row[x - y * width]."""
    cdef int bit
    for _ in range(4):
        bit = lowest_bit(packed)
        packed &= packed - 1
        bottom_row[bit - (bit >> 4) * (16 + width)] = 1


cdef inline void write_afterstates(
    const Spec* spec, const Board* board, int piece, const Table* table, uint8_t* out
) noexcept nogil:
    """The board after each action, or zeros where it is unsafe. Unless rows go, that is the board and four cells."""
    cdef const uint64_t* packed = &spec.pieces[piece].packed[0]
    cdef uint64_t safe_bits = table.safe_bits
    cdef Board after
    cdef int action, landing, width = spec.width, size = spec.width * spec.height
    memset(out, 0, spec.actions * size)
    repeat_board(spec, board, table.actions, out)
    for action in range(table.actions):
        landing = table.landing[action]
        if not (safe_bits >> action) & 1:
            memset(out, 0, size)
        elif table.value[<int>LINES][action]:
            after = board[0]
            place(spec, &after, piece, action, landing)
            write_rows(spec, after.rows, landing, max(board.top, after.top), out)
        else:
            add_piece(packed[action], width, out + size - (landing + 1) * width)
        out += size


cdef inline void describe(
    const Spec* spec, const Kernel* kernel, const Game* game,
    uint8_t* boards, float* features, int64_t* lines, uint8_t* mask,
) noexcept nogil:
    """Write all there is to know of the afterstates of each piece in hand. `boards` may be NULL."""
    cdef Table table
    cdef int hand, piece, action, first
    for hand in range(spec.hands):
        piece, first = piece_in_hand(&game.status, hand), hand * spec.actions
        kernel.scan(spec, &game.board, piece, NULL, &table)
        if game.status.lost:
            table.safe_bits = table.actions = 0
        kernel.write_features(spec, &table, features + first * spec.features)
        write_bits(table.safe_bits, spec.actions, mask + first)
        for action in range(table.actions):
            lines[first + action] = table.value[<int>LINES][action] & table.safe[action]  # `safe` is all ones or zero
        memset(lines + first + table.actions, 0, (spec.actions - table.actions) * sizeof(int64_t))
        if boards != NULL:
            write_afterstates(spec, &game.board, piece, &table, boards + first * spec.height * spec.width)
