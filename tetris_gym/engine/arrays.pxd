# NumPy arrays and their memory, without a call into Python.

cimport numpy as cnp
from cpython.ref cimport Py_REFCNT
from libc.stdint cimport int64_t, uint8_t


cdef inline cnp.ndarray new_array(int dimensions, cnp.npy_intp* shape, int dtype):
    return cnp.PyArray_SimpleNew(dimensions, shape, dtype)


cdef inline cnp.ndarray as_array(values):
    return <cnp.ndarray>values if cnp.PyArray_CheckExact(values) else cnp.PyArray_FROM_O(values)


cdef inline cnp.ndarray as_int64(cnp.ndarray array):
    """The array itself if it is contiguous int64, and otherwise such a copy. It has at most one axis."""
    if cnp.PyArray_TYPE(array) == cnp.NPY_INT64 and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return cnp.PyArray_Cast(array, cnp.NPY_INT64)


cdef inline uint8_t* data(cnp.ndarray array) noexcept nogil:
    return <uint8_t*>cnp.PyArray_DATA(array)


cdef inline uint8_t* row(cnp.ndarray array, Py_ssize_t i) noexcept nogil:
    """Where `array[i]` begins."""
    return data(array) + i * cnp.PyArray_STRIDE(array, 0)


cdef inline int64_t* integers(cnp.ndarray array, Py_ssize_t i) noexcept nogil:
    """`row`, of an int64 array."""
    return <int64_t*>row(array, i)


cdef inline bint is_as_new(cnp.ndarray array, int dimensions, cnp.npy_intp* shape, int dtype) noexcept:
    """Whether an array that nobody uses any more was left with the layout that it was made with."""
    cdef int axis
    if not (cnp.PyArray_ISCARRAY(array) and cnp.PyArray_TYPE(array) == dtype and cnp.PyArray_NDIM(array) == dimensions):
        return False
    for axis in range(dimensions):
        if cnp.PyArray_DIM(array, axis) != shape[axis]:
            return False
    return True


cdef inline list no_spares(Py_ssize_t slots):
    return [None] * (2 * slots)


cdef inline cnp.ndarray spare_array(list spares, Py_ssize_t slot, int dimensions, cnp.npy_intp* shape, int dtype):
    """An array that nobody else holds. Making a small one takes a tenth of a step, and the fresh pages of a large one
    double its time. So an earlier one serves again once the caller has let go of it, and of every view of it, as the
    tuple of Python's `zip` does. Each slot keeps two, since a caller mostly still holds the last."""
    cdef Py_ssize_t k
    for k in range(2 * slot, 2 * slot + 2):
        array = spares[k]
        # The two references are `spares` and `array`.
        if array is not None and Py_REFCNT(array) == 2 and is_as_new(<cnp.ndarray>array, dimensions, shape, dtype):
            return <cnp.ndarray>array
    array = new_array(dimensions, shape, dtype)
    spares[2 * slot + 1], spares[2 * slot] = spares[2 * slot], array
    return <cnp.ndarray>array
