"""Multiple imputation of covariates, by chained equations that are compatible with a Cox model."""
