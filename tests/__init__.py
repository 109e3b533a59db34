"""A package, so that no library's stray `tests` folder is imported in its place."""
