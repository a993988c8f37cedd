"""Fitting one scan."""
