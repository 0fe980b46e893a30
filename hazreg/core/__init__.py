"""Errors, option checks, array types, the plain outcome and progress: what every layer uses."""
