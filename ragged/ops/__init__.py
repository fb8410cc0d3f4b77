"""The operations: checks, result dtypes and empty-row rules, then a back end's primitives."""
