"""The mask from which a subject's trajectories start."""

import numpy as np

from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, Mask
from gliomorph.settings import Settings
from gliomorph.shape.specks import remove_specks


def select_trajectory_region(tissue: Array, settings: Settings, steady: bool) -> Mask:
    """Return the mask of `tumour.region` in `tissue`, a label volume on the analysis grid.

    If `steady`, specks are removed: they would change the alignment, and dilation would turn each
    into a ball. The paper's trajectories keep them.
    """
    mask = extract_region_mask(tissue, settings.tumour.region)
    if not steady:
        return mask
    return remove_specks(mask, np.full(3, settings.preprocess.spacing_mm), settings.shape)
