"""The CPU kernels: matrix products through oneDNN, and the work between them in loops that Numba compiles."""
