"""The Cox model under the lasso or the elastic net."""
