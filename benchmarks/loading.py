"""Loading long bags, beside the time that rosbags takes just to deserialise them."""

import argparse
import logging
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader

from arm_core.recordings.recording import read_motions
from arm_core.recordings.source import JOINT_STATE
from benchmarks.common import print_table
from testbed.long_bags import array_bytes, panda_task, write_bag


def _ours(path: Path) -> tuple[float, int, int]:
    """Seconds, the growth of the process's peak memory, and the size of the arrays."""
    logging.disable()
    task = panda_task()
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    start = time.process_time()
    motions = read_motions(path, task)
    seconds = time.process_time() - start
    assert all(motion.effort is not None for motion in motions)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, 1024 * int(peak) - before, array_bytes(motions)


def _rosbags(path: Path) -> float:
    """Seconds to deserialise the joint states, keeping nothing."""
    start = time.process_time()
    with AnyReader([path]) as reader:
        wanted = [c for c in reader.connections if c.msgtype == JOINT_STATE]
        for connection, _, data in reader.messages(wanted):
            reader.deserialize(data, connection.msgtype)
    return time.process_time() - start


def _in_new_process(work: Callable[[Path], Any], path: Path) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, path).result()


def _rows(hour: int) -> Iterator[tuple[Any, ...]]:
    cases: list[tuple[str, int, dict[str, Any]]] = [
        ("MCAP", hour, {}),
        ("MCAP, jitter and losses", hour // 6, {"rough": True}),
        ("sqlite3", hour // 6, {"storage": "sqlite3"}),
        ("MCAP with a camera", hour // 20, {"camera": True}),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, seconds, options in cases:
            write_bag(path := Path(folder, "bag"), panda_task().arm, seconds, **options)
            ours, peak, arrays = _in_new_process(_ours, path)
            theirs = _in_new_process(_rosbags, path)
            shutil.rmtree(path)
            times = f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"
            yield name, seconds // 60, *times, round(arrays / 1e6), f"{peak / arrays:.2f}"


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="the length of the longest bag")
    header = (
        "Bag",
        "Minutes",
        "rosbags (s)",
        "Ours (s)",
        "Time ratio",
        "Arrays (MB)",
        "Memory ratio",
    )
    print_table("Loading seven joints at 1 kHz", header, _rows(60 * parser.parse_args().minutes))


if __name__ == "__main__":
    main()
