"""Arrays in, arrays out: neighbours, bounds and clustering. Nothing here knows about sites."""
