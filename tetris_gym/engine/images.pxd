# The "image" observation: one grey channel, with the board on the left and the shown pieces beside it.
#
#     ..........  PPPP  2222        P is the game's piece, H the held one, and 1, 2, 3 the queue. Each has a slot of
#     ..........  HHHH  3333        2 by 4 cells. The slots fill a column from the top, and then the next.
#     ##..#...##  1111
#
# A cell is 4 pixels wide, the stride of the first layer of the usual network (Mnih et al., 2015). That network needs
# 36 pixels on each side, and is blind to any past the last multiple of 8 from there: so sides are odd numbers of cells.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tetris_gym.engine.layout cimport NO_PIECE, Game, Spec, lowest_bit


cdef extern from *:
    """
    /* One row of pixels of four cells, for each way to fill them: a word is 0, or FILLED four times. */
    #define CELLS(n) {-((n) & 1U), -((n) >> 1 & 1U), -((n) >> 2 & 1U), -((n) >> 3 & 1U)}
    #define FOUR_WAYS(n) CELLS(n), CELLS(n + 1), CELLS(n + 2), CELLS(n + 3)
    static const uint32_t FOUR_CELLS[16][4] = {FOUR_WAYS(0), FOUR_WAYS(4), FOUR_WAYS(8), FOUR_WAYS(12)};
    """
    const uint32_t FOUR_CELLS[16][4]

cdef enum:
    CELL = 4                         # pixels
    LEAST_SIDE = 9                   # cells
    SLOT_ROWS = 3                    # with the gap below
    SLOT_COLUMNS = 5                 # with the gap on the left
    BACKGROUND = 64                  # an empty cell of the board is 0
    FILLED = 255

ctypedef struct Canvas:
    int rows, columns                # in cells
    int depth                        # the rows from the top of the image to the board's floor
    int slots_in_a_column


cdef inline Canvas canvas_for(const Spec* spec, int rows_above) noexcept nogil:
    """The image leaves so many rows of background above the board. Its shape is (CELL * rows, CELL * columns, 1)."""
    cdef Canvas canvas
    canvas.depth = rows_above + spec.height
    canvas.rows = max(canvas.depth | 1, <int>LEAST_SIDE)
    canvas.slots_in_a_column = (canvas.rows + 1) // SLOT_ROWS
    cdef int last_slot = spec.hands + spec.preview - 1
    cdef int panel = SLOT_COLUMNS * (last_slot // canvas.slots_in_a_column + 1)
    canvas.columns = max((spec.width + panel) | 1, <int>LEAST_SIDE)
    return canvas


cdef inline void paint(Canvas canvas, int row, int column, uint8_t shade, uint8_t* out) noexcept nogil:
    """Fill one cell of the image, whose row 0 is on top."""
    cdef uint32_t pixels = shade * 0x01010101U
    cdef int y
    for y in range(CELL):
        memcpy(out + CELL * ((CELL * row + y) * canvas.columns + column), &pixels, CELL)


cdef inline void draw_piece(const Spec* spec, Canvas canvas, int slot, int piece, uint8_t* out) noexcept nogil:
    """In its first rotation, which is at most two rows high."""
    cdef int bottom = SLOT_ROWS * (slot % canvas.slots_in_a_column) + 1
    cdef int left = spec.width + SLOT_COLUMNS * (slot // canvas.slots_in_a_column) + 1
    cdef uint64_t cells = spec.pieces[piece].packed[0]  # bit 16 * y + x
    cdef int bit
    for _ in range(4):
        bit = lowest_bit(cells)
        cells &= cells - 1
        paint(canvas, bottom - (bit >> 4), left + (bit & 15), FILLED, out)


cdef inline void draw_board(const Spec* spec, Canvas canvas, const Game* game, uint8_t* out) noexcept nogil:
    """Four columns at a time. The last four may overlap those before them."""
    cdef uint32_t pixels[4]
    cdef Py_ssize_t line = CELL * canvas.columns  # bytes from a row of pixels to the next
    cdef uint8_t* corner
    cdef int x, y, k, left, width = spec.width, height = spec.height
    for x in range(0, width, 4):
        left = min(x, width - 4)
        corner = out + CELL * (canvas.depth * line + left)
        for y in range(height):
            corner -= CELL * line
            memcpy(pixels, FOUR_CELLS[(game.board.rows[y] >> left) & 15], sizeof(pixels))
            for k in range(CELL):
                memcpy(corner + k * line, pixels, sizeof(pixels))


cdef inline void draw_game(const Spec* spec, Canvas canvas, const Game* game, uint8_t* out) noexcept nogil:
    cdef int k
    memset(out, BACKGROUND, CELL * CELL * canvas.rows * canvas.columns)
    draw_board(spec, canvas, game, out)
    draw_piece(spec, canvas, 0, game.status.piece, out)
    if spec.hands == 2 and game.status.held != NO_PIECE:
        draw_piece(spec, canvas, 1, game.status.held, out)
    for k in range(spec.preview):
        draw_piece(spec, canvas, spec.hands + k, game.status.queue[k], out)
