"""The calls of a `Simulator`. Each checks its arguments, makes arrays for its results, and runs a loop of the engine.

This is compiled because a planner makes many calls on one state, where NumPy would take far longer than the loop.
The loops run without the GIL, so they get only private arrays, which no other thread can change once they are checked.
"""

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from tetris_gym.engine.arrays cimport as_array, as_int64, data, integers, new_array, no_spares, row, spare_array
from tetris_gym.engine.game cimport Engine
from tetris_gym.engine.layout cimport Status

import math
from functools import partial

import numpy as np

from tetris_gym.engine import batch, own_features
from tetris_gym.engine.weights import one_policy, scoring_weights
from tetris_gym.errors import Refusal
from tetris_gym.rules import MAX_SEED, NO_CAP, piece_index, scans_for_a_move, whole_number
from tetris_gym.states import GameState, VectorState, as_state_array, other_rules
from tetris_gym.threads import run_on_rows

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(  # it takes over a reference to the dtype
        PyTypeObject*, cnp.dtype, int axes, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data, int flags, void*
    )

cdef enum:
    SCANS = 2_000  # in a slice: enough to hide Python's share, few enough to spread over the cores
    COPIES = 8 * SCANS  # the states in a slice of a loop that scans none
    ROUND = 250_000  # scans in one slice of `play`
    LEAST_ROUND = 4_000  # scans that each game may have before `play` deals out the slices again
    MOST_SPARE_BYTES = 1 << 16  # a larger result is not kept to serve again

SLICE = SCANS
cdef double MAX_RESULT_BYTES = 8.0 * (1 << 30)
cdef cnp.dtype BOOL = np.dtype(bool), UINT8 = np.dtype(np.uint8), UINT16 = np.dtype(np.uint16)
cdef cnp.dtype INT64 = np.dtype(np.int64), FLOAT32 = np.dtype(np.float32)
cdef cnp.ndarray NO_PIECES = np.broadcast_to(np.int64(-1), (1 << 40,))  # for any number of states
cdef list INDEXES = [np.array(index) for index in range(128)]  # NumPy is slow to make an array of one number
cdef list spares = no_spares(4 * (cnp.NPY_FLOAT32 + 1))  # a slot for each type up to the last in use, and each rank


# Arguments and results.

cdef double checked_size(int axes, const cnp.npy_intp* shape, Py_ssize_t itemsize) except -1:
    cdef double size = itemsize
    cdef int axis
    for axis in range(axes):
        size *= shape[axis]
    if size > MAX_RESULT_BYTES:
        sizes = tuple([shape[axis] for axis in range(axes)])
        raise Refusal(f"a result of shape {sizes} is past the limit of 8 GiB: pass fewer states at a time")
    return size


cdef cnp.ndarray result(
    cnp.dtype dtype, cnp.npy_intp count, cnp.npy_intp second=-1, cnp.npy_intp third=-1, cnp.npy_intp fourth=-1
):
    """An array that nobody else holds, with as many axes as are given, unless it would be too large."""
    cdef cnp.npy_intp[4] shape = [count, second, third, fourth]
    cdef int axes = 1 + (second >= 0) + (third >= 0) + (fourth >= 0)
    if checked_size(axes, shape, dtype.itemsize) > MOST_SPARE_BYTES:
        return new_array(axes, shape, dtype.type_num)
    return spare_array(spares, 4 * dtype.type_num + axes - 1, axes, shape, dtype.type_num)


def zeros(tuple shape, dtype):
    """`np.zeros` of up to four axes, unless it would be too large."""
    cdef cnp.npy_intp[4] sizes = (shape + (1, 1, 1))[:4]
    checked_size(min(len(shape), 4), sizes, np.dtype(dtype).itemsize)
    return np.zeros(shape, dtype)


cdef inline cnp.ndarray filled(cnp.ndarray array, int byte):
    memset(data(array), byte, cnp.PyArray_NBYTES(array))
    return array


