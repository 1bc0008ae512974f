# New NumPy arrays and their memory, without a call into Python.

cimport numpy as cnp
from libc.stdint cimport uint8_t


cdef inline cnp.ndarray new_array(int dimensions, cnp.npy_intp* shape, int dtype):
    return cnp.PyArray_SimpleNew(dimensions, shape, dtype)


cdef inline uint8_t* data(cnp.ndarray array) noexcept:
    return <uint8_t*>cnp.PyArray_DATA(array)
