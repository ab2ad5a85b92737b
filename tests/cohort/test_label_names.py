"""Segment names that contradict `labels`."""

import pytest

from gliomorph.cohort.label_names import validate_segment_names
from gliomorph.core.errors import InputError
from gliomorph.settings.inputs import LabelSettings

LABELS = LabelSettings(enhancing=[1], necrosis=[2], oedema=[3])


@pytest.mark.parametrize(
    "name",
    [
        *("Non-enhancing lesion", "nonenhancing tumour (NET)", "Necrosis (NCR)", "Ödem", "Cyst"),
        *("Vasogenic edema", "Resection cavity (RC)", "T2/FLAIR hyperintensity"),
    ],
)
def test_segment_name_of_other_tissue_is_refused_only_as_enhancing(name):
    validate_segment_names({3: name}, LABELS, "mask")
    with pytest.raises(InputError, match="lists it under enhancing"):
        validate_segment_names({1: name}, LABELS, "mask")


@pytest.mark.parametrize(
    "name", ["GTV", "Segment_1", "Brain tumour", "Tumour without necrosis", "Enhancing cyst wall"]
)
def test_segment_name_without_contradiction_is_accepted(name):
    assert validate_segment_names({1: name}, LABELS, "mask") is None
