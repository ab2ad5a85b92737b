"""The registry of per-subject measures, which supplies the labels of tables, figures and pages.

A new measure needs a function in `shape/`, `growth/` or `dynamics/`, and an entry here.
"""

from dataclasses import dataclass
from typing import Literal

Requirement = Literal["mask", "model", "growth"]


@dataclass(frozen=True)
class Measure:
    """The metadata of one measure."""

    name: str  # The column name.
    label: str
    description: str  # One sentence, for a reader who has not seen the method.
    unit: str = ""
    requirement: Requirement = "mask"  # "model": also four image channels and a fitted model.
    is_ranked: bool = False  # Shown per subject, and given a percentile by a saved model.
    is_tested: bool = False  # Tested against survival, unless `statistics.measures` names others.

    @property
    def title(self) -> str:
        """The capitalised label with its unit, for an axis or the start of a sentence."""
        initial = self.label[0].upper() if self.label[0].isascii() else self.label[0]
        return initial + self.label[1:] + (f" ({self.unit})" if self.unit else "")


_SHAPE_MEASURES = (
    Measure("volume_ml", "volume", "The region's volume.", "ml", is_ranked=True),
    Measure(
        "df",
        "DF",
        "The fractal dimension: how fully the region fills space. It rises with size.",
        is_ranked=True,
        is_tested=True,
    ),
    Measure(
        "df_paper",
        "DF on one box grid",
        "The fractal dimension as the paper takes it.",
        is_ranked=True,
    ),
    Measure(
        "roughness",
        "roughness",
        "How much surface lies in bumps and folds of about 1 to 3 cm; a ball has none.",
        is_ranked=True,
        is_tested=True,
    ),
    Measure("df_surface", "DF of the surface", "The fractal dimension of the boundary voxels."),
    Measure("d0", "D0", "The generalised dimension that counts every occupied box alike."),
    Measure("d1", "D1", "The generalised dimension that weighs boxes by how full they are."),
    Measure("d2", "D2", "The generalised dimension that favours the fullest boxes."),
    Measure("lacunarity", "lacunarity", "How unevenly the region fills its boxes; 1 is even."),
    Measure("enhancing_fraction", "enhancing fraction", "The share of the core that enhances."),
    Measure(
        "rim_width_mm",
        "rim width",
        "How thick the enhancing rim would be if the core and its necrosis were concentric balls.",
        "mm",
        is_ranked=True,
    ),
    Measure(
        "surface_regularity",
        "surface regularity",
        "The core's volume over that of a ball with the same surface area; 1 is a ball.",
        is_ranked=True,
    ),
    Measure("lesions", "lesions", "The number of separate pieces, not counting fragments."),
    Measure("fragments", "fragments", "The number of further pieces, too small to be lesions."),
    Measure("largest_share", "largest lesion's share", "The volume share of the largest piece."),
    # Morphology features of the Image Biomarker Standardisation Initiative.
    Measure("mesh_volume_ml", "mesh volume", "The volume inside the region's surface mesh.", "ml"),
    Measure("surface_area_mm2", "surface area", "The area of all walls, inner ones too.", "mm²"),
    Measure("surface_to_volume", "surface to volume", "Surface area over volume.", "1/mm"),
    Measure(
        "sphericity",
        "sphericity",
        "The area of a ball of equal volume over the region's.",
        is_ranked=True,
    ),
    Measure("compactness_1", "compactness 1", "Sphericity to the power 1.5, over 6π."),
    Measure("compactness_2", "compactness 2", "Sphericity cubed."),
    Measure("spherical_disproportion", "spherical disproportion", "One over sphericity."),
    Measure("asphericity", "asphericity", "One over sphericity, less one."),
    Measure(
        "max_diameter_mm",
        "largest diameter",
        "The longest distance across, in 3-D.",
        "mm",
        is_ranked=True,
    ),
    Measure("major_axis_mm", "major axis", "Four SDs of position along the longest axis.", "mm"),
    Measure("minor_axis_mm", "minor axis", "Four SDs of position along the middle axis.", "mm"),
    Measure("least_axis_mm", "least axis", "Four SDs of position along the shortest axis.", "mm"),
    Measure("elongation", "elongation", "Minor over major axis: 1 is round, and less is longer."),
    Measure("flatness", "flatness", "Least over major axis: 1 is round, and less is flatter."),
    Measure("solidity", "solidity", "The share of its convex hull that the region fills."),
    Measure("hull_area_density", "area density (hull)", "Surface area over the convex hull's."),
    Measure("box_volume_density", "volume density (box)", "Volume over the bounding box's."),
    Measure("box_area_density", "area density (box)", "Surface area over the bounding box's."),
    Measure(
        "ellipsoid_volume_density",
        "volume density (ellipsoid)",
        "Volume over that of the ellipsoid with the region's three axes.",
    ),
    Measure(
        "ellipsoid_area_density",
        "area density (ellipsoid)",
        "Surface area over that of the ellipsoid with the region's three axes.",
    ),
)
_DYNAMICS_MEASURES = (
    Measure(
        "lambda_direct",
        "λ (direct)",
        "Whether a small change of outline grows or fades in simulated growth and shrinkage.",
        is_ranked=True,
        is_tested=True,
    ),
    Measure(
        "lambda",
        "λ (ODE)",
        "Whether a small change grows or fades in a Neural ODE of simulated growth.",
        requirement="model",
        is_ranked=True,
        is_tested=True,
    ),
    Measure(
        "lambda_paper",
        "λ (paper)",
        "The exponent by the paper's recipe, which leaves much of it to chance.",
        requirement="model",
        is_ranked=True,
    ),
    Measure(
        "lambda_native",
        "λ (paper's trajectories)",
        "The ODE's exponent on the paper's trajectories, where position and jitter move it.",
        requirement="model",
    ),
    Measure(
        "lambda_slope",
        "λ (paper, as a slope)",
        "The paper's exponent, from a line fitted over the whole window.",
        requirement="model",
    ),
    Measure(
        "lambda_max",
        "largest λ",
        "The Neural ODE's exponent in its fastest direction.",
        requirement="model",
    ),
    Measure(
        "mean_divergence",
        "mean divergence",
        "The rate at which the Neural ODE spreads nearby states in all directions together.",
        requirement="model",
    ),
    Measure(
        "latent_distance",
        "latent distance",
        "How unlike the cohort's average the autoencoder finds the tumour.",
        requirement="model",
    ),
)
INFILTRATION_LENGTH = Measure(
    "infiltration_length_mm",
    "infiltration length",
    "How gradually cell density falls at the margin, in a growth model fitted to both contours.",
    "mm",
    requirement="growth",
)
MEASURES = {m.name: m for m in (*_SHAPE_MEASURES, *_DYNAMICS_MEASURES, INFILTRATION_LENGTH)}
RANKED_MEASURES = tuple(name for name, measure in MEASURES.items() if measure.is_ranked)
TESTED_MEASURES = tuple(name for name, measure in MEASURES.items() if measure.is_tested)
