"""N4 bias-field correction (Tustison et al. 2010), with ITK's default parameters.

ITK fits and evaluates the splines point by point, which takes nearly all its time. On a voxel grid
both are three small matrix products. So every iteration that ITK's defaults ask for is affordable
here, and a test holds the result to ITK's own.
"""

from collections.abc import Sequence

import numpy as np

from gliomorph.core.arrays import Array, Mask, apply_separable_matrices, find_bounding_box

SPAN_COUNTS = (1, 2, 4, 8)  # Spline spans across the image, per level.
ITERATIONS, CONVERGENCE_THRESHOLD = 50, 1e-3  # Per level.
BINS, PADDED_BINS, FIELD_FWHM, WIENER_NOISE = 200, 512, 0.15, 0.01
# A fixed margin around the brain makes the finest splines about 23 mm wide, whatever the field
# of view. Narrower ones would start to absorb the tumour.
MARGIN_MM = 22


def build_spline_basis(positions: Array, span_count: int) -> Array:
    """Return the uniform cubic B-spline basis (positions, span_count + 3).

    `positions` range from 0 to 1.
    """
    distance = np.abs(positions[:, None] * span_count + 1 - np.arange(span_count + 3))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def sharpen_histogram(log_intensities: Array) -> Array:
    """Return the expected true value of each of `log_intensities`.

    This is N4's histogram sharpening: a Wiener deconvolution of the bias field's Gaussian blur.
    """
    low, width = log_intensities.min(), np.ptp(log_intensities) / (BINS - 1)
    bin_position = (log_intensities - low) / width
    lower_bin = np.minimum(bin_position.astype(np.intp), BINS - 2)
    upper_fraction = bin_position - lower_bin
    # Each value is split linearly between two bins. The padding prevents FFT wrap-around.
    upper_counts = np.bincount(lower_bin, upper_fraction, PADDED_BINS)
    histogram = (
        np.bincount(lower_bin, minlength=PADDED_BINS) - upper_counts + np.roll(upper_counts, 1)
    )
    steps, fwhm = np.fft.fftfreq(PADDED_BINS, 1 / PADDED_BINS), FIELD_FWHM / float(width)
    blur = np.fft.rfft(2 * np.sqrt(np.log(2) / np.pi) / fwhm * 0.5 ** (2 * steps / fwhm) ** 2).real
    sharpened = np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)).clip(0)
    padding = (PADDED_BINS - BINS) // 2
    centres = low + width * ((np.arange(PADDED_BINS) + padding) % PADDED_BINS - padding)
    weighted, total = np.fft.irfft(np.fft.rfft([centres * sharpened, sharpened]) * blur)[:, :BINS]
    expected = np.divide(weighted, total, out=np.zeros(BINS), where=total != 0).astype(np.float32)
    return expected[lower_bin] + np.diff(expected)[lower_bin] * upper_fraction.astype(np.float32)


def fit_log_field(image: Array, usable: Mask, positions: Sequence[Array]) -> list[Array]:
    """Fit the log bias field of `image` within `usable`, and return each level's coefficients.

    `positions` holds the voxel coordinates along each axis, scaled to range from 0 to 1.
    """
    indices, residual = np.flatnonzero(usable), np.zeros(usable.shape, np.float32)
    log_intensities, lattices = np.log(image.ravel()[indices], dtype=np.float32), []
    for span_count in SPAN_COUNTS if len(indices) and np.ptp(log_intensities) else ():
        basis = [build_spline_basis(axis, span_count) for axis in positions]
        # Each voxel gives the minimum-norm coefficients that interpolate it, weighted by B².
        projections = [(b**3 / np.square(b).sum(axis=1, keepdims=True)).T for b in basis]
        weight = apply_separable_matrices(
            usable.astype(np.float32), [np.square(b).T for b in basis]
        )
        lattices.append(np.zeros_like(weight))
        for _ in range(ITERATIONS):
            residual.ravel()[indices] = log_intensities - sharpen_histogram(log_intensities)
            step = apply_separable_matrices(residual, projections) / np.where(
                weight > 0, weight, np.inf
            )
            change = apply_separable_matrices(step, basis).ravel()[indices]
            lattices[-1] += step
            log_intensities -= change
            if (ratio := np.exp(-change)).std(ddof=1) <= CONVERGENCE_THRESHOLD * ratio.mean():
                break
    return lattices


def evaluate_log_field(lattices: Sequence[Array], positions: Sequence[Array]) -> Array:
    """Evaluate the sum of the B-spline `lattices` on the grid of `positions` (one per axis)."""
    field = np.zeros([len(axis) for axis in positions], np.float32)
    for lattice in lattices:
        field += apply_separable_matrices(
            lattice, [build_spline_basis(axis, len(lattice) - 3) for axis in positions]
        )
    return field


def remove_bias(image: Array, brain: Mask, spacing_mm: float, fit_spacing_mm: float) -> Array:
    """Return `image` divided by the bias field that N4 fits to `brain` at `fit_spacing_mm`."""
    box, margin = find_bounding_box(brain), MARGIN_MM / spacing_mm
    corrected, stride = image.astype(np.float32), max(round(fit_spacing_mm / spacing_mm), 1)
    cropped = corrected[box]
    positions = [(np.arange(n) + margin) / (n - 1 + 2 * margin) for n in cropped.shape]
    sample_slices = tuple(slice((n - 1) % stride // 2, None, stride) for n in cropped.shape)
    sampled = [
        axis[sample_slice] for axis, sample_slice in zip(positions, sample_slices, strict=True)
    ]
    lattices = fit_log_field(
        cropped[sample_slices], (brain[box] & (cropped > 0))[sample_slices], sampled
    )
    cropped /= np.exp(evaluate_log_field(lattices, positions))
    return corrected
