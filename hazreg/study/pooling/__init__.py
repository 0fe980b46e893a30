"""Rubin's rules, for the coefficients and curves of fits to several completed tables."""
