"""A preprocessed scan."""

from dataclasses import dataclass

import numpy as np

from gliomorph.core.arrays import Array, Mask, find_bounding_box
from gliomorph.core.files import PathLike, read_arrays, write_arrays

T1CE = 1


@dataclass(frozen=True)
class Volume:
    """Four z-scored channels on a cubic RAS grid. The background is exactly 0 and is not stored."""

    brain: Mask  # (n, n, n)
    voxels: Array  # (brain voxels, 4) float16, in the order of np.flatnonzero(brain)
    tissue: Array  # (n, n, n) uint8, coded as in `cohort.tissue`

    @classmethod
    def from_image(cls, image: Array, brain: Mask, tissue: Array) -> "Volume":
        """Create a volume from the voxels of `image` (n, n, n, 4) inside the mask `brain`."""
        return cls(brain, image[brain].astype(np.float16), tissue)

    def build_image(self) -> Array:
        """Return the dense (n, n, n, 4) float32 image."""
        image = np.zeros((self.brain.size, self.voxels.shape[1]), np.float32)
        image[np.flatnonzero(self.brain)] = self.voxels
        return image.reshape(*self.brain.shape, -1)

    def save_to_file(self, path: PathLike) -> None:
        """Write the volume to the .npz file `path`, with `tissue` cropped to its bounding box."""
        box = find_bounding_box(self.tissue)
        arrays = {
            "brain": np.packbits(self.brain, axis=-1),
            "voxels": self.voxels,
            "tissue": self.tissue[box],
            "corner": [side.start for side in box],
        }
        write_arrays(path, arrays)

    @classmethod
    def from_file(cls, path: PathLike) -> "Volume":
        """Read a volume that `save_to_file` wrote."""
        arrays = read_arrays(path)
        brain = np.unpackbits(arrays["brain"], axis=-1).view(bool)
        tissue, corner = np.zeros(brain.shape, np.uint8), arrays["corner"]
        tissue[tuple(map(slice, corner, corner + arrays["tissue"].shape))] = arrays["tissue"]
        return cls(brain, arrays["voxels"], tissue)
