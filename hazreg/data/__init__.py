"""What the rows of a table stand for: outcomes, weights, subjects and clusters."""
