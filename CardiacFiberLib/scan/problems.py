"""Refusals of a scan that several readers share, or that a panel answers with a question."""

from ..errors import InputError, MissingPackageError

ONLY_TRACE = (
    "{name} holds only trace images or maps such as ADC, in which the directions are averaged away. "
    "Ask for an export of the original diffusion (DTI) series, with one image for each direction."
)
STRIPPED = (
    "{name} holds a diffusion series whose gradient directions have been stripped, as archives and anonymisers do "
    "when they remove private tags. Ask for an export straight from the scanner with private tags kept, or as "
    "enhanced DICOM."
)


class UnknownThicknessError(InputError):
    """No file gives the slice thickness. Read again with `slice_thickness`."""


class MissingConverterError(MissingPackageError):
    """The DICOM files need dcm2niix, which is not installed."""


class NoDiffusionError(InputError):
    """The files hold no images with gradient directions."""
