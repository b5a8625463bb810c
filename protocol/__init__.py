"""What crosses a wire: messages, their encoding, sockets and the shared secret."""
