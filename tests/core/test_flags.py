"""Typed flags survive the tables that they pass through."""

import pandas as pd

from gliomorph.cohort.checks.check_result import ScanCheckResult, read_checks, write_checks
from gliomorph.cohort.checks.scan_status import collect_scan_flags
from gliomorph.cohort.discovery.layouts import has_cavity_in_necrosis
from gliomorph.cohort.discovery.scan_discovery import find_scans
from gliomorph.core.flags import Flag, FlagKind, append_flags, deserialise_flags, serialise_flags
from gliomorph.core.tables import read_table, write_table
from gliomorph.report.flags import FLAG_DESCRIPTIONS
from gliomorph.settings import Settings

THICK = Flag(FlagKind.THICK_SLICES, "any wording")


def test_flag_descriptions_all_kinds_are_described():
    assert set(FLAG_DESCRIPTIONS) == set(FlagKind)


def test_append_flags_round_trip_keeps_kinds_despite_separator_in_text(tmp_path):
    duplicate = Flag(FlagKind.DUPLICATE_MASK, "same as a; b")
    table = pd.DataFrame([serialise_flags([duplicate]), serialise_flags([]), serialise_flags([])])
    write_table(tmp_path / "t.tsv", append_flags(table.assign(n=1), [[THICK], [THICK], []]))
    table = read_table(tmp_path / "t.tsv")
    assert table["flags"][0] == "same as a, b; any wording"
    assert [deserialise_flags(row) for row in table.to_dict("records")] == [
        [duplicate._replace(text="same as a, b"), THICK],
        [THICK],
        [],
    ]


def test_read_checks_restores_flag_kinds(tmp_path):
    write_checks(tmp_path / "c.json", [ScanCheckResult("S", False, flags=[THICK])])
    assert read_checks(tmp_path / "c.json")[0].flags[0].kind is FlagKind.THICK_SLICES


def test_flags_postoperative_lumiere_scan_has_cavity_flag(tmp_path):
    for week in ("000-1", "012"):
        (tmp_path / f"Patient-001-week-{week}_seg.nii").touch()
    scans = find_scans(tmp_path, Settings())
    checks = [ScanCheckResult(scan.subject, False, volumes_ml={"necrosis": 1}) for scan in scans]
    actual = collect_scan_flags(
        checks, {scan.subject for scan in scans if has_cavity_in_necrosis(scan)}
    )
    assert [[f.kind for f in row] for row in actual.values()] == [[], [FlagKind.CAVITY_IN_NECROSIS]]
