"""The vector type, handles and the cache: all use of Numba's internals."""
