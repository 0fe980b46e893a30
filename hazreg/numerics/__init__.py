"""Estimators on plain arrays, and how their kernels are compiled and run side by side."""
