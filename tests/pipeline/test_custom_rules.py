"""Users' own rules behave as in any workflow, under the `gliomorph` command."""

import re
import shlex

import pytest

from cli_helpers import run_gliomorph
from helpers import ROOT, write_subject

PAGE = (ROOT / "docs/custom-rules.md").read_text(encoding="utf-8")
MORE_RULES = """
rule write_in_python:
    output: "run.txt"
    run:
        Path(output[0]).write_text("one")

rule write_in_script:
    output: "script.txt"
    script: "write.py"

rule write_in_shell:
    output: "shell.txt"
    shell: "printf one > {output}"
"""


def get_block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.mark.slow
def test_custom_rules_after_each_kind_of_change_rerun(tmp_path, phantom_volumes):
    write_subject(tmp_path / "scans", "BraTS20_Training_001", {"seg": phantom_volumes["seg"]})
    (study := tmp_path / "trial").mkdir()
    rules, script = study / "custom.smk", study / "write.py"
    rules.write_text(get_block("snakemake") + MORE_RULES)
    script.write_text('open(snakemake.output[0], "w").write("one")')
    names, listing = ["run.txt", "script.txt", "shell.txt"], study / "results/custom/subjects.txt"
    argv = [*shlex.split(get_block("console"))[1:], *names]

    run_gliomorph(*argv, cwd=tmp_path)
    assert listing.read_text() == "BraTS20_Training_001\n"
    assert "Nothing to be done" in run_gliomorph(*argv, cwd=tmp_path)

    for path in rules, script:
        path.write_text(path.read_text().replace("one", "two"))
    argv += ["--config", "custom={status: included}"]
    assert re.search(r"^total +4$", run_gliomorph(*argv, "--dry-run", cwd=tmp_path), re.MULTILINE)
    assert "Nothing to be done" not in run_gliomorph(*argv, cwd=tmp_path)
    assert [(study / name).read_text() for name in names] == ["two"] * 3
    assert listing.read_text() == ""
