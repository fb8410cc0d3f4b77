"""The source of the CPU kernels. The modules of the same names one folder up launch them.

Only the compiler imports these modules, because they need Numba. `constants` is the exception.

A kernel is a function that takes the constants of one *variant*, such as a dtype, and returns the
function to compile. Every argument of that function is an int64: an array arrives as its address,
and None as 0. One compilation therefore serves every shape, with no reference counting. A float
argument arrives as the address of a float64.

Terms:

* Row ``i`` of a ragged array is the *items* ``data[offsets[i]:offsets[i + 1]]``. An item is one
  scalar, or several scalars, which are called its *columns*.
* A *word* is an item of 1, 2, 4 or 8 bytes, which one instruction can copy.
* A *lane* is one element of a SIMD vector.
* A *fold* is a reduction, such as a sum or a maximum.
* A write *spills* if it runs past the end of its row. The same thread overwrites the excess when it
  writes the following rows. Spilling saves a branch on the row's length.

Unless a kernel says otherwise, its arguments have these meanings:

* `out` is the result and `data` is the input. `scratch` is working memory for one thread.
* `item` is the size of an item in bytes. `width` is the number of columns in an item.
* `word_bytes` is a constant: the size of an item if it is a word, and 0 otherwise.
* `source` and `dtype` (or `result`) are constants: the dtypes of the input and of the output.
* `size`, when it follows the input array, is that array's size in bytes. Reads stay within it.
* `first` and `last` are the rows that this call handles, ``range(first, last)``. Threads make
  separate calls on separate ranges. A kernel that advances `first` itself names it `row`.
* `begin` and `end` are the thread's *share*: the range of bytes in `out` that this call may write.
  A share holds whole items, but may cover only part of its first and last rows.
* `starts`, `stops` and `longest` describe *runs*, which the kernel treats as its rows. Run ``i`` is
  ``data[starts[i]:stops[i]]``: a row, or a piece of a long row that threads divide. A run of more
  than `longest` items counts as empty, because the launcher handles it separately.
* `offsets` and `left` replace those three in kernels that take eight short rows at once. Such a
  kernel lists in `left` the rows that were too long for it. See ``simd/tiles.py``.
* `fill` is one item, which is written wherever the input has none. `pattern` and `period` are a
  fill value in the form that ``runs.fill_run`` takes.
"""
