"""The call of a user's segmentation tool."""

import sys

import nibabel as nib
import numpy as np
import pytest

from gliomorph.core.errors import InputError
from gliomorph.imaging.segmentation import run_segmentation_command
from gliomorph.readers.images.image import Image

IMAGES = {
    name: Image(np.arange(24, dtype=np.int16).reshape(2, 3, 4) + 100 * index, np.eye(4))
    for index, name in enumerate(("flair", "t1", "t1ce", "t2"))
}
COPY = "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[2])"


@pytest.mark.parametrize(
    "arguments",
    [
        ("{t1ce}", "{output}"),
        ("{input_directory}/scan_0002.nii.gz", "{output_directory}/scan.nii.gz"),
    ],
)
def test_command_file_or_directory_placeholders_receive_lps_images(tmp_path, arguments):
    run_segmentation_command(
        [sys.executable, "-c", COPY, *arguments], IMAGES, tmp_path / "m.nii.gz"
    )
    actual = nib.load(tmp_path / "m.nii.gz")
    assert nib.aff2axcodes(actual.affine) == ("L", "P", "S")
    np.testing.assert_array_equal(nib.as_closest_canonical(actual).dataobj, IMAGES["t1ce"].values)


def test_command_shell_syntax_stays_literal(tmp_path):
    script = "import sys; open(sys.argv[1], 'w').write(sys.argv[2])"
    command = [sys.executable, "-c", script, "{output}", "$HOME; * {0}"]
    run_segmentation_command(command, IMAGES, tmp_path / "m.nii.gz")
    assert (tmp_path / "m.nii.gz").read_text() == "$HOME; * {0}"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program", "{output}"], "cannot start no-such-program"),
        ([sys.executable, "-c", "exit('out of memory')"], "status 1: out of memory"),
        ([sys.executable, "-c", "pass"], "wrote no mask"),
    ],
)
def test_command_failure_names_cause_and_leaves_no_mask(tmp_path, command, message):
    with pytest.raises(InputError, match=message):
        run_segmentation_command(command, IMAGES, tmp_path / "m.nii.gz")
    assert not list(tmp_path.iterdir())
