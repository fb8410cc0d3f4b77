"""The primitives in NumPy, Numba and CUDA, with their memory and threads."""
