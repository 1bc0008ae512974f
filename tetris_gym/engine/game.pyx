"""Picks the kernel for this processor, and lays out the tables that it reads."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport free

from tetris_gym.engine.layout cimport MAX_ACTIONS, MAX_WIDTH, Piece

import importlib
import os

from tetris_gym.errors import Refusal
from tetris_gym.features import SLOTS, feature_names
from tetris_gym.rules import Rules
from tetris_gym.states import refusal, signature


cdef extern from "<stdlib.h>":
    void* aligned_alloc(size_t alignment, size_t size)

cdef extern from *:
    """
    #ifdef __x86_64__
    #define has(feature) __builtin_cpu_supports(feature)
    #else
    #define has(feature) 0
    #endif
    #define has_avx2() (has("avx2") && has("bmi") && has("bmi2") && has("popcnt") && has("fma"))
    #define has_avx512() (has_avx2() && has("avx512bw") && has("avx512vl") && has("avx512bitalg"))
    """
    bint has_avx2()
    bint has_avx512()

KERNELS = ("baseline",) + ("avx2",) * bool(has_avx2()) + ("avx512",) * bool(has_avx512())
KERNEL = os.environ.get("STEW_KERNEL") or KERNELS[len(KERNELS) - 1]
cdef int FAR = 1000  # higher than any board


cdef const Kernel* load_kernel(name) except NULL:
    if name not in KERNELS:
        raise Refusal(f"STEW_KERNEL must be one that this processor runs, {', '.join(KERNELS)}; not {name!r}")
    module = importlib.import_module(f"tetris_gym.engine.kernel_{name}")
    return <const Kernel*>PyCapsule_GetPointer(module.capsule, b"tetris_gym.kernel")


cdef void lay_out(Piece* piece, list placements, int lanes):
    cdef int action, x, y, column
    cdef const uint8_t[:, :] shape
    piece.actions = len(placements)
    for action in range(MAX_ACTIONS):
        piece.height[action] = FAR
        for x in range(MAX_WIDTH):
            piece.underside[x][action] = FAR
    for action, (shape, column) in enumerate(placements):
        piece.height[action] = shape.shape[0]
        piece.tallest[action - action % lanes] = max(piece.tallest[action - action % lanes], shape.shape[0])
        for y in range(shape.shape[0] - 1, -1, -1):
            for x in range(shape.shape[1]):
                if shape[shape.shape[0] - 1 - y, x]:
                    piece.cells[y][action] |= 1 << (column + x)
                    piece.underside[column + x][action] = y
            piece.packed[action] |= <uint64_t>piece.cells[y][action] << 16 * y


cdef class Engine:
    """Rules and features, in the form that the kernel reads. It never changes, so threads may share it."""

    def __cinit__(self, rules, features):
        if type(rules) is not Rules:
            raise Refusal(f"rules must be a tetris_gym.Rules, not {rules!r}")
        self.rules = rules
        self.feature_names = feature_names(features, rules.width)
        self.kernel_name = KERNEL
        self.kernel = load_kernel(self.kernel_name)
        cdef Spec* spec = <Spec*>aligned_alloc(64, sizeof(Spec))
        if spec == NULL:
            raise MemoryError
        self.spec = <Spec*>memset(spec, 0, sizeof(Spec))
        spec.width, spec.height, spec.actions = rules.width, rules.height, rules.actions
        spec.bag = rules.randomizer == "bag"
        spec.after_clear = rules.overflow == "after_clear"
        spec.full_row = (1 << spec.width) - 1
        spec.signature = signature(rules)
        spec.features = len(self.feature_names)
        for k, name in enumerate(self.feature_names):
            spec.slot[k] = SLOTS.index(name)
            spec.unit[k] = 0.5 if name == "landing_height" else 1
            spec.wanted |= <uint64_t>1 << spec.slot[k]
        for k in range(7):
            lay_out(&spec.pieces[k], rules.placements(k), self.kernel.lanes)

    cdef int refuse(self, const Game* game) except -1:
        raise refusal(game.status.signature, self.rules)

    def __dealloc__(self):
        free(self.spec)

    def __reduce__(self):
        return Engine, (self.rules, self.feature_names)
