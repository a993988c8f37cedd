"""Fitting all cases of a cohort."""
