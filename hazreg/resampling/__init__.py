"""The one seeded routine behind every bootstrap, bag and cross-validation."""

from .runner import MAX_RESAMPLES, Resamples, percentile_interval, resample, resample_number

__all__ = ["MAX_RESAMPLES", "Resamples", "percentile_interval", "resample", "resample_number"]
