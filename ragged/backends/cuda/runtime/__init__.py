"""What a kernel needs in order to run: contexts, streams, memory, compiling and launching."""
