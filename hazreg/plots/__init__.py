"""Plots, on matplotlib, which loads on first use. They know no model."""
