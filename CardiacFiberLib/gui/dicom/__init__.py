"""Slicer's DICOM database: a plugin for its browser, and a list of its diffusion studies."""
