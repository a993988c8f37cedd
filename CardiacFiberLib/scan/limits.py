"""How large a scan may be. Readers check these on the header, before they allocate."""

from ..errors import InputError

MAX_PIXELS = 2_000_000_000  # 8 GB in float32
MAX_IMAGES = 200_000
MAX_SIDE = 4096
MAX_FILES = 200_000
MAX_TEXT_BYTES = 32_000_000


def check_size(name: str, images: int, pixels: int, longest_side: int = 0) -> None:
    """Refuse a scan, or a part of one, that is past a limit."""
    for count, limit, what in (
        (longest_side, MAX_SIDE, "voxels along one axis"),
        (images, MAX_IMAGES, "2D images"),
        (pixels, MAX_PIXELS, "pixels in all"),
    ):
        if count > limit:
            raise InputError(
                f"{name} is too large: it has {count:,} {what}, and the limit is {limit:,}. "
                "Crop the scan to the heart or, if it cannot be that large, export it again."
            )
