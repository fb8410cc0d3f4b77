"""`RaggedArray`'s methods, by family. They are thin, and carry the docstrings."""
