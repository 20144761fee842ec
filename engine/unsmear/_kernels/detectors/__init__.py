"""The slicer, the trellis and the networks. Kernels use them through `contract`, and Python through `kinds`."""
