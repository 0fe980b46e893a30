"""Summaries and notes as text, HTML, LaTeX and CSV, in which users' text stays text."""
