"""Checks that image intensities are consistent with the mask and the channel names."""

import numpy as np

from gliomorph.cohort.tissue import TISSUES
from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.flags import Flag, FlagKind

MAX_NAN_FRACTION = 0.01
MIN_TISSUE_ML = 0.1
MIN_ENHANCEMENT_SD = 0.25
ProblemsAndFlags = tuple[list[str], list[Flag]]


def _compute_z_scores(values: Array, brain: Mask, points: Array) -> Array:
    """Return `values` at the voxel indices `points` (n, 3) as z-scores within `brain`.

    Points outside `brain` get 0.
    """
    sample, index = values[::2, ::2, ::2][brain[::2, ::2, ::2]].astype(float), tuple(points.T)
    if not sample.size:
        return np.zeros(len(points))
    return np.where(brain[index], (values[index] - sample.mean()) / (sample.std() or 1), 0)


def _find_labelled_voxels(tissue: Array) -> Array:
    """Return the indices (n, 3) of the non-zero voxels of `tissue`."""
    box = find_bounding_box(tissue)
    return np.asarray(np.argwhere(tissue[box]) + [axis_slice.start for axis_slice in box])


def check_mask_mirroring(tissue: Array, flair: Array, brain: Mask, mask_path: str) -> list[str]:
    """Return a problem message if `flair` is bright under the mirror image of `tissue` only.

    This detects a mask whose array was flipped while its header was kept.
    """
    points = _find_labelled_voxels(tissue)
    if (mask_score := _compute_z_scores(flair, brain, points).mean()) >= 0.5:
        return []
    for axis, direction in enumerate(("left-right", "front-back", "top-bottom")):
        flipped = points.copy()
        flipped[:, axis] = tissue.shape[axis] - 1 - points[:, axis]
        if (mirrored_score := _compute_z_scores(flair, brain, flipped).mean()) > max(
            mask_score, 0
        ) + 1:
            return [
                f"{mask_path} seems mirrored {direction}: FLAIR is {mask_score:+.1f} SD from the "
                "brain's "
                f"mean under it, and {mirrored_score:+.1f} SD under its mirror image"
            ]
    return []


def check_enhancement(
    tissue: Array, t1ce: Array, t1: Array | None, brain: Mask, voxel_ml: float
) -> ProblemsAndFlags:
    """Return problems and flags if the enhancing label of `tissue` is not bright on `t1ce`.

    The labels are wrong if another tissue is over 1 SD brighter, and either that tissue is oedema
    or the label is under MIN_ENHANCEMENT_SD. `t1`, if given, detects swapped channels.
    """
    points = _find_labelled_voxels(tissue)
    codes = tissue[tuple(points.T)]
    selectors = {
        t: codes == c for t, c in TISSUES.items() if (codes == c).sum() * voxel_ml >= MIN_TISSUE_ML
    }
    if "enhancing" not in selectors:
        return [], []

    def compute_median_scores(values: Array) -> dict[str, float]:
        scores = _compute_z_scores(values, brain & np.isfinite(values), points)
        return {name: float(np.median(scores[selector])) for name, selector in selectors.items()}

    t1ce_scores = compute_median_scores(t1ce)
    t1_scores = dict.fromkeys(selectors, 0.0) if t1 is None else compute_median_scores(t1)
    enhancing_score, brightest = (
        t1ce_scores["enhancing"],
        max(t1ce_scores, key=t1ce_scores.__getitem__),
    )
    if enhancing_score >= MIN_ENHANCEMENT_SD and brightest != "oedema":
        return [], []
    description = f"the enhancing label is {enhancing_score:+.1f} SD from the brain's mean on T1ce"
    # Blood is bright with and without contrast, so brightness alone is no enhancement.
    if t1ce_scores[brightest] > max(enhancing_score, t1_scores[brightest], 0) + 1:
        return [
            f"`labels` seem wrong: {description}, and {brightest} is {t1ce_scores[brightest]:+.1f} "
            "SD"
        ], []
    if enhancing_score >= MIN_ENHANCEMENT_SD:
        return [], []
    if t1_scores["enhancing"] > max(enhancing_score, 0) + 1:
        return [
            f"t1 and t1ce seem swapped: {description}, and {t1_scores['enhancing']:+.1f} SD on T1"
        ], []
    flag = Flag(FlagKind.LABEL_NOT_ENHANCING, f"{description}, so check `labels` and the scan")
    return [], [flag] if enhancing_score <= t1_scores["enhancing"] else []


def check_non_finite_voxels(
    channels: dict[str, Array], brain: Mask, tissue: Array | None, paths: dict[str, str]
) -> ProblemsAndFlags:
    """Return problems and flags for NaN or infinite voxels of `channels` inside `brain`.

    Over MAX_NAN_FRACTION of the brain or the tumour is a problem. Fewer raise a flag, and are
    background in every channel. `paths` maps each channel to its file, for the message.
    """
    non_finite_masks = {
        name: ~np.isfinite(v) for name, v in channels.items() if not np.isfinite(v).all()
    }
    if not non_finite_masks:
        return [], []
    from scipy.ndimage import binary_fill_holes

    filled_brain, problems, flags = binary_fill_holes(brain), [], []
    for name, non_finite in non_finite_masks.items():
        if not (count := np.count_nonzero(non_finite & filled_brain)):
            continue
        tumour_count = 0 if tissue is None else np.count_nonzero(tissue[non_finite & filled_brain])
        description = f"{name} has {count} NaN or infinite voxels in the brain"
        description += f", {tumour_count} in the tumour" if tumour_count else ""
        exceeds_tumour_limit = (
            tissue is not None and tumour_count > MAX_NAN_FRACTION * np.count_nonzero(tissue)
        )
        if exceeds_tumour_limit or count > MAX_NAN_FRACTION * np.count_nonzero(filled_brain):
            problems.append(f"{description}; replace {paths[name]} with a complete image")
        else:
            flags.append(
                Flag(FlagKind.NON_FINITE_VOXELS, f"{description}, which count as background")
            )
    return problems, flags
