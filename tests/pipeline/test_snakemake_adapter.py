"""The adapter is the only importer of Snakemake, and what it relies on has not changed.

After a Snakemake upgrade, review each internal that fails against its reason, run the slow tests,
and then run this file as a script to store the new hashes.
"""

import ast
import inspect
import re
import sys
import textwrap
from pkgutil import resolve_name

import pytest
import snakemake.api  # noqa: F401 (`snakemake.workflow` cannot be imported first.)

from gliomorph.core.files import read_json, write_json
from gliomorph.pipeline.cache.checksum_cache import compute_digest
from gliomorph.pipeline.snakemake_adapter.internals import (
    INTERNALS,
    SLURM_INTERNALS,
    require_internals,
)
from helpers import ROOT, run_command

HASHES = ROOT / "tests/snakemake_internals.json"
REASONS = INTERNALS | SLURM_INTERNALS


def hash_source(name):
    target = resolve_name(name)
    target = target.fget if isinstance(target, property) else target
    source = inspect.getsource(target if callable(target) else type(target))
    return compute_digest(ast.unparse(ast.parse(textwrap.dedent(source))))


@pytest.mark.parametrize("name", REASONS)
def test_internal_in_installed_snakemake_has_reviewed_source(name):
    assert hash_source(name) == read_json(HASHES)[name], REASONS[name]


def test_require_internals_missing_attribute_names_tested_version():
    with pytest.raises(SystemExit, match=r"Error: .*DAG.absent`.*pip install"):
        require_internals({"snakemake.dag:DAG.absent": ""})


def test_library_outside_adapter_does_not_import_snakemake():
    paths = [*ROOT.glob("workflow/scripts/**/*.py"), *ROOT.glob("workflow/rules/*.smk")]
    pattern = re.compile(r"^\s*(from|import) snakemake", re.MULTILINE)
    directories = {path.parent.name for path in paths if pattern.search(path.read_text())}
    assert directories == {"snakemake_adapter"}


def test_defer_efficiency_report_imports_pandas_only_when_called():
    script = (
        "import sys\n"
        "from gliomorph.pipeline.snakemake_adapter import deferred_imports\n"
        "deferred_imports.defer_efficiency_report()\n"
        "import snakemake.api, snakemake_executor_plugin_slurm as slurm\n"
        "assert 'pandas' not in sys.modules\n"
        "slurm.create_efficiency_report()"
    )
    output = run_command([sys.executable, "-c", script], expect_success=False)
    assert "TypeError: create_efficiency_report() missing" in output


if __name__ == "__main__":
    write_json(HASHES, {name: hash_source(name) for name in REASONS})
