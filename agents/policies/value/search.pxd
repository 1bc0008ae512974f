from libc.stdint cimport int32_t

from tetris_gym.engine.layout cimport Board, Spec


cdef class Evaluator:
    cdef float unit  # what a value of 1 stands for
    cdef int32_t value(self, const Spec* spec, const Board* board) noexcept nogil
