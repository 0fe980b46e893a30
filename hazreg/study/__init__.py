"""The rest of a study: describing it, building its rows, weighting it and filling its gaps."""
