"""HTTP and gRPC as bytes in and bytes out, with addresses, TLS and credentials."""
