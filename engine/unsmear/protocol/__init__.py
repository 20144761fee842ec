"""What clients and the service say to each other, and its encodings. Nothing here loads Numba."""
