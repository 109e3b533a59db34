"""What crosses the wire: messages, their codec, sockets, keys and errors."""
