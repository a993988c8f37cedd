from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference scans, hearts and segmentations beside the checkout."""
    if not (SHARED / "scans").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the repository")
    return SHARED
