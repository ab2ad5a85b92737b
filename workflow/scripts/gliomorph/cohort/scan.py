"""A scan: the files of one visit of one patient."""

from dataclasses import dataclass, field, replace
from urllib.parse import quote

from gliomorph.readers.images.dicom.detection import is_dicom, list_source_files
from gliomorph.settings.inputs import LabelSettings

CHANNELS = ("t1", "t1ce", "t2", "flair")
ROLES = (*CHANNELS, "mask", "brain_mask")
STRUCTURES = ("enhancing", "necrosis", "oedema")  # The roles of binary masks, in place of "mask".
MASK_ROLES = ("mask", *STRUCTURES)
IMAGE_SUFFIX_PATTERN = r"(?i:\.nii(?:\.gz)?|\.nrrd|\.mha)$"


@dataclass(frozen=True)
class Scan:
    """The file paths and metadata of one visit. `subject` identifies the visit."""

    subject: str
    patient: str
    files: dict[str, str]  # role -> path
    labels: LabelSettings | None = None
    scheme: str = "labels"  # Where the labels come from, for messages.
    volumes: dict[str, int] = field(default_factory=dict)  # role -> position in a 4-D file
    visit: float = 0  # Orders a patient's scans.
    day: float | None = None
    follow_up: bool = False  # Known to be later than diagnosis, even if no earlier scan is here.
    site: str = ""
    grade: str = ""
    problems: tuple[str, ...] = ()  # Problems detected from file names alone.
    problem_paths: tuple[str, ...] = ()  # Paths in `problems` that are not in `files`.
    mask_2: str = ""  # A second segmentation. It is not in `files`, as no image job reads it.

    @property
    def has_images(self) -> bool:
        return all(channel in self.files for channel in CHANNELS)

    @property
    def has_mask(self) -> bool:
        return any(role in self.files for role in MASK_ROLES)

    @property
    def has_dicom_images(self) -> bool:
        return any(is_dicom(self.files[channel]) for channel in CHANNELS if channel in self.files)

    @property
    def mask_path(self) -> str:
        """The path of the mask, or of the first of its per-structure files."""
        return next(self.files[role] for role in MASK_ROLES if role in self.files)

    @property
    def tissue_labels(self) -> LabelSettings | None:
        """The labels of the mask once it is converted to `TISSUES` codes; None if unknown."""
        from gliomorph.cohort.tissue import TISSUES  # Planning does not otherwise need NumPy.

        tissues = [tissue for tissue in STRUCTURES if tissue in self.files]
        if not tissues and self.labels:
            tissues = [tissue for tissue in TISSUES if getattr(self.labels, tissue)]
        codes = {tissue: TISSUES[tissue] for tissue in tissues}
        return LabelSettings.model_validate(codes) if codes else None

    @property
    def stem(self) -> str:
        return encode_file_stem(self.subject)

    def list_files(self) -> list[str]:
        """Return the paths in `files`, with each DICOM directory replaced by the files in it."""
        return [path for source in self.files.values() for path in list_source_files(source)]

    def strip_metadata(self) -> "Scan":
        """Return a copy without patient, visit and site, so editing them reruns no image job."""
        name = self.subject
        scan = Scan(name, name, self.files, self.labels, self.scheme, self.volumes)
        return replace(scan, problems=self.problems, problem_paths=self.problem_paths)

    def select_mask(self) -> "Scan":
        """Return a scan that has only this scan's mask, without images or visit metadata."""
        mask = {role: self.files[role] for role in MASK_ROLES if role in self.files}
        return Scan(self.subject, self.subject, mask, self.labels, self.scheme)

    def select_second_mask(self) -> "Scan | None":
        """Return a mask-only scan of the second segmentation, or None if there is none."""
        if not self.mask_2:
            return None
        return Scan(self.subject, self.subject, {"mask": self.mask_2}, self.labels, self.scheme)


def encode_file_stem(subject: str) -> str:
    """Return `subject` as a safe file name: bytes except letters, digits and `_-.` are `+XX`."""
    stem = quote(subject, safe="").replace("~", "%7E").replace("%", "+")
    return "+2E" + stem[1:] if stem.startswith(".") else stem
