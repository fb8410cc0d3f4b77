"""The functions that `ragged` exports, apart from the methods of `RaggedArray`."""
