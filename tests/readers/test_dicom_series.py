"""DICOM series give the voxels and geometry that were written, or an error with the cause."""

import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from gliomorph.cohort.synthetic.dicom_writer import write_dicom_series, write_multi_frame_image
from gliomorph.core.errors import InputError
from gliomorph.readers.images.image import reorient_to_ras
from gliomorph.readers.images.nifti import read_image

VALUES = np.random.default_rng(0).integers(0, 2000, (34, 32, 12))
AFFINE = from_matvec(np.diag([-0.9, -1.1, 5]), (10, 20, -30))


def assert_matches_source(path, affine=AFFINE):
    actual, expected = read_image(str(path)), reorient_to_ras(VALUES, affine, "")
    assert np.array_equal(actual.values, expected.values)
    np.testing.assert_allclose(actual.affine, expected.affine, atol=2e-3)


@pytest.fixture
def datasets(tmp_path):
    return write_dicom_series(tmp_path, VALUES, AFFINE, "t1")


@pytest.mark.parametrize("seed", range(6))
def test_read_image_any_orientation_returns_written_voxels(tmp_path, seed):
    rotation = Rotation.random(rng=seed).as_matrix() * (-1) ** seed
    affine = from_matvec(rotation) @ AFFINE
    datasets = write_dicom_series(tmp_path, VALUES, affine, "t1")
    assert_matches_source(tmp_path, affine)
    assert read_image(str(tmp_path)).series_uid == datasets[0].SeriesInstanceUID


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless])
def test_read_image_compressed_series_returns_written_voxels(tmp_path, datasets, syntax):
    for path, dataset in zip(sorted(tmp_path.iterdir()), datasets, strict=True):
        dataset.compress(syntax)
        dataset.save_as(path, enforce_file_format=True)
    assert_matches_source(tmp_path)


def test_read_image_multi_frame_file_returns_written_voxels(tmp_path, datasets):
    write_multi_frame_image(tmp_path / "all", datasets)
    assert_matches_source(tmp_path / "all")


def test_read_image_copies_localiser_and_other_files_are_ignored(tmp_path, datasets):
    shutil.copy(tmp_path / "IM0003", tmp_path / "IM0003 copy")
    (tmp_path / "notes.txt").write_text("x")
    image_type = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    write_dicom_series(tmp_path / "s", VALUES[..., :1], np.eye(4), "t2", ImageType=image_type)
    (tmp_path / "s/IM0001").rename(tmp_path / "scout")
    assert_matches_source(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"ImagePositionPatient": [-10, -20, -8]}, "uneven slice spacing"),
        ({"ImagePositionPatient": [-10, -20, -30]}, "several images at one position"),
        ({"ImagePositionPatient": None}, "without a position"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "several orientations"),
        ({"SeriesInstanceUID": "1.2.3"}, "holds 2 DICOM image series"),
    ],
)
def test_read_image_inconsistent_slice_raises(tmp_path, datasets, attributes, message):
    for keyword, value in attributes.items():
        setattr(datasets[4], keyword, value)
    datasets[4].save_as(tmp_path / "IM0005", enforce_file_format=True)
    with pytest.raises(InputError, match=message):
        read_image(str(tmp_path))


def test_read_image_missing_slice_raises(tmp_path, datasets):
    (tmp_path / "IM0005").unlink()
    with pytest.raises(InputError, match="missing 1 of 12 slices, the first after slice 4"):
        read_image(str(tmp_path))


@pytest.mark.parametrize("name", ["IM0005", "IM0012"])
@pytest.mark.parametrize("byte_count", [0, 400, -100])
def test_read_image_truncated_file_raises(tmp_path, datasets, name, byte_count):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:byte_count])
    with pytest.raises(InputError, match="again"):
        read_image(str(tmp_path))


def test_scan_modules_without_dicom_input_import_no_dicom_library():
    # nibabel imports pydicom by itself wherever that is installed.
    code = (
        "import gliomorph.pipeline.planning.study; assert 'pydicom' not in sys.modules;"
        "import gliomorph.cohort.checks.scan_loading;"
        "assert not {'highdicom', 'dcm2niix'} & set(sys.modules)"
    )
    path_setup = f"import sys; sys.path[:0] = {sys.path!r};"
    subprocess.run([sys.executable, "-c", path_setup + code], check=True)
