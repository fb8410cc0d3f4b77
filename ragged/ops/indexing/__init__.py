"""Selecting rows and items: by index, mask or slice, and the keys of ``a[key]``."""
