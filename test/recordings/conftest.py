"""Fixtures of the tests of recordings."""

import itertools

import pytest
from sample_recordings import csv_text, make_sample_task, settle, write_bag

from arm_core.recordings.recording import read_recordings


@pytest.fixture(scope="session")
def task():
    return make_sample_task()


@pytest.fixture(scope="session")
def motion(task):
    return settle(task.arm, (-0.3, 0.6))


@pytest.fixture(scope="session")
def new_path(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("recordings"), itertools.count()
    return lambda suffix="": folder / f"sample{next(numbers)}{suffix}"


@pytest.fixture(scope="session")
def read(task, new_path):
    """Read a motion or a text as CSV, or a list of messages as a bag. Gives motions and notes."""

    def read(content, task=task, **options):
        if isinstance(content, list):
            path = write_bag(new_path(), content)
        else:
            path = new_path(".csv")
            text = content if isinstance(content, str) else csv_text(content, task.arm.joints)
            path.write_bytes(text.encode())
        found = read_recordings(path, task, **options)
        return found.motions, "\n".join(found.notes)

    return read
