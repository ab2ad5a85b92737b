"""Job states, the archive and the check for nothing to do, on planted records of two jobs."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from gliomorph.core.files import compute_checksum, write_text
from gliomorph.pipeline.cache.checksum_cache import ChecksumCache
from gliomorph.pipeline.cache.job_graph import JobGraph, RuleSpec
from gliomorph.pipeline.cache.job_records import JobRecord, hash_checksums, read_record
from gliomorph.pipeline.cache.job_states import JobStateResolver
from gliomorph.pipeline.cache.result_archive import ResultArchive
from gliomorph.pipeline.snakemake_adapter.current_targets import has_only_current_targets

INTERMEDIATE, TABLE = "results/work/fit.json", "results/table.tsv"


def create_resolver():
    rules = [
        RuleSpec(name, "stage", Path("script.py"), [source], {}, {output: re.compile(output)}, [])
        for name, source, output in [("fit", "mask", INTERMEDIATE), ("table", INTERMEDIATE, TABLE)]
    ]
    target = RuleSpec("all", "targets", None, [TABLE], {}, {}, [])
    return JobStateResolver(JobGraph([*rules, target], ChecksumCache("test")))


def plant_result(rule_name, text):
    job = create_resolver().graph.get_job(rule_name, {})
    write_text(job.outputs[0], text)
    inputs = {path: compute_checksum(path) for path in job.inputs if path == INTERMEDIATE}
    outputs = {path: compute_checksum(path) for path in job.outputs}
    JobRecord(
        job.name, wildcards={}, outputs=outputs, digest=job.digest, inputs=hash_checksums(inputs)
    ).write_file()


def get_status(rule_name):
    resolver = create_resolver()
    return resolver.get_state(resolver.graph.get_job(rule_name, {})).status


def archive_result(rule_name):
    ResultArchive(create_resolver()).archive_outputs(read_record(f"{rule_name}/job"))


@pytest.fixture(autouse=True)
def finished_jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_text("script.py", "x = 1")
    write_text("mask", "original")
    plant_result("fit", "first fit")
    plant_result("table", "table")


def test_get_state_dependency_reran_with_other_output_is_out_of_date():
    assert get_status("table") == "current"
    plant_result("fit", "second fit")
    assert (get_status("fit"), get_status("table")) == ("current", "out of date")


def test_archive_outputs_edited_table_is_kept():
    write_text(TABLE, "edited")
    archive_result("table")
    assert [path.read_text() for path in Path("results").rglob("table.tsv")] == ["edited"]
    assert list(Path("results/kept").glob("*/table.tsv"))


@pytest.mark.parametrize(
    ("change", "request_fields", "expected"),
    [
        (None, {}, True),
        (None, {"targetfiles": {INTERMEDIATE}}, True),
        (lambda: Path(INTERMEDIATE).unlink(), {}, True),
        (lambda: Path(INTERMEDIATE).unlink(), {"targetfiles": {INTERMEDIATE}}, False),
        (lambda: Path(TABLE).unlink(), {}, False),
        (lambda: write_text(INTERMEDIATE, "edited"), {}, False),
        (lambda: write_text("mask", "replaced"), {}, False),
        (lambda: write_text("script.py", "x = 22"), {}, False),
        (lambda: archive_result("fit"), {}, False),
        (None, {"targetfiles": {"mask"}}, False),
        (None, {"forcerules": {"fit"}}, False),
        (None, {"forcefiles": {TABLE}}, False),
        (None, {"rules": [SimpleNamespace(name="custom")]}, False),
    ],
)
def test_has_only_current_targets_any_possible_work_is_false(change, request_fields, expected):
    if change:
        change()
    target = SimpleNamespace(name="all", output=[])
    defaults = {"targetfiles": (), "forcerules": (), "forcefiles": (), "target_jobs": ()}
    dag = SimpleNamespace(**defaults | {"targetrules": [target], "rules": []} | request_fields)
    workflow = SimpleNamespace(dag=dag, dag_settings=dag, rules=dag.rules)
    assert has_only_current_targets(workflow, create_resolver()) == expected
