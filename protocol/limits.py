"""Stated limits. Input past one of them gets a quick refusal."""

MAX_COLUMNS = 5_000
MAX_LEVELS = 1_000  # named categories in one column
MAX_FEATURES = 10_000  # a number is one feature, and so is each named category
MAX_CELL_BYTES = 1 << 20
MAX_LEVEL_CHARS = 200  # a longer text is never named as a category
MAX_MAGNITUDE = 1e300  # leaves room to add up k distances
MAX_SPLIT_SITES = 512  # in one table
MAX_K = 10_000
MAX_N = 1_000_000
MAX_BATCH_CELLS = 1 << 22  # rows of one message, times the larger of k and the feature count

DEFAULT_MIN_GROUP = 10
DEFAULT_EPSILON, LEAST_EPSILON, MOST_EPSILON = 8.0, 0.1, 100.0
