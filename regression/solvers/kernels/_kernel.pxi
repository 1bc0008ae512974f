"""The solvers that gain from wide vectors, built once for each instruction set. All builds give the same bits."""

cdef enum:
    WORK_BETWEEN_SIGNALS = 20000000

include "_vectors.pxi"
include "_loss.pxi"
include "_likelihood.pxi"
include "_binary.pxi"
include "_newton.pxi"
include "_quasi_newton.pxi"
include "_descent.pxi"
include "_fusion.pxi"