cdef cnp.ndarray as_records(Engine engine, cnp.ndarray states):
    """The state array whose memory is these rows of bytes. One with memory of its own takes thrice as long to make."""
    cdef cnp.dtype dtype = engine.state_dtype
    Py_INCREF(dtype)
    cdef cnp.ndarray records = PyArray_NewFromDescr(
        &PyArray_Type, dtype, 1, states.shape, NULL, data(states), cnp.NPY_ARRAY_CARRAY, NULL
    )
    cnp.set_array_base(records, states)
    return records


cpdef bytes snapshot_bytes(Engine engine, snapshot):
    rules, stored = snapshot.rules, snapshot.data
    if type(stored) is not bytes:
        raise Refusal(f"the state is damaged: its data are a {type(stored).__name__}, not bytes")
    if rules is not engine.rules and rules != engine.rules:
        raise other_rules(rules, engine.rules)
    return stored


cdef cnp.ndarray from_snapshot(Engine engine, snapshot):
    cdef bytes stored = snapshot_bytes(engine, snapshot)
    cdef Py_ssize_t size = (<cnp.dtype>engine.state_dtype).itemsize
    if len(stored) % size:
        raise Refusal(f"the state is damaged: it has {len(stored)} bytes, but a game takes {size}")
    cdef cnp.ndarray own = result(UINT8, len(stored) // size, size)
    memcpy(data(own), <char*>stored, len(stored))
    return own


cpdef cnp.ndarray own_states(Engine engine, states):
    """A copy of a snapshot, a record or a state array, as a row of bytes for each state. The loops check those."""
    cdef cnp.dtype dtype = engine.state_dtype
    if isinstance(states, tuple) and isinstance(states, (GameState, VectorState)):
        return from_snapshot(engine, states)
    cdef cnp.ndarray given = as_array(states)
    if given.descr is not dtype or given.ndim > 1:
        given = as_state_array(given, engine.rules)
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(given), size = dtype.itemsize
    cdef cnp.ndarray own = result(UINT8, count, size)
    if cnp.PyArray_IS_C_CONTIGUOUS(given):
        memcpy(data(own), data(given), count * size)
    else:
        for i in range(count):
            memcpy(row(own, i), row(given, i), size)
    return own


cdef cnp.ndarray own_indices(name, values, cnp.npy_intp count, int stop):
    """An int64 for each state, from one index or from one for each."""
    if type(values) is int and 0 <= values < len(INDEXES):
        values = INDEXES[values]
    cdef cnp.ndarray given = as_array(values), own = result(INT64, count)
    cdef bint one_each = given.ndim == 1 and cnp.PyArray_DIM(given, 0) == count
    if not (one_each or given.ndim == 0) or (cnp.PyArray_SIZE(given) and not cnp.PyArray_ISINTEGER(given)):
        raise Refusal(f"{name} must be {count} whole numbers, not shape {(<object>given).shape} of {given.dtype}")
    if count == 0:
        return own
    cdef cnp.ndarray wide = as_int64(given)
    cdef const int64_t* source = <const int64_t*>data(wide)
    cdef int64_t* indices = <int64_t*>data(own)
    cdef Py_ssize_t i
    for i in range(count):
        indices[i] = source[i * one_each]
        if not 0 <= indices[i] < stop:
            raise Refusal(f"{name} must be from 0 to {stop - 1}, not {given.flat[i]}")
    return own


cpdef cnp.ndarray own_pieces(pieces, cnp.npy_intp count):
    """An int64 for each state, from letters or indexes. None gives -1, which stands for the state's own piece."""
    if pieces is None:
        return NO_PIECES
    if isinstance(pieces, str):
        pieces = piece_index(pieces)
    elif type(pieces) is not int and cnp.PyArray_TYPE(as_array(pieces)) == cnp.NPY_UNICODE:
        pieces = np.vectorize(piece_index, otypes=[np.int64])(pieces)
    return own_indices("pieces", pieces, count, 7)


def generators(seed, cnp.npy_intp count):
    """So many piece generators: what `default_rng(seed).integers(1 << 64, size=count, dtype=np.uint64)` gives."""
    if not isinstance(seed, np.random.Generator):
        if seed is not None and not isinstance(seed, np.random.SeedSequence):
            seed = whole_number("seed", seed, 0, MAX_SEED)
        seed = np.random.default_rng(seed)
    stream = seed.bit_generator
    cdef bitgen_t* bits = <bitgen_t*>PyCapsule_GetPointer(stream.capsule, "BitGenerator")
    cdef cnp.ndarray drawn = new_array(1, &count, cnp.NPY_UINT64)
    cdef Py_ssize_t i
    with stream.lock:
        for i in range(count):
            (<uint64_t*>data(drawn))[i] = bits.next_uint64(bits.state)
    return drawn


# Running a loop.

cpdef count_calls(simulator, calls):
    """Compiled code keeps the GIL from the reading to the writing, so threads may count at once."""
    simulator.calls += calls


cdef inline run_slice(simulator, loop, tuple arguments):
    calls = loop(*arguments)
    if calls:
        count_calls(simulator, calls)


def run_slice_of(simulator, loop, *arguments):
    run_slice(simulator, loop, arguments)


cpdef run(simulator, loop, Py_ssize_t size, tuple arguments, int arrays):
    """Call `loop(*arguments)` on `size` states at a time, and count the calls that it returns.

    After the first argument come so many `arrays` whose first axis is the states. All slices share the others.
    """
    if len(arguments[1]) <= size:
        run_slice(simulator, loop, arguments)
    else:
        work = partial(run_slice_of, simulator, loop, arguments[0])
        run_on_rows(work, arguments[1:1 + arrays], arguments[1 + arrays:], size, simulator.jobs)


cdef inline Engine engine_of(simulator):
    engine = simulator.engine
    if not isinstance(engine, Engine):
        raise TypeError(f"a simulator's engine must be an Engine, not {engine!r}")
    return <Engine>engine


# The calls, which `Simulator` documents. A user's feature must run in the calling thread, and so in a single slice.

def copy(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.check, COPIES, (engine, states), 1)
    return as_records(engine, states)


def begin(simulator, states, pieces, bint clear):
    """Deal the first pieces, on the states' boards or on `clear` ones."""
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.begin, COPIES, (engine, states, own_pieces(pieces, len(states)), clear), 2)
    return as_records(engine, states)


