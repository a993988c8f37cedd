"""Readers and writers of scan files: DICOM, NIfTI, NRRD and gradient tables."""
