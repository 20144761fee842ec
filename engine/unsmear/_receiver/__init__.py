"""A receiver, its features, and the choice of model. Nothing outside reads the kernels' records."""
