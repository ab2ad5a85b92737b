"""Exports are in register with their source, as read by ITK, on which viewers are built."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageSequence
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gliomorph.autoencoder.network import Autoencoder
from gliomorph.cohort.checks.scan_loading import read_scan
from gliomorph.cohort.scan import CHANNELS, Scan
from gliomorph.core.arrays import find_bounding_box
from gliomorph.core.tables import read_table
from gliomorph.dynamics.ensemble import Ensemble
from gliomorph.exports.images import export_scan
from gliomorph.exports.mesh import export_surface
from gliomorph.exports.twin import compute_twin_trajectories
from gliomorph.generators.pose import align_pose
from gliomorph.imaging.preprocess import preprocess_scan
from gliomorph.imaging.volume import Volume
from gliomorph.settings import Settings
from gliomorph.settings.inputs import LabelSettings
from helpers import BRATS_LABELS, count_planned_jobs, run_snakemake, save_nifti

SETTINGS = Settings().apply_overrides(
    {
        "preprocess": {"spacing_mm": 3, "grid": 48, "n4": False},
        "trajectories": {"frames": 6, "jitter": 0},
    }
)
HEAD = np.array([31.0, -48, 17])  # Positions are in RAS mm.
TUMOUR, CHANNEL_MINIMA = (
    HEAD + (14, -9, 6),
    HEAD + np.array([[5, 7, -4], [-8, 2, 3], [1, -6, 9], [0, 3, 0]]),
)
LPS = np.array([-1, -1, 1])
VOXEL_MATRICES = {
    "RAS": np.diag([2.0, 2, 2]),
    "LPS, thick slices": np.diag([-1.7, -1.7, 4]),
    "sagittal, left-handed": np.array([[0, 0, -2.6], [-2, 0, 0], [0, -2.2, 0]]),
    "oblique": Rotation.from_euler("xyz", [12, -9, 20], degrees=True).as_matrix() * [-2, 2.3, 2.7],
}


def is_in_tumour(points):
    """A ball with a lobe, whose skew makes alignment mirror it."""
    return (np.linalg.norm(points - TUMOUR, axis=-1) < 13) | (
        np.linalg.norm(points - TUMOUR - (-11, 9, -9), axis=-1) < 8
    )


def write_scan(directory, matrix):
    """Each channel is the squared distance from a known point, and the head is off centre."""
    shape = np.ceil(130 / np.linalg.norm(matrix, axis=0)).astype(int)
    affine = nib.affines.from_matvec(matrix, HEAD - matrix @ (shape * [0.45, 0.52, 0.56]))
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    brain = np.linalg.norm((points - HEAD) / (44, 52, 40), axis=-1) < 1
    volumes = {"mask": is_in_tumour(points).astype(np.uint8) * BRATS_LABELS["enhancing"]}
    for channel, centre in zip(CHANNELS, CHANNEL_MINIMA, strict=True):
        volumes[channel] = ((100 + np.square(points - centre).sum(axis=-1)) * brain).astype("f4")
    files = {
        role: str(save_nifti(directory / f"{role}.nii", v, affine)) for role, v in volumes.items()
    }
    return Scan("S", "S", files, LabelSettings(**BRATS_LABELS))


def load_with_coordinates(path):
    """Values (..., z, y, x), and the coordinates of each voxel."""
    image = sitk.ReadImage(path)
    grid = image[..., 0] if image.GetDimension() == 4 else image
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    coordinates = sitk.PhysicalPointSource(sitk.sitkVectorFloat64, *geometry)
    return sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(coordinates) * LPS


def compute_dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def resample_to_export(export, source):
    """The source's voxels as a viewer shows them under the export."""
    images = sitk.ReadImage(source), sitk.ReadImage(export)
    return sitk.GetArrayFromImage(sitk.Resample(*images, interpolator=sitk.sitkNearestNeighbor))


def read_stl(path):
    data = path.read_bytes()
    assert b"SPACE=LPS" in data[:80]
    assert len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
    rows = np.frombuffer(data[84:], np.uint8).reshape(-1, 50)[:, :48].copy().view("<f4")
    return rows[:, :3], rows[:, 3:].reshape(-1, 3, 3).astype(float)


def assert_mesh_wraps(path, source, label):
    """Every corner lies halfway between a voxel of the region and one outside it."""
    normals, corners = read_stl(path)
    image, points = sitk.ReadImage(source), np.unique(corners.reshape(-1, 3), axis=0)
    mask = (sitk.GetArrayFromImage(image) == label).T
    indices = np.array([image.TransformPhysicalPointToContinuousIndex(p) for p in points])
    levels = ndimage.map_coordinates(mask.astype(float), indices.T, order=1)
    assert np.median(np.abs(levels - 0.5)) < 1e-3
    volume = np.linalg.det(corners).sum() / 6  # Negative if the triangles faced inward.
    assert volume == pytest.approx(mask.sum() * np.prod(image.GetSpacing()), rel=0.2)
    cross_products = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert (np.sum(normals * cross_products, axis=1) >= 0).all()


