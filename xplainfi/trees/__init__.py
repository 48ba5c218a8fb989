"""Node arrays, their kernels, and the trees that this package grows itself."""
