"""The operations, which check arguments, choose result dtypes and call the primitives.

An operation takes and returns `Nested`: flat data under *levels*, each an array of offsets.
Throughout this package, `k` is the index of a level, with 0 the outermost, and `name` is the
operation's name for error messages. A function named ``_bind_*`` is a *binder*: it makes the checks
and choices that do not depend on the batch, and returns a function that is cached and run on each
batch (see ``core/form.py``).
"""
