"""The coordinator half of each job, and the ZeroMQ client."""
