"""Medical Segmentation Decathlon and nnU-Net directories, described by `dataset.json`."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from gliomorph.cohort.discovery.layouts import create_scan
from gliomorph.cohort.label_names import infer_labels_from_names
from gliomorph.cohort.scan import CHANNELS, IMAGE_SUFFIX_PATTERN, Scan
from gliomorph.core.errors import InputError
from gliomorph.core.files import read_json
from gliomorph.readers.tables.cell_normalisation import normalise_header
from gliomorph.settings.inputs import LabelSettings

_CHANNEL_PATTERNS = {
    "t1": r"t1[wn]?",
    "t1ce": r"t1w?(ce?|gd|post)|ct1",
    "t2": r"t2w?",
    "flair": r"(t2)?flair|t2f",
}


def _parse_labels(label_entries: dict[str, Any], source: Path) -> LabelSettings:
    """Return the `Labels` of `label_entries`, the "labels" object of the file `source`.

    Version 1 maps values to names; version 2 maps names to a value or to a region's values.
    """
    pairs = list(label_entries.items())
    if all(name.isdigit() for name in label_entries):
        pairs = [(name, value) for value, name in pairs]
    values_by_name: dict[str, set[int]] = defaultdict(set)
    for name, values in pairs:
        values_by_name[name] |= {
            int(value) for value in (values if isinstance(values, list) else [values])
        }
    return infer_labels_from_names(values_by_name, source)


def match_nnunet_layout(source: Path, paths: list[str], labels: LabelSettings | None) -> list[Scan]:
    """Return the scans in `paths`, as `dataset.json` at `source` describes them.

    `labels`, if given, overrides the labels of that file.
    """
    try:
        description = read_json(source)
        names = description.get("channel_names") or description["modality"]
        scheme = "labels" if labels else "dataset.json"
        labels = labels or _parse_labels(description["labels"], source)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{source} does not describe channels and labels: {error!r}") from None
    roles = {
        int(index): role
        for index, name in names.items()
        for role, pattern in _CHANNEL_PATTERNS.items()
        if re.fullmatch(pattern, normalise_header(name))
    }
    if sorted(roles.values()) != sorted(CHANNELS):
        raise InputError(
            f"{source} lists the channels {', '.join(names.values())}, and T1, T1ce, T2 and FLAIR "
            "are needed. If they are there under other names, use a sample sheet."
        )
    paths_by_subject: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    stacked = set()
    for path in paths:
        if match := re.search(rf"/labelsT[rs]/([^/]+){IMAGE_SUFFIX_PATTERN}", path):
            paths_by_subject[match[1]]["mask"].append(path)
        elif match := re.search(rf"/imagesT[rs]/([^/]+)_(\d{{4}}){IMAGE_SUFFIX_PATTERN}", path):
            if int(match[2]) in roles:
                paths_by_subject[match[1]][roles[int(match[2])]].append(path)
        elif match := re.search(rf"/imagesT[rs]/([^/]+){IMAGE_SUFFIX_PATTERN}", path):
            stacked.add(match[1])
            for role in CHANNELS:
                paths_by_subject[match[1]][role].append(path)
    volumes = {role: index for index, role in roles.items()}
    return [
        replace(
            create_scan(subject, candidates, labels, scheme),
            volumes=volumes if subject in stacked else {},
        )
        for subject, candidates in paths_by_subject.items()
    ]
