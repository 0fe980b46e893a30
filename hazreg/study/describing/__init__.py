"""Tables that describe a cohort: baseline characteristics, and rates."""
