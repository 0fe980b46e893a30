"""Propensity scores, their weights, and the balance that those reach."""
