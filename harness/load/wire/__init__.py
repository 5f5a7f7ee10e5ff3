"""HTTP/1.1 and unary gRPC for the tuned path: bytes in, bytes out, and no I/O."""
