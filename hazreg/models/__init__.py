"""The model families. Each has a formula front end, functions on arrays, and kernels."""
