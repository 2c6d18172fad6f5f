"""The manual's examples run as they stand.

On each page, in an empty folder: a block whose first line is a comment with a file's name is saved
under that name, and `sh` and `python` blocks are run. `console` blocks need a robot, a recording of
the reader's, or an installation, and are not.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from arm_core.task_file import load_task

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def file_name(text):
    named = re.match(r"# ([\w.]+\.(?:yaml|txt))\n", text)
    return named and named[1]


def has_examples(page):
    return any(kind in ("sh", "python") or file_name(text) for kind, text in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    scripts = {"sh": "", "python": ""}
    for kind, text in blocks(page):
        if name := file_name(text):
            (tmp_path / name).write_text(text)
            if "robot:" in text:
                assert load_task(tmp_path / name).arm.joints
        elif kind in scripts:
            scripts[kind] += text
    command = f'arm-learning() {{ "{sys.executable}" -m arm_learning "$@"; }}\n'
    for program in (
        ["bash", "-ec", command + scripts["sh"]],
        [sys.executable, "-c", scripts["python"]],
    ):
        run = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, timeout=280)
        assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: os.path.relpath(page, ROOT))
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    packages = (
        "arm_core|arm_sim|arm_learning|adp_controller|ioc_agents|benchmarks|testbed|test|config|msg"
    )
    for path in re.findall(rf"`((?:{packages})/[\w/]+(?:\.\w+|/))`", text):
        assert (ROOT / path).exists(), path
