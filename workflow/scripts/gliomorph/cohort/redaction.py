"""Removal of paths and segment names, which can hold patients' names, from published text."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gliomorph.cohort.discovery.file_listing import UNREADABLE
from gliomorph.cohort.discovery.name_inference import guess_role
from gliomorph.cohort.scan import Scan
from gliomorph.core.errors import InputError
from gliomorph.core.skipped_inputs import SkippedInput

log = logging.getLogger("gliomorph")

# The kinds of `Unused` whose `name` is a path, and the noun that replaces it.
PATH_KINDS = {"image": "image", "file": "file", "folder": "directory", UNREADABLE: "path"}


class PrivateInputError(InputError):
    """An error whose message has text that can identify a patient, such as segment names."""

    def __init__(self, message: str, replacements: Mapping[str, str]) -> None:
        super().__init__(message)
        self.replacements = replacements  # The public text for each private part of `message`.


def redact_paths(text: str, descriptions: Mapping[str, str]) -> str:
    """Replace each path in `text` that is a key of `descriptions` with its description."""
    if not descriptions:
        return text
    pattern = "|".join(map(re.escape, sorted(descriptions, key=len, reverse=True)))
    return re.sub(pattern, lambda match: descriptions[match[0]], text)


def describe_scan_files(scan: Scan) -> dict[str, str]:
    """Map each path that a problem of `scan` can contain to a description by role."""
    roles = defaultdict(list)
    for role, path in scan.files.items():
        roles[path].append(role)
    descriptions = {path: f"the {'/'.join(names)} file" for path, names in roles.items()}
    return dict.fromkeys(scan.problem_paths, "another file") | descriptions


def redact_error(error: InputError, scan: Scan) -> str:
    """Return the message of an `error` about `scan`, without its paths or other private text."""
    replacements = error.replacements if isinstance(error, PrivateInputError) else {}
    return redact_paths(str(error), {**describe_scan_files(scan), **replacements})


def redact_skipped_inputs(
    entries: Sequence[SkippedInput], scans: Sequence[Scan], table_descriptions: Mapping[str, str]
) -> list[SkippedInput]:
    """Replace the paths in `entries` with numbered names, and log the path of each number.

    A name includes the role that the file name suggests, and the subject if the file's directory
    has exactly one. `table_descriptions` maps the paths of the input tables to their descriptions.
    """
    subjects_by_directory = defaultdict(set)
    for scan in scans:
        for path in scan.files.values():
            subjects_by_directory[os.path.dirname(path)].add(scan.subject)
    counts, redacted = Counter[str](), []
    for entry in entries:
        name = entry.name
        if noun := PATH_KINDS.get(entry.kind):
            counts[noun] += 1
            name = f"{noun} {counts[noun]}"
            log.info("%s: %s", name, entry.name)
            role = guess_role(entry.name) if entry.kind == "image" else None
            subjects = subjects_by_directory[os.path.dirname(entry.name)]
            context = [f"named like a {role}"] if role else []
            context += [f"in the directory of {min(subjects)}"] if len(subjects) == 1 else []
            name += f" ({' '.join(context)})" if context else ""
        name, reason = (redact_paths(text, table_descriptions) for text in (name, entry.reason))
        redacted.append(entry._replace(name=name, reason=reason))
    return redacted
