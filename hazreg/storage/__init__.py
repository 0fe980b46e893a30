"""Saved models: one format for all of them, which docs/saved-models.md specifies."""

from .model_file import read_model, write_model

__all__ = ["read_model", "write_model"]