@pytest.fixture(scope="module", params=VOXEL_MATRICES)
def exported(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    scan = write_scan(directory / "source", VOXEL_MATRICES[request.param])
    volume, _ = preprocess_scan(read_scan(scan), SETTINGS.preprocess)
    channels, frames = ([directory / f"{n}.nii" for n in names] for names in (CHANNELS, "ab"))
    export_scan(scan, volume, SETTINGS, channels, directory / "tissues.nii", frames)
    export_surface(scan, "enhancing", directory / "surface.stl")
    return directory, volume


def test_export_scan_any_orientation_aligns_channels_within_tenth_mm(exported):
    for channel, centre in zip(CHANNELS, CHANNEL_MINIMA, strict=True):
        values, coordinates = load_with_coordinates(exported[0] / f"{channel}.nii")
        inside = np.linalg.norm(coordinates - HEAD, axis=-1) < 30
        points = coordinates[inside]
        design = np.column_stack([np.square(points).sum(axis=1), points, np.ones(len(points))])
        weights = np.linalg.lstsq(design, values[inside])[0]
        assert -weights[1:4] / (2 * weights[0]) == pytest.approx(centre, abs=0.1)


def test_export_scan_any_orientation_aligns_tissues_and_frames(exported):
    directory, volume = exported
    (tissues, coordinates), (aligned, frame_coordinates), (native, _) = (
        load_with_coordinates(directory / f"{name}.nii") for name in ("tissues", "a", "b")
    )
    assert (
        compute_dice(
            tissues == 1,
            resample_to_export(directory / "tissues.nii", directory / "source/mask.nii") > 0,
        )
        > 0.97
    )
    assert compute_dice(tissues == 1, is_in_tumour(coordinates)) > 0.85
    posed, _ = align_pose(volume.tissue, volume.tissue > 0)
    assert not np.array_equal(
        *(v[find_bounding_box(v)] for v in (posed, volume.tissue))
    )  # Mirrored.
    assert np.allclose(coordinates, frame_coordinates)
    assert np.array_equal(aligned, native[:4])
    assert np.array_equal(aligned[0], tissues)
    assert np.array_equal(aligned[3], ndimage.binary_dilation(tissues, iterations=3))


def test_export_surface_any_orientation_encloses_source_mask(exported):
    assert_mesh_wraps(exported[0] / "surface.stl", exported[0] / "source/mask.nii", 4)


def test_export_surface_missing_region_writes_empty_mesh_and_warns(tmp_path, caplog):
    export_surface(write_scan(tmp_path, np.eye(3) * 4).select_mask(), "oedema", tmp_path / "a.stl")
    assert len(read_stl(tmp_path / "a.stl")[1]) == 0
    assert "S has an empty mesh: the mask has no oedema region" in caplog.text


def test_compute_twin_trajectories_aligned_pose_returns_native_masks():
    points = HEAD + 3 * (np.moveaxis(np.indices((32,) * 3), 0, -1) - 15)
    mask, brain = is_in_tumour(points), np.ones((32,) * 3, bool)
    volume = Volume.from_image(np.repeat(mask[..., None] * 4.0, 4, -1), brain, mask.view("u1"))
    ensemble = Ensemble([], np.zeros(16), np.ones(16), np.eye(16)[:3], np.ones(3), np.zeros(16))
    twin = compute_twin_trajectories(
        Autoencoder(32, 16).requires_grad_(False), ensemble, volume, "S", SETTINGS
    )
    original, other = twin["masks"][:, 0]
    assert compute_dice(original, twin["t1ce"] == 255) > 0.95
    assert compute_dice(original, other) > 0.85
    assert (twin["voxels"] > 0).all()
    assert twin["paths"].shape == (2, 4, 2)


@pytest.mark.slow
@pytest.mark.xdist_group("finished")
def test_exports_target_finished_study_aligns_every_file(finished_study, tmp_path):
    shutil.copytree(finished_study / "results", tmp_path / "results")
    config, results = [f"data={finished_study}/my data"], tmp_path / "results"
    assert not (results / "exports").exists()
    assert count_planned_jobs(tmp_path, "results/exports/S0/twin.gif", config=config) == {
        "export_movie": 1
    }
    run_snakemake(tmp_path, "exports", config=config)
    directory, source = results / "exports/S0", finished_study / "my data/S0"
    brain = resample_to_export(directory / "tissues.nii.gz", source / "S0_t1.nii.gz") > 0
    region = resample_to_export(directory / "tissues.nii.gz", source / "S0_seg.nii.gz") == 4
    (tissues, coordinates), errors = load_with_coordinates(directory / "tissues.nii.gz"), []
    assert compute_dice(tissues == 1, region) > 0.95
    for channel in CHANNELS:
        (preprocessed, first), (reconstructed, second) = (
            load_with_coordinates(directory / f"{kind}_{channel}.nii.gz")
            for kind in ("preprocessed", "reconstruction")
        )
        assert np.allclose([first, second], coordinates, atol=1e-3)
        assert compute_dice(preprocessed != 0, brain) > 0.98
        errors.append(np.square(reconstructed - preprocessed).mean())
    fidelity = read_table(results / "tables/fidelity_subjects.tsv").set_index("subject")
    assert np.mean(errors) == pytest.approx(fidelity["mse"]["S0"], rel=1e-4)
    for name, frame_count in (("frames", 5), ("frames_paper", 8)):
        frames, frame_coordinates = load_with_coordinates(directory / f"{name}.nii.gz")
        assert (len(frames), np.allclose(frame_coordinates, coordinates)) == (frame_count, True)
        assert np.array_equal(frames[0], tissues == 1)
    assert_mesh_wraps(directory / "surface.stl", source / "S0_seg.nii.gz", 4)
    with Image.open(directory / "twin.gif") as movie:
        assert len({frame.convert("L").tobytes() for frame in ImageSequence.Iterator(movie)}) == 5
    # S3 has no enhancing tumour, and S4 no mask.
    assert (
        b"no enhancing" in nib.load(results / "exports/S3/frames.nii.gz").header["descrip"].item()
    )
    assert {path.name for path in directory.iterdir()} - {
        path.name for path in (results / "exports/S4").iterdir()
    } == {"surface.stl", "twin.gif"}
