"""Running the user's segmentation tool on one scan."""

import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from gliomorph.cohort.checks.check_result import ScanCheckResult
from gliomorph.cohort.checks.preparation_checks import check_scan_with_upstream
from gliomorph.cohort.checks.scan_loading import read_role
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.core.flags import Flag, FlagKind
from gliomorph.imaging.image_files import write_lps_image, write_placeholder
from gliomorph.readers.images.image import Image
from gliomorph.settings.segmentation import SegmentationSettings

log = logging.getLogger("gliomorph")

CASE_NAME = "scan"  # The tool sees no subject ID.


def run_segmentation_command(
    command: Sequence[str], images: Mapping[str, Image], output_path: Path
) -> None:
    """Run `command`, without a shell, on copies of `images`, and move its mask to `output_path`.

    The copies are named as nnU-Net expects: `scan_0000.nii.gz` onward, in the order of `images`.
    """
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        paths = {
            name: Path(temporary_directory, name)
            for name in ("input_directory", "output_directory")
        }
        for directory in paths.values():
            directory.mkdir()
        for index, (name, image) in enumerate(images.items()):
            paths[name] = paths["input_directory"] / f"{CASE_NAME}_{index:04d}.nii.gz"
            write_lps_image(paths[name], image)
        paths["output"] = paths["output_directory"] / f"{CASE_NAME}.nii.gz"
        placeholder = re.compile(r"\{(" + "|".join(paths) + r")\}")
        argv = [placeholder.sub(lambda match: str(paths[match[1]]), item) for item in command]
        log.info("Running %s", argv)
        try:
            process = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise InputError(
                f"`segmentation.command` cannot start {argv[0]}: {error.strerror}. "
                "Give the program's full path, and each argument as its own list item."
            ) from None
        log.info("%s", process.stdout)
        if process.returncode:
            last_line = process.stdout.strip().rpartition("\n")[2][:300]
            raise InputError(
                f"`segmentation.command` exited with status {process.returncode}: {last_line}"
            )
        if not paths["output"].is_file():
            raise InputError(
                "`segmentation.command` wrote no mask. It must write {output}, "
                f"which is {CASE_NAME}.nii.gz in {{output_directory}}."
            )
        shutil.move(paths["output"], output_path)


def segment_scan(
    scan: Scan, upstream: Sequence[ScanCheckResult], settings: SegmentationSettings, mask_path: str
) -> ScanCheckResult:
    """Write the automatic mask of `scan`, or a placeholder if it or an `upstream` check is invalid.

    A failure of the tool is raised, not recorded against the scan, so the next run tries again.
    """
    check = check_scan_with_upstream(scan, upstream, spacing_mm=1)
    if check.problem:
        write_placeholder(mask_path)
        return check
    images = {str(channel): read_role(scan, channel) for channel in settings.channels}
    run_segmentation_command(settings.command, images, Path(mask_path))
    flag = Flag(FlagKind.AUTOMATIC_MASK, "automatic mask, from `segmentation.command`")
    return ScanCheckResult(scan.subject, True, flags=[flag])
