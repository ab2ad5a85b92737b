import pytest
import torch

from gliomorph.cohort.synthetic.phantoms import generate_phantom
from helpers import run_snakemake, write_cohort

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def phantom_volumes():
    """One phantom at 4 mm, by BraTS suffix. Tests must not change it."""
    return generate_phantom(2, 4.0, 0)


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    """A whole run on five scans, in a path with a space. Tests modify only copies of it."""
    directory = tmp_path_factory.mktemp("finished") / "my study"
    data = write_cohort(directory / "my data", [1, 2, 3, 11, 5])
    (data / "S4" / "S4_seg.nii.gz").unlink()
    inputs = {path: path.read_bytes() for path in data.rglob("*.*")}
    run_snakemake(directory, config=[f"data={data}"])
    assert inputs == {path: path.read_bytes() for path in data.rglob("*.*")}
    return directory