def deal_again(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.deal_again, COPIES, (engine, states), 1)
    return as_records(engine, states)


def boards(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    cells = result(UINT8, len(states), engine.spec.height, engine.spec.width)
    run(simulator, batch.unpack, COPIES, (engine, states, cells), 2)
    return cells


def pieces_in_hand(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    pieces = result(INT64, len(states), engine.spec.hands)
    run(simulator, batch.list_hands, COPIES, (engine, states, pieces), 2)
    return pieces


def observe(simulator, states, observer):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    cdef Py_ssize_t count = len(states)
    parts = [result(dtype, count, second, third, fourth) for dtype, second, third, fourth in observer.layouts]
    masks = result(BOOL, count, engine.spec.hands * engine.spec.actions)
    run(simulator, type(observer).write_all, SCANS // 2, (observer, states, masks, *parts), 2 + len(parts))
    if observer.needs_python:
        own_features.fill(engine, states, None, parts[0], None)
    return parts[0] if len(parts) == 1 else dict(zip(observer.names, parts)), masks


def afterstates(simulator, states, pieces, bint with_boards):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    cdef Py_ssize_t count = len(states), actions = engine.spec.hands * engine.spec.actions
    cells = result(UINT8, count, actions, engine.spec.height if with_boards else 0, engine.spec.width)
    features = result(FLOAT32, count, actions, engine.spec.features)
    lines, mask = result(INT64, count, actions), result(BOOL, count, actions)
    chosen = own_pieces(pieces, count)
    run(simulator, batch.afterstates, SCANS // 2, (engine, states, chosen, cells, features, lines, mask), 6)
    if engine.spec.has_own:
        own_features.fill(engine, states, chosen, features, None)
    if pieces is not None:
        count_calls(simulator, count)
    return cells, features, lines, mask


def shortlist(simulator, states, weights, size, pieces, bint look_ahead):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    count, size = len(states), whole_number("size", size, 1, engine.spec.hands * engine.spec.actions)
    actions = filled(result(INT64, count, size), -1)
    rows = filled(result(UINT16, count, size, engine.spec.height), 0)
    features = filled(result(FLOAT32, count, size, engine.spec.features), 0)
    lines = filled(result(INT64, count, size), 0)
    chosen, policy = own_pieces(pieces, count), one_policy(weights, engine.feature_names)
    in_a_slice = count if engine.spec.has_own else max(1, SCANS // 2 // scans_for_a_move(engine.rules, look_ahead))
    arguments = engine, states, chosen, actions, rows, features, lines, policy, look_ahead
    run(simulator, batch.shortlist, in_a_slice, arguments, 6)
    if engine.spec.has_own:
        own_features.fill(engine, states, chosen, features, actions)
    if pieces is not None:
        count_calls(simulator, count)
    return actions, rows, features, lines


def step(simulator, Engine engine not None, states, actions):
    """`engine` need not measure the simulator's features."""
    states = own_states(engine, states)
    cdef Py_ssize_t count = len(states)
    moves = own_indices("actions", actions, count, engine.spec.hands * engine.spec.actions)
    lines = result(INT64, count)
    run(simulator, batch.step, SCANS, (engine, states, moves, lines), 3)
    return as_records(engine, states), lines


cdef cnp.ndarray live_games(cnp.ndarray states):
    """The indexes of those that are not lost."""
    cdef cnp.ndarray live = result(INT64, states.shape[0])
    cdef Status status
    cdef Py_ssize_t i, count = 0, lost_at = &status.lost - <uint8_t*>&status
    for i in range(states.shape[0]):
        integers(live, count)[0] = i
        count += not row(states, i)[lost_at]
    return live if count == states.shape[0] else live[:count]


cdef Py_ssize_t games_in_a_slice(Py_ssize_t games, double scans, int jobs) except -1:
    """Equal slices, as many for each thread, and large enough to keep the engine's seats full."""
    if games * scans <= SCANS:
        return games
    slices_per_thread = math.ceil(games * min(scans, <int>LEAST_ROUND) / (jobs * ROUND))
    return math.ceil(games / <double>(jobs * slices_per_thread))


def play(simulator, states, weights, max_pieces, bint look_ahead):
    """Play in rounds, between which the games that go on are dealt out to the threads again."""
    cdef Engine engine = engine_of(simulator)
    cdef cnp.ndarray ends = own_states(engine, states), live, games, counts
    cdef Py_ssize_t k, game, size, count = ends.shape[0]
    run(simulator, batch.check, COPIES, (engine, ends), 1)
    policies = scoring_weights(weights, engine.feature_names).reshape(-1, engine.spec.features)
    if len(policies) not in (1, count):
        raise Refusal(f"weights must have one row, or one for each of {count} games, not {len(policies)}")
    cdef int64_t pieces, left = NO_CAP if max_pieces is None else whole_number("max_pieces", max_pieces, 0, NO_CAP)
    cdef int64_t calls, jobs = simulator.jobs, scans = scans_for_a_move(engine.rules, look_ahead)
    cdef cnp.ndarray placed = filled(result(INT64, count), 0)
    while left:
        live = live_games(ends)
        if not len(live):
            break
        pieces = min(left, max(ROUND * jobs // len(live), <int>LEAST_ROUND) // scans)
        games, counts = ends.take(live, 0), filled(result(INT64, len(live)), 0)
        weights_by_game = policies.take(live, 0, None, "clip")  # clipping repeats a single row
        size = len(live) if engine.spec.has_own else games_in_a_slice(len(live), pieces * scans, jobs)
        run(simulator, batch.play, size, (engine, games, weights_by_game, counts, pieces, look_ahead), 3)
        calls = 0
        for k in range(len(live)):
            game = integers(live, k)[0]
            memcpy(row(ends, game), row(games, k), ends.shape[1])
            integers(placed, game)[0] += integers(counts, k)[0]
            calls += integers(counts, k)[0]
        count_calls(simulator, calls)
        left -= pieces
    return as_records(engine, ends), placed
