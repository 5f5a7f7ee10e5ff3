"""The two clients that can send load: our tuned one, and requests with grpcio."""
