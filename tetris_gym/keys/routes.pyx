"""The bridge's loops over flat observations: what a placement policy is shown, and the key toward its placement."""

from libc.limits cimport INT_MAX
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

from tetris_gym.engine.dealing cimport piece_in_hand, scramble
from tetris_gym.engine.game cimport hand_of, judge, placement_of, write_state
from tetris_gym.engine.layout cimport MAX_PREVIEW, MAX_ROWS, MAX_WIDTH, Board, Spec, Status
from tetris_gym.keys.game cimport (
    ANTICLOCKWISE, DOWN, DROP, HOLD, LEFT, Falling, KeyEngine, KeyGame, KeySpec, Shape, can_hold, landing_row, steer,
)
from tetris_gym.keys.observations cimport read_flat

import numpy as np

from tetris_gym.errors import Refusal

cdef enum:
    NO_ROUTE = -1

# A place that the search has reached, and the key with which the way there begins.
ctypedef struct Node:
    Falling falling
    int first_key

# A resting place, as an action of the placement game and the row of its lowest cell.
ctypedef struct Goal:
    int action, row


cdef int read(KeyEngine engine, const uint8_t[:, ::1] observations, Py_ssize_t i, KeyGame* game) except -1:
    if observations.shape[1] != engine.keys.flat_size or not read_flat(&engine.keys, &observations[i, 0], game):
        raise Refusal(f"row {i} is no flat observation of a game with these rules ({engine.rules}, {engine.key_rules})")
    return 0


cdef inline uint64_t mix(uint64_t digest, uint64_t value) noexcept nogil:
    return scramble(digest + value + 0x9e3779b97f4a7c15ULL)


def situations(KeyEngine engine not None, const uint8_t[:, ::1] observations not None):
    """(N, 2): a digest of all on which a placement depends, as it is and as it would be after a hold.

    A hold may show a new piece, so once it is used the queue is left out.
    """
    cdef uint64_t[:, ::1] digests = np.empty((len(observations), 2), np.uint64)
    cdef KeyGame game
    cdef const Status* status = &game.game.status
    cdef uint64_t board, digest
    cdef Py_ssize_t i
    cdef int k
    for i in range(len(observations)):
        read(engine, observations, i, &game)
        board = 0
        for k in range(game.game.board.top):
            board = mix(board, game.game.board.rows[k])
        digest = mix(mix(board, status.piece), status.held)
        if not game.status.falling.hold_used:
            for k in range(MAX_PREVIEW):
                digest = mix(digest, status.queue[k])
        digests[i, 0] = digest
        digests[i, 1] = mix(mix(board, piece_in_hand(status, 1)), status.piece)
    return digests.base


def placement_states(KeyEngine engine not None, const uint8_t[:, ::1] observations not None):
    """The placement game's states. Where the hold is used up it holds the game's own piece, so no swap can matter."""
    states = np.empty(len(observations), engine.engine.state_dtype)
    cdef uint8_t[:, ::1] records = states[:, None].view(np.uint8)
    cdef KeyGame game
    cdef Py_ssize_t i
    for i in range(len(observations)):
        read(engine, observations, i, &game)
        if game.status.falling.hold_used:
            game.game.status.held = game.game.status.piece
        judge(engine.keys.spec, engine.engine.kernel, &game.game)
        write_state(engine.keys.spec, &game.game, &records[i, 0])
    return states


cdef Goal goal_of(const KeySpec* keys, const KeyGame* game, int action) noexcept nogil:
    """Where a placement comes to rest. One that the piece lacks gives a goal that no search finds."""
    cdef const Shape* shape
    cdef int rotation
    for rotation in range(4):
        shape = &keys.shapes[game.game.status.piece][rotation]
        if 0 <= action - shape.first_action < shape.columns:
            return Goal(action, landing_row(shape, &game.game.board, game.game.board.top, action - shape.first_action))
    return Goal(-1, -1)


cdef int search(const KeySpec* keys, const KeyGame* game, Goal goal, int last_key, int* fallback) noexcept nogil:
    """The first key of a shortest way to the goal, by the keys from LEFT to `last_key` and then DROP; or NO_ROUTE.

    The search is breadth first, under gravity. `fallback` gets the first key toward the lowest resting place it met.
    """
    cdef Node nodes[4 * MAX_ROWS * MAX_WIDTH]
    cdef uint16_t seen[4][MAX_ROWS]  # a bit for each column
    cdef const Board* board = &game.game.board
    cdef const Shape* shape
    cdef Falling here, there
    cdef int key, first_key, row, middle, piece = game.game.status.piece
    cdef int visited = 0, count = 1, lowest_middle = INT_MAX
    cdef bint locks
    memset(seen, 0, sizeof(seen))
    nodes[0] = Node(game.status.falling, DROP)
    seen[nodes[0].falling.rotation][nodes[0].falling.row] = 1 << nodes[0].falling.column
    while visited < count:
        here, first_key = nodes[visited].falling, nodes[visited].first_key
        shape = &keys.shapes[piece][here.rotation]
        row = landing_row(shape, board, here.row, here.column)
        if shape.first_action + here.column == goal.action and row == goal.row:
            return first_key
        middle = 2 * row + shape.height  # doubled
        if middle < lowest_middle:
            lowest_middle, fallback[0] = middle, first_key
        for key in range(LEFT, last_key + 1):
            there = here
            locks = steer(keys, board, piece, &there, key)
            if not locks and not (seen[there.rotation][there.row] >> there.column) & 1:
                seen[there.rotation][there.row] |= 1 << there.column
                nodes[count] = Node(there, first_key if visited else key)
                count += 1
        visited += 1
    return NO_ROUTE


cdef int next_key(const KeySpec* keys, const KeyGame* game, int action) noexcept nogil:
    cdef const Spec* spec = keys.spec
    if hand_of(spec, action) and can_hold(keys, game):
        return HOLD
    cdef Goal goal = goal_of(keys, game, placement_of(spec, action))
    cdef int fallback = DROP
    cdef int key = search(keys, game, goal, ANTICLOCKWISE, &fallback)  # far fewer places, and nearly always enough
    if key == NO_ROUTE:
        key = search(keys, game, goal, DOWN, &fallback)
    return fallback if key == NO_ROUTE else key


def next_keys(KeyEngine engine not None, const uint8_t[:, ::1] observations not None, const int64_t[::1] actions):
    """For each game, the next key toward an action of the placement game, or toward the lowest place for -1."""
    cdef int64_t[::1] pressed = np.empty(len(observations), np.int64)
    cdef KeyGame game
    cdef Py_ssize_t i
    if actions is None or len(actions) != len(observations):
        raise Refusal("there must be an action for each observation")
    for i in range(len(observations)):
        read(engine, observations, i, &game)
        pressed[i] = next_key(&engine.keys, &game, actions[i])
    return pressed.base
