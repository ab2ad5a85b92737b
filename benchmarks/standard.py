"""The standard shape measures beside MIRP's: the largest differences, and the CPU time of each.

Run it where MIRP is installed (`pip install mirp==2.7.0 nibabel`), on one thread. Both get the
region already in memory and cut to its box, and MIRP computes only the measures that both have.
"""

import argparse
import sys
import time
from importlib import import_module

import numpy as np

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.readers.images.nifti import read_image
from gliomorph.shape.ibsi import compute_ibsi_measures

TOLERANCE = 0.01
PASSES = 4  # The first is a warm-up; the median of the others is reported.
IBSI_TAGS = {
    "mesh_volume_ml": "morph_volume",
    "surface_area_mm2": "morph_area_mesh",
    "surface_to_volume": "morph_av",
    "sphericity": "morph_sphericity",
    "compactness_1": "morph_comp_1",
    "compactness_2": "morph_comp_2",
    "spherical_disproportion": "morph_sph_dispr",
    "asphericity": "morph_asphericity",
    "max_diameter_mm": "morph_diam",
    "major_axis_mm": "morph_pca_maj_axis",
    "minor_axis_mm": "morph_pca_min_axis",
    "least_axis_mm": "morph_pca_least_axis",
    "elongation": "morph_pca_elongation",
    "flatness": "morph_pca_flatness",
    "solidity": "morph_vol_dens_conv_hull",
    "hull_area_density": "morph_area_dens_conv_hull",
    "box_volume_density": "morph_vol_dens_aabb",
    "box_area_density": "morph_area_dens_aabb",
    "ellipsoid_volume_density": "morph_vol_dens_aee",
    "ellipsoid_area_density": "morph_area_dens_aee",
}


def measure_with_mirp(mask: Mask, zooms: Array) -> dict[str, float]:
    """Return MIRP's values of the measures in IBSI_TAGS for `mask`, with voxel sizes `zooms`."""
    classes = import_module("mirp._features.morph_3d_features").get_morphology_3d_class_dict()
    grid = {
        "image_spacing": tuple(zooms[::-1]),
        "image_origin": (0.0, 0.0, 0.0),
        "image_orientation": np.eye(3),
        "image_dimensions": mask.T.shape,
    }
    image = import_module("mirp._images.generic_image").GenericImage(
        image_data=mask.T * 1.0, **grid
    )
    region = import_module("mirp._masks.base_mask").BaseMask(
        roi_name="a", image_data=mask.T, **grid
    )
    region.generate_masks()
    features = {name: classes[tag]() for name, tag in IBSI_TAGS.items()}
    for feature in features.values():
        feature.compute(image=image, mask=region)
    values = {name: feature.value for name, feature in features.items()}
    return values | {"mesh_volume_ml": values["mesh_volume_ml"] / 1000}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", nargs="+", help="NIfTI files; each label, and all together, count")
    regions = []
    for image in map(read_image, parser.parse_args().masks):
        masks = [image.values == label for label in np.unique(image.values)[1:]]
        regions += [
            (m[find_bounding_box(m)].copy(), image.zooms) for m in [*masks, image.values > 0]
        ]
    seconds, values = [], []
    for measure in (measure_with_mirp, compute_ibsi_measures) * PASSES:
        start = time.process_time()
        rows = [measure(*region) for region in regions]
        seconds.append((time.process_time() - start) / len(regions))
        values.append(np.array([[row[name] for name in IBSI_TAGS] for row in rows]))
    errors = np.abs(values[1] / values[0] - 1)
    for name, column in zip(IBSI_TAGS, errors.T, strict=True):
        print(f"{name:26} median {np.median(column):.1e}  largest {column.max():.1e}")
    mirp_seconds, ours = np.median(np.reshape(seconds, (-1, 2))[1:], axis=0)
    print(f"{len(regions)} regions; CPU s each: MIRP {mirp_seconds:.4f}, ours {ours:.4f}")
    print(f"{mirp_seconds / ours:.1f}x")
    return not (errors <= TOLERANCE).all()


if __name__ == "__main__":
    sys.exit(main())
