"""The gRPC server, with the silos' calls and the command line's, and the command line's client."""
