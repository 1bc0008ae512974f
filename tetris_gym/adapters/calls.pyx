"""The calls of a `Simulator`. Each checks its arguments, makes arrays for its results, and runs a loop of the engine.

This is compiled because a planner makes many calls on one state, where NumPy would take far longer than the loop.
The loops run without the GIL, so they get only private arrays, which no other thread can change once they are checked.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from tetris_gym.engine.arrays cimport as_array, as_int64, data, new_array, row
from tetris_gym.engine.game cimport Engine

from functools import partial

import numpy as np

from tetris_gym.engine import batch, own_features
from tetris_gym.engine.weights import one_policy
from tetris_gym.errors import Refusal
from tetris_gym.rules import MAX_SEED, piece_index, scans_for_a_move, whole_number
from tetris_gym.states import GameState, VectorState, as_state_array, other_rules
from tetris_gym.threads import run_on_rows

cnp.import_array()

cdef extern from "numpy/arrayobject.h":  # these two take over a reference to the dtype
    object PyArray_Empty(int dimensions, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)
    object PyArray_Zeros(int dimensions, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)

cdef enum:
    MAX_AXES = 4
    SCANS = 2_000  # in a slice: enough to hide Python's share, few enough to spread over the cores
    COPIES = 8 * SCANS  # the states in a slice of a loop that scans none

SLICE = SCANS
cdef double MAX_RESULT_BYTES = 8.0 * (1 << 30)
cdef cnp.dtype BOOL = np.dtype(bool), UINT8 = np.dtype(np.uint8), UINT16 = np.dtype(np.uint16)
cdef cnp.dtype INT64 = np.dtype(np.int64), FLOAT32 = np.dtype(np.float32)


# Arguments and results.

cpdef cnp.ndarray result(tuple shape, cnp.dtype dtype, bint zeros=False):
    """A new array, unless it would be too large."""
    cdef cnp.npy_intp sizes[MAX_AXES]
    cdef double size_in_bytes = dtype.itemsize
    cdef int axis, axes = len(shape)
    assert axes <= MAX_AXES
    for axis in range(axes):
        sizes[axis] = shape[axis]
        size_in_bytes *= sizes[axis]
    if size_in_bytes > MAX_RESULT_BYTES:
        raise Refusal(f"a result of shape {shape} is past the limit of 8 GiB: pass fewer states at a time")
    Py_INCREF(dtype)
    return PyArray_Zeros(axes, sizes, dtype, 0) if zeros else PyArray_Empty(axes, sizes, dtype, 0)


cpdef cnp.ndarray own_states(Engine engine, states):
    """A snapshot, a record or a state array as a new state array. The loops check what each record holds."""
    cdef cnp.dtype dtype = engine.state_dtype
    if not cnp.PyArray_CheckExact(states) and isinstance(states, (GameState, VectorState)):
        if states.rules is not engine.rules and states.rules != engine.rules:
            raise other_rules(states.rules, engine.rules)
        states = np.frombuffer(states.data, dtype)
    cdef cnp.ndarray given = as_array(states)
    if given.descr is not dtype or given.ndim > 1:
        given = as_state_array(given, engine.rules)
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(given), size = dtype.itemsize
    cdef cnp.ndarray own = result((count,), dtype)
    if cnp.PyArray_IS_C_CONTIGUOUS(given):
        memcpy(data(own), data(given), count * size)
    else:
        for i in range(count):
            memcpy(row(own, i), row(given, i), size)
    return own


cdef cnp.ndarray own_indices(name, values, cnp.npy_intp count, int stop):
    """An int64 for each state, from one index or from one for each."""
    cdef cnp.ndarray given = as_array(values), own = new_array(1, &count, cnp.NPY_INT64)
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
    cdef cnp.ndarray given
    if pieces is None:
        given = new_array(1, &count, cnp.NPY_INT64)
        memset(data(given), -1, count * sizeof(int64_t))
        return given
    given = as_array(piece_index(pieces) if isinstance(pieces, str) else pieces)
    if cnp.PyArray_TYPE(given) == cnp.NPY_UNICODE:
        given = np.vectorize(piece_index, otypes=[np.int64])(given)
    return own_indices("pieces", given, count, 7)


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


# The calls, which `Simulator` documents.

def copy(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.check, COPIES, (engine, states), 1)
    return states


def begin(simulator, states, pieces, bint clear):
    """Deal the first pieces, on the states' boards or on `clear` ones."""
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.begin, COPIES, (engine, states, own_pieces(pieces, len(states)), clear), 2)
    return states


def deal_again(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    run(simulator, batch.deal_again, COPIES, (engine, states), 1)
    return states


def boards(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    cells = result((len(states), engine.spec.height, engine.spec.width), UINT8)
    run(simulator, batch.unpack, COPIES, (engine, states, cells), 2)
    return cells


def pieces_in_hand(simulator, states):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    pieces = result((len(states), engine.spec.hands), INT64)
    run(simulator, batch.list_hands, COPIES, (engine, states, pieces), 2)
    return pieces


def observe(simulator, states, observer):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    count = len(states)
    parts = [result((count,) + <tuple>shape, dtype) for shape, dtype in observer.layouts]
    masks = result((count, engine.spec.hands * engine.spec.actions), BOOL)
    run(simulator, type(observer).write_all, SCANS // 2, (observer, states, masks, *parts), 2 + len(parts))
    if observer.needs_python:
        own_features.fill(engine, states, None, parts[0], None)
    return parts[0] if len(parts) == 1 else dict(zip(observer.names, parts)), masks


def afterstates(simulator, states, pieces, bint with_boards):
    cdef Engine engine = engine_of(simulator)
    states = own_states(engine, states)
    count, actions = len(states), engine.spec.hands * engine.spec.actions
    cells = result((count, actions, engine.spec.height if with_boards else 0, engine.spec.width), UINT8)
    features = result((count, actions, engine.spec.features), FLOAT32)
    lines, mask = result((count, actions), INT64), result((count, actions), BOOL)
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
    cdef cnp.ndarray actions = result((count, size), INT64)
    memset(data(actions), -1, cnp.PyArray_NBYTES(actions))
    rows = result((count, size, engine.spec.height), UINT16, True)
    features = result((count, size, engine.spec.features), FLOAT32, True)
    lines = result((count, size), INT64, True)
    chosen, policy = own_pieces(pieces, count), one_policy(weights, engine.feature_names)
    # A user's feature runs in the calling thread, which takes a single slice.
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
    count = len(states)
    moves = own_indices("actions", actions, count, engine.spec.hands * engine.spec.actions)
    lines = result((count,), INT64)
    run(simulator, batch.step, SCANS, (engine, states, moves, lines), 3)
    return states, lines
