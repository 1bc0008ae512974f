# The data that the kernels and the rest of the engine share.

from libc.stdint cimport int8_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    MAX_WIDTH = 16
    MAX_ROWS = 80      # the tallest board, a piece above it, and room for copies of 16 rows at a time
    MAX_ACTIONS = 64
    MAX_PREVIEW = 6
    NO_PIECE = -1
    SHORT_HEAD = 24    # bytes of a `Status` that are stored: up to `unused`
    LONG_HEAD = 44     # or all its fields, under the rules that need them
    CACHE_LINE = 64    # bytes
    POOL = 64          # games that are played in step; at most OWN_BATCH / 2
    OWN_BATCH = 128    # pieces whose afterstates a user's feature gets in one call; at least 2 * MAX_ACTIONS

cdef enum Randomizer:  # in the order of rules.Randomizer
    UNIFORM, BAG, NES, SEQUENCE

# Where a table keeps each feature, in the order of features.SLOTS. `Spec.wanted` has bits for 64 of them.
cdef enum Slot:
    ROWS_WITH_HOLES, COLUMN_TRANSITIONS, HOLES, LANDING_HEIGHT, CUMULATIVE_WELLS, ROW_TRANSITIONS, ERODED_CELLS
    HOLE_DEPTH, WELL_RUNS, PATTERN_DIVERSITY, LINES
    MAX_HEIGHT         # this and all later slots are filled by `measure_heights`
    BUMPINESS, TOTAL_HEIGHT, HEIGHT_0
    HEIGHT_DIFFERENCE_0 = HEIGHT_0 + MAX_WIDTH
    SLOT_COUNT = HEIGHT_DIFFERENCE_0 + MAX_WIDTH - 1
    MAX_SLOTS = 64     # and the most features, as in features.MAX_FEATURES

cdef extern from *:
    """
    typedef uint16_t per_action_t[64] __attribute__((aligned(64)));
    typedef float scores_t[64] __attribute__((aligned(64)));
    """
    ctypedef uint16_t PerAction "per_action_t"[64]
    ctypedef float Scores "scores_t"[64]
    int bit_count "__builtin_popcountll"(uint64_t) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t) noexcept nogil

ctypedef struct Piece:
    PerAction cells[4]              # the shape's rows from the bottom, moved to the action's column
    PerAction underside[MAX_WIDTH]  # the shape's lowest cell in each column of the board; large where it has none
    PerAction height                # of the shape; large past the piece's last action
    uint8_t tallest[MAX_ACTIONS]    # the greatest height in the vector that starts at this action
    uint64_t packed[MAX_ACTIONS]    # `cells` again, the four rows of one action in one word
    uint8_t action_at[MAX_ACTIONS]  # for each rotation * MAX_WIDTH + column
    int actions

# One rotation of all the pieces, as `bound.pxi` needs it. The last index is the piece. `level` and `sides` begin with
# the column to the left of the shape:
#
#     . X X X .      underside     1 0 1
#     . . X . .      level       2 1 0 1 2      the underside, or just above the cells next to the column
#                    sides       1 1 0 1 1      the cells next to the column, which are all just under that level
ctypedef struct Outline:
    uint16_t underside[4][8]        # large where the shape has no such column
    uint16_t crest[4][8]            # just above the column's highest cell; far below zero where it has none
    uint16_t level[6][8]
    uint16_t sides[6][8]
    uint16_t shape[8]               # bit 4 * y + x is the cell in row y from the bottom and column x
    uint16_t cells[4][8]            # in each row
    uint16_t height[8]              # large where the piece has no such rotation
    int span                        # the greatest width
    int columns                     # the most that one of the pieces can be dropped in

ctypedef struct Spec:
    Piece pieces[7]
    Outline outlines[4]
    int width, height
    int actions                     # the most placements that one piece has
    int hands                       # the pieces that a player may choose from: 2 with a hold, otherwise 1
    int preview
    Randomizer randomizer
    const uint8_t* letters          # `Rules.tetrominoes`, as indexes
    uint32_t letter_count
    uint8_t full_bag                # a bit for each of them
    double points[5]                # the reward for 0 to 4 lines
    int head_bytes                  # of a stored state
    bint after_clear
    uint16_t full_row
    uint32_t signature              # the rules as one number, which every stored state carries
    int features
    bint has_own                    # whether any feature is a user's function. The kernel takes those for 0
    uint8_t slot[MAX_SLOTS]         # of each feature, in the user's order
    float unit[MAX_SLOTS]           # 0.5 for the landing height, which is kept doubled; 0 for a function; otherwise 1
    uint64_t wanted                 # a bit for each slot in use
    uint8_t nes_followers[7][64]    # after each piece, 64 equally likely ones

ctypedef struct Board:
    uint16_t rows[MAX_ROWS]         # row 0 is the floor's neighbour, bit 0 the left column
    int top                         # every row from here up is empty

# The head of a stored state, as in states.state_dtype. The board's rows follow it.
ctypedef struct Status:
    uint64_t generator
    uint64_t lines
    uint32_t signature
    uint8_t piece
    uint8_t bag                     # a bit for each piece left in it. NES: the last two drawn, plus 1, a nibble each
    uint8_t lost
    uint8_t unused
    double score
    uint32_t position               # in a sequence, of the next piece to draw
    int8_t held
    uint8_t queue[MAX_PREVIEW]      # next first
    uint8_t spare

ctypedef struct Game:
    Status status
    Board board

# What a scan finds for each action. Only the entries of safe actions mean anything.
ctypedef struct Table:
    PerAction value[MAX_SLOTS]
    PerAction landing               # the row of the piece's lowest cell
    PerAction safe                  # all ones or zero
    Scores score                    # only where the scan had weights
    uint64_t safe_bits
    int actions                     # of the piece that was scanned

# One game's part in `choose_all`.
ctypedef struct Turn:
    const Board* board
    const Status* status            # only for `ranking`
    const float* weights
    int piece
    int action, landing             # the answer; the action is -1 where none is safe
    float utility                   # of that action

# The placements of one piece under a linear policy. Only the entries of safe ones mean anything.
ctypedef struct Rating:
    float utility[MAX_ACTIONS]
    uint16_t landing[MAX_ACTIONS]
    uint64_t safe_bits

ctypedef struct Kernel:
    int lanes
    # Measures every placement. With weights it returns the best safe action, or -1 where none is safe.
    int (*scan)(const Spec*, const Board*, int piece, const float* weights, Table*) noexcept nogil
    # The best safe action of each of several games, sooner than by a scan of each.
    void (*choose_all)(const Spec*, Turn*, int count) noexcept nogil
    # Strikes out an action of a table that was scanned with weights, and returns the best of the rest, or -1.
    int (*next_best)(Table*, int action) noexcept nogil
    # Writes the (actions, features) table, with zeros for unsafe actions.
    void (*write_features)(const Spec*, const Table*, float*) noexcept nogil


cdef inline uint8_t* on_cache_line(void* memory) noexcept nogil:
    """The first address from `memory` on that starts a cache line. Allocate CACHE_LINE bytes more for it."""
    return <uint8_t*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE) % CACHE_LINE
