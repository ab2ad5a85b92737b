"""NRRD and MHA files, as 3D Slicer and ITK-SNAP save them."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gliomorph.core.arrays import Array
from gliomorph.core.errors import InputError
from gliomorph.readers.images.image import (
    LPS_TO_RAS,
    MAX_VOXELS,
    NO_VOXEL_SIZE,
    Image,
    reorient_to_ras,
    validate_shape,
)
from gliomorph.readers.images.segments import Segment, SegmentFile

_HEADER_END = re.compile(rb"\r?\n\r?\n|^ElementDataFile *= *LOCAL\r?\n", re.MULTILINE)
_DETACHED = re.compile(rb"^(data ?file:|ElementDataFile *= *(?! |LOCAL))", re.MULTILINE)
_COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *True)", re.MULTILINE)
# `name: value` in NRRD and `name = value` in MHA. NRRD's `key:=value` pairs do not match.
_FIELD = re.compile(r"^([A-Za-z ]+)(?::(?!=)|=)(.*)$", re.MULTILINE)
_SPACING_FIELDS = ("spacedirections", "spacings", "elementspacing", "elementsize")
_UNIT_FIELDS = ("spaceunits", "units", "distanceunits")
_MM_PER_UNIT = {
    r"|\?+|mm|millimet(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 10.0,
    r"m|met(er|re)s?": 1000.0,
    "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]m|microns?|micromet(er|re)s?": 0.001,
}


def _read_verified_header(path: str) -> dict[str, str]:
    """Return the header's fields, by lower-case name without spaces, and verify the checksum.

    ITK does not read to the checksum, so it can return a damaged file's wrong voxels.
    """
    with open(path, "rb") as file:
        start = file.read(2**20)
        end = _HEADER_END.search(start)
        if _DETACHED.search(header := start[: end.end() if end else None]):
            raise InputError(f"{path} keeps its voxels in another file; save it as one file")
        pairs = _FIELD.findall(header.decode(errors="replace"))
        fields = {name.replace(" ", "").lower(): value.strip() for name, value in pairs}
        if not _COMPRESSED.search(header):
            return fields
        file.seek(len(header))
        stream, size = zlib.decompressobj(wbits=47), 0  # With a gzip or a zlib header.
        while not stream.eof and size <= 8 * MAX_VOXELS and (block := file.read(2**14)):
            size += len(stream.decompress(block))
    if not stream.eof:
        raise EOFError("its compressed voxels do not end")
    return fields


def _require_voxel_size(fields: dict[str, str], path: str) -> None:
    """Raise InputError unless three axes have a spacing. ITK substitutes 1 mm for a missing one."""
    text = next((fields[name] for name in _SPACING_FIELDS if name in fields), "")
    axes = [axis for axis in re.findall(r"\([^)]*\)|\S+", text) if axis != "none"]
    # A valid spacing, or a direction vector, has a non-zero digit before any exponent.
    if sum(bool(re.search(r"(^|[(,\s])[-+]?[0.]*[1-9]", axis)) for axis in axes[:3]) < 3:
        raise InputError(f"{path} {NO_VOXEL_SIZE}")


def _get_mm_per_unit(fields: dict[str, str], path: str) -> Array:
    """Return the millimetres per header unit on each world axis. ITK ignores the units."""
    text = next((fields[name] for name in _UNIT_FIELDS if name in fields), "")
    factors = []
    for unit in (re.findall(r'"([^"]*)"', text) or [text])[:3]:
        matches = (mm for name, mm in _MM_PER_UNIT.items() if re.fullmatch(name, unit.lower()))
        if (factor := next(matches, None)) is None:
            raise InputError(f"{path} has the unknown length unit {unit!r}; export it in mm")
        factors.append(factor)
    return np.resize(factors, 3)


def _list_segments(metadata: dict[str, str]) -> list[tuple[Segment, int]]:
    """Return 3D Slicer's segments with their layers. In older files each has a layer and is 1."""
    return [
        (
            Segment(int(metadata.get(f"{match[1]}_LabelValue", 1)), name),
            int(metadata.get(f"{match[1]}_Layer", match[2])),
        )
        for key, name in metadata.items()
        if (match := re.fullmatch(r"(Segment(\d+))_Name", key))
    ]


def _open_reader(path: str) -> tuple[Any, dict[str, str]]:
    """Return a SimpleITK reader that has read the header of `path`, and its metadata."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(path)
    reader.ReadImageInformation()
    return reader, {name: reader.GetMetaData(name) for name in reader.GetMetaDataKeys()}


def read_itk_image(path: str, axis_count: int, allow_layers: bool = False) -> Image:
    """Read the NRRD or MHA file at `path`, which must have `axis_count` axes.

    With `allow_layers`, the values get a further last axis, with an entry for each layer.
    """
    import SimpleITK as sitk

    fields = _read_verified_header(path)
    reader, metadata = _open_reader(path)
    if (layer_count := reader.GetNumberOfComponents()) > 1 and not allow_layers:
        raise InputError(f"{path} has several layers; export it as one image or label map")
    validate_shape(shape := reader.GetSize(), axis_count, path)
    validate_shape((*shape, layer_count), len(shape) + 1, path)
    _require_voxel_size(fields, path)
    itk_image = reader.Execute()
    layers = sitk.GetArrayFromImage(itk_image).T.reshape(layer_count, *shape[:axis_count])
    values = np.moveaxis(layers, 0, -1) if allow_layers else layers[0]
    if values.dtype.kind not in "iuf":
        raise InputError(f"{path} holds {values.dtype} values, not real numbers")
    directions = np.reshape(itk_image.GetDirection(), (len(shape), -1))
    affine = np.eye(4)
    affine[:3, :3] = (directions * itk_image.GetSpacing())[:3, :3]
    affine[:3, 3] = itk_image.GetOrigin()[:3]
    affine[:3] *= _get_mm_per_unit(fields, path)[:, None]
    image = reorient_to_ras(values, LPS_TO_RAS @ affine, path)
    return replace(image, segments=dict(segment for segment, _ in _list_segments(metadata)))


def open_slicer_segments(path: str, is_by_name: bool) -> SegmentFile | None:
    """Return the segments of a 3D Slicer file that has layers or, with `is_by_name`, any segments.

    Otherwise return None: the file is a plain label map.
    """
    _read_verified_header(path)
    reader, metadata = _open_reader(path)
    entries = _list_segments(metadata)
    if not entries or not (is_by_name or reader.GetNumberOfComponents() > 1):
        return None
    image = read_itk_image(path, 3, allow_layers=True)
    layer_count = image.values.shape[3]
    if layer_count > 1 and any(not 0 <= layer < layer_count for _, layer in entries):
        raise ValueError("a segment names a layer that the file does not have")

    def read_masks(indices: Sequence[int]) -> Iterator[Image]:
        for segment, layer in map(entries.__getitem__, indices):
            values = image.values[..., min(layer, layer_count - 1)]
            yield Image(values == segment.number, image.affine)

    return SegmentFile([segment for segment, _ in entries], read_masks)
