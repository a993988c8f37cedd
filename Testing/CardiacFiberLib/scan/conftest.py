"""Small scans written by other libraries than the one under test."""

import json
from dataclasses import dataclass, replace

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

LPS = np.diag([-1.0, -1.0, 1.0])


def save(data, path):
    if pydicom.__version__ >= "3":
        data.save_as(path, enforce_file_format=True)
    else:
        data.is_little_endian, data.is_implicit_VR = True, data.file_meta.TransferSyntaxUID.is_implicit_VR
        data.save_as(path, write_like_original=False)


@dataclass(frozen=True)
class Volume:
    """voxels (i, j, k, n), affine to RAS, b (n,) and RAS directions (n, 3). Every voxel has its own value."""

    voxels: np.ndarray
    affine: np.ndarray
    b: np.ndarray
    directions: np.ndarray

    @property
    def axes(self):
        return self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def bvecs(self):
        return self.directions @ self.axes * [-np.sign(np.linalg.det(self.axes)), 1, 1]

    def but(self, **changes):
        return replace(self, **changes)

    def part(self, k, volumes=slice(None), nudge=0.0):
        affine = self.affine.copy()
        affine[:3, 3] += k * affine[:3, 2] + nudge
        return Volume(self.voxels[:, :, [k]][..., volumes], affine, self.b[volumes], self.directions[volumes])

    def again(self, noise=0.25):
        """A repeat, which no scanner gives with the same pixels. Below 0.5, each value still names its voxel."""
        return self.but(voxels=self.voxels + noise)

    def reoriented(self, order, signs):
        image = nibabel.Nifti1Image(self.voxels, self.affine).as_reoriented(np.column_stack([order, signs]))
        return self.but(voxels=np.asarray(image.dataobj), affine=image.affine)

    def nifti(self, folder, name="dwi", *, kind=nibabel.Nifti1Image, **sidecar):
        folder.mkdir(parents=True, exist_ok=True)
        nibabel.save(kind(self.voxels, self.affine), folder / f"{name}.nii.gz")
        np.savetxt(folder / f"{name}.bval", self.b[None], fmt="%g")
        np.savetxt(folder / f"{name}.bvec", self.bvecs.T, fmt="%.6f")
        (folder / f"{name}.json").write_text(json.dumps({"SliceThickness": 8} | sidecar))
        return folder / f"{name}.nii.gz"

    def dicom(self, folder, series=1, edit=None, **tags):
        """One classic file per image, and one series per slice. `edit(dataset, k, n)` may change each."""
        folder.mkdir(parents=True, exist_ok=True)
        for k in range(self.voxels.shape[2]):
            uid = generate_uid()
            for n in range(len(self.b)):
                data = Dataset()
                data.file_meta = FileMetaDataset()
                data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
                data.add_new("PixelData", "OW", self.voxels[:, :, k, n].T.astype("<u2").tobytes())
                data.update(
                    {
                        "SOPClassUID": MRImageStorage,
                        "SOPInstanceUID": generate_uid(),
                        "Columns": self.voxels.shape[0],
                        "Rows": self.voxels.shape[1],
                        "SamplesPerPixel": 1,
                        "PhotometricInterpretation": "MONOCHROME2",
                        "BitsAllocated": 16,
                        "BitsStored": 16,
                        "HighBit": 15,
                        "PixelRepresentation": 0,
                        "Modality": "MR",
                        "Manufacturer": "Philips",
                        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
                        "PatientName": "Hidden^Name",
                        "PatientID": "HID-1",
                        "StudyInstanceUID": "1.2.3",
                        "SeriesInstanceUID": uid,
                        "SeriesDescription": "cDTI",
                        "SeriesNumber": series + k,
                        "InstanceNumber": n + 1,
                        "SliceThickness": 8,
                        "PixelSpacing": np.linalg.norm(self.affine[:3, [1, 0]], axis=0).round(6).tolist(),
                        "ImagePositionPatient": (LPS @ self.affine[:3] @ [0, 0, k, 1]).round(6).tolist(),
                        "ImageOrientationPatient": (LPS @ self.axes).T[:2].ravel().round(8).tolist(),
                        "DiffusionBValue": float(self.b[n]),
                        "DiffusionGradientOrientation": (LPS @ self.directions[n]).tolist(),
                    }
                    | tags
                )
                if edit:
                    edit(data, k, n)
                # Names that sort against the acquisition's order.
                save(data, folder / f"IM{9000 - 100 * (series + k) - n}")
        return folder

    def assert_is(self, scan, count=None):
        """Each pixel of the scan lies where its value does in this volume, with that volume's b and direction."""
        assert len(scan.images) == (count or self.voxels[0, 0].size)
        for image in scan.images:
            *index, n = np.unravel_index(np.rint(image.pixels).astype(int) - 1, self.voxels.shape)
            expected = np.stack(index, axis=-1) @ self.affine[:3, :3].T + self.affine[:3, 3]
            np.testing.assert_allclose(image.positions(), expected, atol=0.06)
            assert image.b == pytest.approx(self.b[n[0, 0]], rel=1e-3)
            np.testing.assert_allclose(image.direction, self.directions[n[0, 0]], atol=1e-4)
            assert abs(image.normal @ self.axes[:, 2]) == pytest.approx(1)
            assert image.thickness == 8
            assert image.pixels.dtype == np.float32


@pytest.fixture
def volume():
    """Three oblique slices with gaps, with b = 0 and eight directions."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.5, -0.9, 0.4]).as_matrix() * [2, 2.5, 12]
    affine[:3, 3] = 10, -20, 30
    directions = np.random.default_rng(1).normal(size=(9, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions[0] = 0
    voxels = np.arange(1, 12 * 10 * 3 * 9 + 1, dtype=np.float32).reshape(12, 10, 3, 9)
    return Volume(voxels, affine, np.array([0.0] + [450.0] * 8), directions)
