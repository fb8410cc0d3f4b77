"""The source of the host's kernels. Only the compiler imports the modules that need Numba.

A kernel is a function that takes the constants of one variant, such as a dtype, and returns the
function to compile. Every argument of that function is an int64: an array arrives as its address,
and None as 0. So one compilation serves every shape, with no reference counting.
"""
