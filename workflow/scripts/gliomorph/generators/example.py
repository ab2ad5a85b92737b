"""One subject's slices under every generator, for the schematic figures."""

import numpy as np

from gliomorph.cohort.tissue import extract_region_mask
from gliomorph.core.arrays import Array, find_bounding_box
from gliomorph.generators.frames import generate_frames
from gliomorph.generators.names import list_additional_generators
from gliomorph.imaging.previews import convert_to_greyscale, extract_slice, find_largest_slice
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings


def extract_example_slices(volume: Volume, subject: str, settings: Settings) -> dict[str, Array]:
    """Return 2-D slices at the region's largest axial cross-section, cropped to one box.

    The keys are `channels`, with shape (4, height, width), and each generator's name, with shape
    (frames, height, width).
    """
    mask = extract_region_mask(volume.tissue, settings.tumour.region)
    slice_index = find_largest_slice(mask, 2)
    image = np.moveaxis(extract_slice(volume.build_image(), 2, slice_index), -1, 0)
    slices = {"channels": convert_to_greyscale(image, extract_slice(volume.brain, 2, slice_index))}
    for name in ("morph", "steady", *list_additional_generators(settings.generators)):
        generator, generator_settings = (
            ("morph", settings.apply_steady_overrides()) if name == "steady" else (name, settings)
        )
        frames = generate_frames(generator, mask, subject, generator_settings)
        slices[name] = np.stack([extract_slice(frame, 2, slice_index) for frame in frames])
    _, *crop = find_bounding_box(np.concatenate([*slices.values()]), margin=2)
    return {name: values[:, *crop] for name, values in slices.items()}
