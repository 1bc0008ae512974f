# Where pieces come from: the randomizers, the queue of shown pieces and the hold. Nothing here knows of the board.
#
# A piece is drawn only at the moment when it is shown. So all that a player cannot know is in `Status.generator`.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from tetris_gym.engine.layout cimport (
    BAG, MAX_PREVIEW, NES, NO_PIECE, SEQUENCE, UNIFORM, Spec, Status, bit_count, lowest_bit,
)


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The output function of SplitMix64."""
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL
    return x ^ (x >> 31)


cdef inline int pick_from_bag(uint64_t bag, uint64_t chance) noexcept nogil:
    """A bag has no order until it is drawn from, so a new generator shuffles what is left."""
    cdef int i, skip = (chance * bit_count(bag)) >> 32
    # `x & (x - 1)` clears the lowest bit of x, and `x & (x - 0)` clears none. That skips pieces without a branch:
    #     bag 0110101, skip 2:   0110101 -> 0110100 -> 0110000, whose lowest bit is piece 4
    for i in range(6):
        bag &= bag - (i < skip)
    return lowest_bit(bag)


cdef inline void note_drawn(const Spec* spec, Status* status, int piece) noexcept nogil:
    if spec.randomizer == BAG:
        status.bag = (status.bag if status.bag else spec.full_bag) & ~(1 << piece)
    elif spec.randomizer == NES:
        status.bag = (status.bag & 7) << 4 | (piece + 1)
    elif spec.randomizer == SEQUENCE:
        status.position = status.position + 1 if status.position + 1 < spec.letter_count else 0


cdef inline void put_back(const Spec* spec, Status* status, int piece) noexcept nogil:
    """Undo the last `note_drawn`."""
    if spec.randomizer == BAG:
        status.bag |= 1 << piece
    elif spec.randomizer == NES:
        status.bag >>= 4
    elif spec.randomizer == SEQUENCE:
        status.position = (status.position if status.position else spec.letter_count) - 1


cdef inline int draw(const Spec* spec, Status* status) noexcept nogil:
    """The randomizer's next piece. The generator moves on under every randomizer."""
    status.generator += 0x9e3779b97f4a7c15ULL
    # `chance / 2^32` is uniform in [0, 1), so `(chance * n) >> 32` picks one of n.
    cdef uint64_t chance = scramble(status.generator) >> 32
    cdef int piece
    if spec.randomizer == UNIFORM:
        return spec.letters[(chance * spec.letter_count) >> 32]
    if spec.randomizer == BAG:
        piece = pick_from_bag(status.bag if status.bag else spec.full_bag, chance)
    elif spec.randomizer == SEQUENCE:
        piece = spec.letters[status.position]
    elif status.bag & 7:
        piece = spec.nes_followers[(status.bag & 7) - 1][(chance * 64) >> 32]
    else:
        piece = (chance * 7) >> 32
    note_drawn(spec, status, piece)
    return piece


cdef inline void deal(const Spec* spec, Status* status) noexcept nogil:
    """Take the next piece. With a preview that is the first in the queue, and a new one joins at its end."""
    cdef int k, drawn = draw(spec, status)
    if not spec.preview:
        status.piece = drawn
        return
    status.piece = status.queue[0]
    for k in range(MAX_PREVIEW - 1):
        status.queue[k] = status.queue[k + 1]
    status.queue[spec.preview - 1] = drawn


cdef inline void deal_again(const Spec* spec, Status* status) noexcept nogil:
    """Put back the piece that was shown last, on which no move has yet depended, and draw another for it."""
    cdef uint8_t* newest = &status.queue[spec.preview - 1] if spec.preview else &status.piece
    put_back(spec, status, newest[0])
    newest[0] = draw(spec, status)


cdef inline void deal_first(const Spec* spec, Status* status, int piece) noexcept nogil:
    """Begin a game with the generator that it has. Unless `piece` is negative, it stands for the first one drawn."""
    cdef uint64_t generator = status.generator
    cdef int k
    memset(status, 0, sizeof(Status))
    status.generator, status.signature, status.held = generator, spec.signature, NO_PIECE
    if piece < 0:
        piece = draw(spec, status)
    else:
        note_drawn(spec, status, piece)
    status.piece = piece
    for k in range(spec.preview):
        status.queue[k] = draw(spec, status)


cdef inline int piece_in_hand(const Status* status, int hand) noexcept nogil:
    """Hand 0 is the game's piece. Hand 1, under `hold`, is the one that a swap brings out."""
    if hand == 0:
        return status.piece
    return status.queue[0] if status.held == NO_PIECE else status.held


cdef inline void swap(const Spec* spec, Status* status) noexcept nogil:
    """Hold the game's piece, and take the one in hand 1."""
    cdef int piece = status.piece
    if status.held == NO_PIECE:
        deal(spec, status)
    else:
        status.piece = status.held
    status.held = piece


cdef inline int known_next(const Spec* spec, const Status* status, int hand, int* pieces) noexcept nogil:
    """The pieces, already shown, of which one can be played after that in `hand`. Returns how many differ.

        held     hand    the next piece    the one that a swap would then bring
        none     0       queue[0]          queue[1]
        none     1       queue[1]          the game's piece
        H        0       queue[0]          H
        H        1       queue[0]          the game's piece
    """
    cdef bint empty = status.held == NO_PIECE
    cdef int count = 0, turn = hand and empty, other
    if turn < spec.preview:
        pieces[0] = status.queue[turn]
        count = 1
    if spec.hands == 1 or (hand == 0 and empty and spec.preview < 2):
        return count
    other = status.piece if hand else status.queue[1] if empty else status.held
    if count == 0 or other != pieces[0]:
        pieces[count] = other
        count += 1
    return count
