"""After any sequence of actions, a study equals a clean run, and the user's files are intact.

Set SEQUENCES=20 to test more random sequences.
"""

import glob
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest

from cli_helpers import GLIOMORPH_ARGV, read_directory, run_gliomorph, take_snapshot
from gliomorph.cohort.synthetic.phantoms import generate_phantom
from helpers import TINY_CONFIG, save_nifti, write_subject

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("finished")]
SETTINGS = {  # The clean run's value first.
    "seed=@": (0, 1),
    "ode={seed: @}": (0, 1),
    "tumour={region: @}": ("enhancing", "core"),
    "on_invalid=@": ("stop", "exclude"),
}
TARGETS = (
    "results/shape.tsv",
    "results/work/stacks/morph.npz",
    "results/work/ode/morph.safetensors",
)
COMPARED_SUFFIXES = (".tsv", ".npz", ".safetensors", ".png")
IGNORED_PREFIXES = ("kept/", "outdated/", "logs/", ".digests/")


class SimulatedUser:
    def __init__(self, directory, original, seed):
        self.random, self.original, self.output_directory = (
            random.Random(seed),
            original,
            directory / "study",
        )
        self.data = shutil.copytree(original, directory / "data")
        self.results, self.user_files, self.edits = self.output_directory / "results", {}, []
        self.flags = ["--configfile", TINY_CONFIG]  # Passed to one command only.

    def build_argv(self, target=None):
        target = target or self.random.choice(TARGETS)
        return ["run", self.data, "--out", self.output_directory, target, "--cores", 2, *self.flags]

    def start_process(self, target=None):
        argv, null_stream = (
            [*GLIOMORPH_ARGV, *map(str, self.build_argv(target))],
            subprocess.DEVNULL,
        )
        pipes = {"stdout": null_stream, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, start_new_session=True, text=True, **pipes)

    def sample_paths(self, pattern):
        paths = sorted(
            p for p in self.results.glob(pattern) if p.is_file() and p not in self.user_files
        )
        return self.random.sample(paths, min(len(paths), 1))

    def run_study(self, target=None):
        output = (process := self.start_process(target)).communicate()[1]
        assert process.returncode == 0 or "Error: Invalid scans" in output, output
        self.flags = []

    def kill_run(self):
        """Send SIGKILL to a run after 1 to 8 jobs have written their records."""
        self.change_setting()
        before, count = set(self.iter_record_mtimes()), self.random.randint(1, 8)
        with self.start_process() as process:
            while process.poll() is None and len(set(self.iter_record_mtimes()) - before) < count:
                time.sleep(0.01)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def iter_record_mtimes(self):
        for path in glob.glob(".digests/*/*", root_dir=self.results):
            with suppress(FileNotFoundError):
                yield path, (self.results / path).stat().st_mtime_ns

    def run_read_only_command(self):
        before = take_snapshot(self.results)
        run_gliomorph(
            *self.random.choice(
                [["status", self.output_directory], [*self.build_argv(), "--dry-run"]]
            )
        )
        assert take_snapshot(self.results) == before

    def change_setting(self):
        pattern = self.random.choice(list(SETTINGS))
        self.flags += ["--config", pattern.replace("@", str(self.random.choice(SETTINGS[pattern])))]

    def add_patient(self):
        volumes = generate_phantom(6, 4.0, 0)
        write_subject(self.data, "Guest", self.random.choice([volumes, {"seg": volumes["seg"]}]))

    def add_corrupt_file(self):
        write_subject(self.data, "Guest2", generate_phantom(7, 4.0, 0))["t1"].write_text("<html>")

    def edit_mask(self):
        mask = generate_phantom(2, 4.0, 0)["seg"]
        path = save_nifti(
            self.data / "S1/S1_seg.nii.gz", np.where(mask == 1, 4, mask).astype(mask.dtype)
        )
        os.utime(path, (1e9, 1e9))

    def restore_data(self):
        shutil.rmtree(self.data)
        shutil.copytree(self.original, self.data)

    def move_data(self):
        self.data = self.data.rename(f"{self.data} moved")

    def skew_clock(self):
        for path in self.results.rglob("*"):
            os.utime(path, (time.time() + 3600,) * 2)

    def delete_result(self):
        for path in self.sample_paths("work/**/*") + self.sample_paths("*.tsv"):
            path.unlink()

    def truncate_files(self):
        for path in self.sample_paths(".digests/*/*") + self.sample_paths("work/**/*.npz"):
            path.write_bytes(b"")

    def save_user_file(self):
        for path in self.sample_paths("*.tsv") + self.sample_paths("latents/*/S*"):
            self.user_files[user_path := path.with_suffix(".edited.txt")] = (
                f"my notes on {path.name}"
            )
            user_path.write_text(self.user_files[user_path])

    def edit_result(self):
        for path in self.sample_paths("*.tsv"):
            if not path.read_text().startswith("my edit"):
                self.edits.append(f"my edit {len(self.edits)}")
                path.write_text(self.edits[-1])


EDIT_ACTIONS = [
    *(
        SimulatedUser.change_setting,
        SimulatedUser.add_patient,
        SimulatedUser.add_corrupt_file,
        SimulatedUser.edit_mask,
    ),
    *(
        SimulatedUser.restore_data,
        SimulatedUser.move_data,
        SimulatedUser.skew_clock,
        SimulatedUser.delete_result,
    ),
    *(SimulatedUser.truncate_files, SimulatedUser.save_user_file, SimulatedUser.edit_result),
]


@pytest.mark.parametrize("seed", range(int(os.getenv("SEQUENCES", "1"))))
def test_study_random_action_sequence_equals_clean_run(finished_study, tmp_path, seed):
    user = SimulatedUser(tmp_path, finished_study / "my data", seed)
    user.add_patient()
    user.change_setting()
    user.run_study(TARGETS[-1])
    actions = [
        *EDIT_ACTIONS,
        SimulatedUser.run_study,
        SimulatedUser.run_study,
        SimulatedUser.kill_run,
        SimulatedUser.kill_run,
        SimulatedUser.run_read_only_command,
    ]
    for action in user.random.sample(actions, len(actions)):
        print(action.__name__)
        action(user)
    user.restore_data()
    user.flags = ["--config", *(key.replace("@", str(v[0])) for key, v in SETTINGS.items())]
    run_gliomorph(*user.build_argv("phase_map"))

    assert {path: path.read_text() for path in user.user_files} == user.user_files
    actual, expected = read_directory(user.results), read_directory(finished_study / "results")
    assert {edit.encode() for edit in user.edits} <= set(actual.values())
    assert not [name for name in actual if "Guest" in name and not name.startswith("logs/")]
    result_names = {
        n for n in actual if not n.startswith(IGNORED_PREFIXES) and not n.endswith(".edited.txt")
    }
    assert (
        {"subjects.tsv", "model/model.json", "figures/fig4_phase_map.png"}
        <= result_names
        <= set(expected)
    )
    assert not [
        name
        for name in result_names
        if name.endswith(COMPARED_SUFFIXES) and actual[name] != expected[name]
    ]
