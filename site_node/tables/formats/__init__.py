"""A reader for each kind of file, and for a database."""
