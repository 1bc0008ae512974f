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
    word = spread(bits)
    memcpy(out, &word, 8)
    for i in range(8, count - 8, 8):
        word = spread(bits >> i)
        memcpy(out + i, &word, 8)
    word = spread(bits >> (count - 8))
    memcpy(out + count - 8, &word, 8)


cdef inline void write_board(const Spec* spec, const Board* board, uint8_t* out) noexcept nogil:
    cdef int y, width = spec.width, last = spec.height - 1
    memset(out, 0, (spec.height - board.top) * width)
    for y in range(board.top):
        write_bits(board.rows[y], width, out + (last - y) * width)


cdef inline void repeat_board(const Spec* spec, const Board* board, int count, uint8_t* out) noexcept nogil:
    """Write the board for the first `count` actions, and zeros for the others. Each copy doubles the boards so far."""
    cdef Py_ssize_t done = 1, size = spec.width * spec.height
    write_board(spec, board, out)
    memset(out + count * size, 0, (spec.actions - count) * size)
    while done < count:
        memcpy(out + done * size, out, min(done, count - done) * size)
        done *= 2


cdef inline void find_cells(uint64_t packed, int width, Py_ssize_t* offsets) noexcept nogil:
    """Bit 16 * y + x of a piece is the cell that lies x - y * width bytes from the start of its bottom row."""
    cdef int k, bit
    for k in range(4):
        bit = lowest_bit(packed)
        packed &= packed - 1
        offsets[k] = (bit & 15) - (bit >> 4) * width


cdef inline uint64_t add_pieces(const Spec* spec, int piece, const Table* table, uint8_t* out) noexcept nogil:
    """Set the piece's four cells in each action's board. Returns a bit for each action whose board is then wrong, since
    it is unsafe or clears rows. To spare a branch, their pieces go to the floor, where any piece fits."""
    cdef const uint64_t* packed = &spec.pieces[piece].packed[0]
    cdef Py_ssize_t[4] offsets = [0, 0, 0, 0]
    cdef Py_ssize_t k, action, column = 0, width = spec.width, size = spec.width * spec.height
    cdef uint8_t* floor = out + size - width
    cdef uint8_t* corner
    cdef uint64_t wrong = 0
    cdef uint16_t plain
    for action in range(table.actions):
        if packed[action] & 0x0001000100010001ULL:  # at the left wall, where each rotation begins
            find_cells(packed[action], width, offsets)
            column = 0
        plain = table.safe[action] & -(table.value[<int>LINES][action] == 0)  # all ones or zero
        wrong |= <uint64_t>(plain == 0) << action
        corner = floor + column - (table.landing[action] & plain) * width
        for k in range(4):
            corner[offsets[k]] = 1
        floor += size
        column += 1
    return wrong


cdef inline void write_afterstates(
    const Spec* spec, const Board* board, int piece, const Table* table, uint8_t* out
) noexcept nogil:
    """The board after each action, or zeros where it is unsafe. For most that is the board and four more cells."""
    cdef Board after
    cdef int action, size = spec.width * spec.height
    repeat_board(spec, board, table.actions, out)
    cdef uint64_t wrong = add_pieces(spec, piece, table, out)
    while wrong:
        action = lowest_bit(wrong)
        wrong &= wrong - 1
        if table.safe[action]:
            after = board[0]
            place(spec, &after, piece, action, table.landing[action])
            write_board(spec, &after, out + action * size)
        else:
            memset(out + action * size, 0, size)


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
