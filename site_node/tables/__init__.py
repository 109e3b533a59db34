"""Reading files, arrays and data frames into tables."""
