"""Preparation of one scan, from the user's files to those in results/prepared."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gliomorph.cohort.checks.check_result import ScanCheckResult, write_checks
from gliomorph.cohort.checks.scan_loading import THICK_SLICE_MM, read_role, read_scan
from gliomorph.cohort.mask_loading import load_mask
from gliomorph.cohort.redaction import redact_error
from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.cohort.tissue import TISSUES
from gliomorph.core.errors import InputError
from gliomorph.core.files import write_arrays, write_atomically, write_json, write_text
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.imaging.atlas import ATLAS_AFFINE
from gliomorph.imaging.image_files import write_itk_transform, write_lps_image, write_placeholder
from gliomorph.imaging.overlays import draw_overlays
from gliomorph.imaging.preparation import REFERENCE, PreparedScan, prepare_scan
from gliomorph.imaging.preparation_limits import SEQUENCE_NAMES, evaluate_metrics
from gliomorph.readers.images.image import Image
from gliomorph.readers.images.nifti import read_image


def _read_raw_scan(scan: Scan, spacing_mm: float) -> tuple[dict[str, Image], ScanCheckResult]:
    """Return the images by role, with tissue codes as "mask", and the check of the mask alone."""
    if scan.problems:
        raise InputError("; ".join(scan.problems))
    read, check = cache(read_image), ScanCheckResult(scan.subject, True)
    roles = [role for role in (*CHANNELS, "brain_mask") if role in scan.files]
    images = {role: read_role(scan, role, read) for role in roles}
    if scan.has_mask:
        images["mask"] = load_mask(scan, read=read).image
        mask_check = read_scan(scan.select_mask(), read).create_check_result(spacing_mm)
        check = replace(mask_check, subject=scan.subject, has_images=True)
    return images, check


def _list_flags(prepared: PreparedScan, warnings: list[str], mask_flags: list[Flag]) -> list[Flag]:
    flags = [*mask_flags, *(Flag(FlagKind.PREPARATION, text) for text in warnings)]
    slice_mm, name = max((prepared.metrics[f"{key}_slice_mm"], key) for key in CHANNELS)
    if slice_mm > THICK_SLICE_MM and all(flag.kind != FlagKind.THICK_SLICES for flag in flags):
        text = f"thick slices ({slice_mm:g} mm in {SEQUENCE_NAMES[name]}) were interpolated"
        flags.append(Flag(FlagKind.THICK_SLICES, text))
    return flags


def _write_images(
    prepared: PreparedScan, outputs: Mapping[str, str], labels: Mapping[str, int]
) -> None:
    volumes = {**prepared.images, "brain": prepared.brain}
    if prepared.tissue is not None:
        lookup = np.zeros(max(TISSUES.values()) + 1, np.uint8)
        lookup[[TISSUES[tissue] for tissue in labels]] = list(labels.values())
        volumes["mask"] = lookup[prepared.tissue]
    for name, values in volumes.items():
        write_lps_image(outputs[name], Image(values, ATLAS_AFFINE))
    for channel in CHANNELS:
        write_itk_transform(outputs[f"{channel}_transform"], prepared.transforms[channel])


def write_prepared_scan(
    scan: Scan, outputs: Mapping[str, str], labels: Mapping[str, int], spacing_mm: float
) -> None:
    """Prepare the raw `scan` and write every path in `outputs`, the outputs of `prepare_scan`.

    `labels` are the values of the written mask. If the scan fails, its check has the cause and its
    images are placeholders: a failed result might still contain the face.
    """
    row: dict[str, Any] = {"subject": scan.subject}
    try:
        images, check = _read_raw_scan(scan, spacing_mm)
        if brain := images.get("brain_mask"):
            brain = replace(brain, values=brain.values > 0.5)
        prepared = prepare_scan({key: images[key] for key in CHANNELS}, images.get("mask"), brain)
        native_sequence = prepared.mask_sequence or REFERENCE
        row |= {"brain_method": prepared.brain_method, "native_sequence": native_sequence}
        row |= prepared.metrics
        failures, warnings = evaluate_metrics(prepared.metrics, prepared.has_matching_mask_header)
        if failures:
            raise InputError("; ".join(failures))
    except InputError as error:
        check = ScanCheckResult(scan.subject, True, redact_error(error, scan), str(error))
        for path in outputs.values():
            if path.endswith(".nii.gz"):
                write_placeholder(path)
            else:
                write_text(path, "")
        write_arrays(outputs["arrays"], {})
    else:
        check = replace(check, flags=_list_flags(prepared, warnings, check.flags))
        _write_images(prepared, outputs, labels)
        with write_atomically(outputs["overlays"]) as temporary_path:
            picture = draw_overlays(prepared.images, prepared.brain, prepared.tissue)
            picture.save(temporary_path, "webp", quality=70, method=2)
        native = images[native_sequence]
        arrays = {
            "overlays": np.fromfile(outputs["overlays"], np.uint8),
            "to_native": prepared.transforms[native_sequence],
            "native_shape": native.values.shape,
            "native_affine": native.affine,
        }
        write_arrays(outputs["arrays"], arrays)
    write_checks(outputs["check"], [check])
    write_json(outputs["metrics"], row)
