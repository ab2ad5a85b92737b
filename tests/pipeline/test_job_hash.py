"""A job's hash covers its raw inputs and its code, and the job runs on exactly those."""

import ast
import dis
import os
import re
import time
from functools import cache

import pytest

from gliomorph.core.errors import InputError
from gliomorph.core.files import compute_checksum
from gliomorph.pipeline.cache import code_hash
from gliomorph.pipeline.cache.checksum_cache import ChecksumCache, read_signature
from gliomorph.pipeline.cache.code_hash import (
    EXEMPT_MODULES,
    SCRIPTS_DIRECTORY,
    SECTIONS_WITH_HASHED_DEFAULTS,
    CodeHasher,
    hash_source_file,
)
from gliomorph.pipeline.cache.job_graph import JobGraph, RuleSpec
from gliomorph.pipeline.runtime import input_guard
from gliomorph.settings.inputs import LabelSettings

JOB_SCRIPTS = sorted(SCRIPTS_DIRECTORY.glob("*.py"))
SETTINGS_DIRECTORY = SCRIPTS_DIRECTORY / "gliomorph/settings"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def create_rule(name, input_path, **params):
    script, output = SCRIPTS_DIRECTORY.parents[1] / "tests/cli_helpers.py", f"results/{name}"
    return RuleSpec(name, "stage", script, [input_path], params, {output: re.compile(output)}, [])


def create_graph(*rules):
    return JobGraph(rules, ChecksumCache("test"))


def rewrite_file(path, text):
    """Write `text` with the file's previous mtime, as `cp -p` of a backup does."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text(text)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_job_digest_raw_input_changed_differs_in_job_and_descendant(tmp_path):
    def compute_digests(name, text):
        (tmp_path / name).write_text(text)
        graph = create_graph(create_rule("a", str(tmp_path / name)), create_rule("b", "results/a"))
        return {graph.get_job(rule, {}).digest for rule in "ab"}

    original = compute_digests("mask", "one")
    assert original.isdisjoint(compute_digests("mask", "two"))
    assert compute_digests("moved", "one") == original


def test_code_roots_declared_section_and_parameter_class_are_included():
    rule = create_rule(
        "a", "x", settings={"follow_up": {}}, scans=[LabelSettings.model_construct()]
    )
    roots = create_graph(rule).get_job("a", {}).code_roots
    assert roots[1:] == [SETTINGS_DIRECTORY / "follow_up.py", SETTINGS_DIRECTORY / "inputs.py"]


def find_module_file(name):
    base = SCRIPTS_DIRECTORY.joinpath(*name.split("."))
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)


@cache
def list_imported_files(path):
    """From the bytecode, independently of the code hash's walk over the syntax tree."""
    names, pending = set(), [compile(path.read_bytes(), path, "exec")]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if hasattr(constant, "co_code")]
        if any(name.startswith("gliomorph") for name in code.co_names):
            for instruction in dis.get_instructions(code):
                if instruction.opname == "IMPORT_NAME":
                    names.add(module := instruction.argval)
                    names.update(module.rsplit(".", n)[0] for n in range(module.count(".") + 1))
                elif instruction.opname == "IMPORT_FROM":
                    names.add(f"{module}.{instruction.argval}")
    return {find_module_file(name) for name in names if name.startswith("gliomorph")} - {None}


def test_code_hash_every_imported_module_is_hashed_or_exempt():
    code, exempt_files = CodeHasher(), set(map(find_module_file, EXEMPT_MODULES))
    for script in JOB_SCRIPTS:
        imported, pending = set(), {script}
        while pending:
            imported.add(path := pending.pop())
            files = list_imported_files(path)
            if path == SETTINGS_DIRECTORY / "__init__.py":  # `code_roots` adds the job's sections.
                files = {file for file in files if file.parent != SETTINGS_DIRECTORY}
            pending |= files - imported
        assert imported - exempt_files <= code.list_hashed_files(script), script.name
    assert None not in exempt_files
    parser = SCRIPTS_DIRECTORY / "gliomorph/cohort/clinical/patient_matching.py"
    assert parser in code.list_hashed_files(SCRIPTS_DIRECTORY / "read_clinical.py")


def test_job_code_instantiates_only_sections_with_hashed_defaults():
    unhashed_sections = {
        node.name
        for path in SETTINGS_DIRECTORY.glob("[!_]*.py")
        if path.stem not in SECTIONS_WITH_HASHED_DEFAULTS
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    }
    for path in CodeHasher().list_hashed_files(*JOB_SCRIPTS):
        if path.parent != SETTINGS_DIRECTORY:
            calls = set(re.findall(r"(?<![.\w])(\w+)\(\)", path.read_text()))
            assert not calls & unhashed_sections, path


@pytest.mark.parametrize(
    ("old", "new", "is_hashed"),
    [
        ("/ 100", "/ 10", True),
        ("percent: int = 5", "percent: int = 6\n    added: int = 0", False),
        ("class Response", "class Added(Section):\n    key: int = 0\nclass Response", False),
    ],
)
def test_read_code_settings_module_hashes_logic_but_not_fields(
    tmp_path, monkeypatch, old, new, is_hashed
):
    monkeypatch.setattr(code_hash, "SCRIPTS_DIRECTORY", tmp_path)
    (path := tmp_path / "gliomorph/settings/response.py").parent.mkdir(parents=True)
    source = "class Response:\n    percent: int = 5\n    def f(s):\n        return s.percent / 100"
    path.write_text(source)
    original = hash_source_file(path)
    path.write_text(source.replace(old, new))
    assert (hash_source_file(path) != original) == is_hashed


def test_verify_planned_inputs_replaced_file_raises_until_restored(tmp_path):
    (mask := tmp_path / "mask").write_text("one")
    planned_files = {str(mask): (read_signature(mask), compute_checksum(mask))}
    rewrite_file(mask, "two")
    with pytest.raises(InputError, match="mask changed during the run"):
        input_guard.verify_planned_inputs(planned_files)
    rewrite_file(mask, "one")
    input_guard.verify_planned_inputs(planned_files)


def test_verify_signatures_file_replaced_and_restored_during_job_raises(tmp_path):
    (mask := tmp_path / "mask").write_text("one")
    signatures = input_guard.read_signatures([str(mask)])
    input_guard.verify_signatures(signatures)
    rewrite_file(mask, "two")
    rewrite_file(mask, "one")
    with pytest.raises(InputError, match="mask changed during the run"):
        input_guard.verify_signatures(signatures)


def test_verify_planned_code_edit_after_planning_raises_unless_comment(tmp_path):
    (script := tmp_path / "script.py").write_text("x = 1")
    basis = {"code_roots": [script], "code": CodeHasher().hash_code(script)}
    basis["hashed_ns"] = time.time_ns() - 10**9
    rewrite_file(script, "x = 1  # A comment.")
    input_guard.verify_planned_code(basis)
    rewrite_file(script, "x = 2")
    with pytest.raises(InputError, match="code changed during the run"):
        input_guard.verify_planned_code(basis)
