"""The driver: buffers, indices, labels, and the change between waiting, acquiring and tracking."""
