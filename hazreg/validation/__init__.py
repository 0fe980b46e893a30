"""How well a fitted model predicts. Everything here works on any model."""

from .evaluate import evaluate

__all__ = ["evaluate"]
