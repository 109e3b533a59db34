"""Tables that are already in memory: arrays, records and data frames."""
