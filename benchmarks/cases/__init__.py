"""The cases of `benchmarks.speed`. Each takes an empty folder, and returns one line of the table."""
