"""The agreement on columns, with which every job starts."""
