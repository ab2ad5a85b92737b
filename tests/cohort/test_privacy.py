"""No identifier of a DICOM file reaches the results."""

import gzip
import zipfile

import pytest

from gliomorph.cohort.synthetic.dicom_phantoms import create_planted_study
from helpers import run_snakemake

STUDY = create_planted_study(1)
IDENTIFIERS = [
    *STUDY.patient_name.split("^"),
    STUDY.patient_id,
    STUDY.birth_date,
    STUDY.study_date,
    f"{STUDY.study_date[:4]}-{STUDY.study_date[4:6]}-{STUDY.study_date[6:]}",
    STUDY.create_uid("frame"),
    STUDY.create_uid(2),
]


def find_identifiers(path):
    contents = path.read_bytes()
    if path.suffix == ".gz":
        contents = gzip.decompress(contents)
    elif path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            contents = b"".join(map(archive.read, archive.namelist()))
    return [identifier for identifier in IDENTIFIERS if identifier.encode() in contents]


@pytest.mark.slow
def test_study_with_dicom_subject_has_no_planted_identifier_in_any_result(tmp_path):
    run_snakemake(tmp_path, config=["synthetic={dicom: 1}"])
    results = tmp_path / "results"
    assert len(find_identifiers(results / "synthetic/dicom/1/mask.dcm")) == len(IDENTIFIERS) - 1
    assert "Synthetic_001\tSynthetic_001\tincluded" in (results / "cohort.tsv").read_text()
    paths = [path for path in results.rglob("*") if path.is_file() and path.suffix != ".dcm"]
    assert {".tsv", ".html", ".png", ".safetensors"} <= {path.suffix for path in paths}
    assert {path: hits for path in paths if (hits := find_identifiers(path))} == {}
