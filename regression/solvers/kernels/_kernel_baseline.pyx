include "_kernel.pxi"

cdef extern from *:
    bint STEW_RUNS_AVX2  # from setup.py: whether this processor has all that `_kernel_avx2` is built with

RUNS_AVX2 = STEW_RUNS_AVX2
