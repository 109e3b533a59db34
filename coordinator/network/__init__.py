"""Site daemons over ZeroMQ, as one implementation of `Sites`."""
