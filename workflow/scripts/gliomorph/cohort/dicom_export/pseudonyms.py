"""Pseudonyms of patients, and the key file that maps them to hospital identifiers."""

import hashlib
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from gliomorph.cohort.dicom_export.inventory import PatientIdentity
from gliomorph.core.tables import write_table
from gliomorph.readers.tables.input_table import read_input_table

KEY_COLUMNS = ["patient", "hospital_id", "name", "birth_date", "digest"]


def _hash_identity(identity: PatientIdentity) -> str:
    """Return a lookup key for `identity` that a spreadsheet does not reformat, unlike an ID."""
    return "x" + hashlib.sha256(repr(tuple(identity)).encode()).hexdigest()[:20]


def assign_pseudonyms(
    identities: Iterable[PatientIdentity], key_path: Path
) -> dict[PatientIdentity, str]:
    """Return a pseudonym such as `P001` for each identity, and add new ones to the key file.

    Patients already in `key_path` keep theirs, so that a larger export does not renumber them.
    New patients are numbered in hash order, which is not that of their names or hospital IDs.
    """
    rows = []
    if key_path.exists():
        help_text = "Restore this pseudonym key, or move it away to start a new one."
        table = read_input_table(key_path, {"patient", "digest"}.issubset, help_text)
        rows = [dict(zip(table.headers, cells, strict=True)) for cells in table.rows.values()]
    pseudonyms = {row["digest"]: row["patient"] for row in rows}
    used_names = set(pseudonyms.values())
    free_names = (name for number in count(1) if (name := f"P{number:03d}") not in used_names)
    digests = {identity: _hash_identity(identity) for identity in identities}
    for identity in sorted(digests, key=digests.__getitem__):
        if (digest := digests[identity]) not in pseudonyms:
            pseudonyms[digest] = next(free_names)
            rows.append(
                dict(zip(KEY_COLUMNS, (pseudonyms[digest], *identity, digest), strict=True))
            )
    write_table(key_path, rows)
    key_path.chmod(0o600)
    return {identity: pseudonyms[digest] for identity, digest in digests.items()}
