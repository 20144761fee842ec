"""Everything that runs for each symbol, compiled by Numba. Kernels check no bounds and never allocate."""
