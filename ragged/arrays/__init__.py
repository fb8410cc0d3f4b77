"""`RaggedArray` and `LoD`. The array's methods are grouped into mixin classes, one in each file.

The methods carry the manual's docstrings, and leave the work to ``ragged/ops``.
"""
