"""Bags in all their forms, written by other libraries or by other people."""

import json
import re
import shutil
import struct
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader
from sample_recordings import (
    JOINT_STATE,
    assert_same,
    joint_state,
    joint_states,
    rows_of,
    settle,
    typestore,
    write_bag,
)

from arm_core import progress
from arm_core.errors import InputError
from arm_core.recordings import mcap_file, messages
from arm_core.recordings import source as sources
from arm_core.recordings.messages import Block, read_streams
from arm_core.recordings.recording import open_recording, read_motions, read_recordings
from arm_core.recordings.source import Notes
from arm_learning.cli.main import main
from testbed import long_bags

FORMS = [
    ("mcap", None),
    ("mcap", "storage"),
    ("mcap", "file"),
    ("mcap", "message"),
    ("sqlite3", None),
    ("sqlite3", "file"),
    ("sqlite3", "message"),
    ("ros1", None),
    ("ros1", "bz2"),
    ("ros1", "lz4"),
]


def bag_of(path, motion, storage="mcap", compression=None):
    return write_bag(path, joint_states(motion, ros1=storage == "ros1"), storage, compression)


def data_file(bag):
    return bag if bag.is_file() else next(p for p in bag.iterdir() if p.name != "metadata.yaml")


def write_mcap(path, motion, images=0, **options):
    """With the mcap library, which can leave out chunks and indexes."""
    with path.open("wb") as file:
        writer = Writer(file, **{"chunk_size": 4000, **options})
        writer.start("ros2")
        states, camera = (
            writer.register_channel(topic, "cdr", writer.register_schema(kind, "ros2msg", b""))
            for topic, kind in (("/joint_states", JOINT_STATE), ("/image", "sensor_msgs/msg/Image"))
        )
        for index, (_, _, message) in enumerate(joint_states(motion)):
            writer.add_message(
                states, index, bytes(typestore().serialize_cdr(message, JOINT_STATE)), 0
            )
            for _ in range(images if index % 50 == 0 else 0):
                writer.add_message(camera, index, b"no valid image" * 1000, 0)
        writer.finish()
    return path


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_each_form_gives_the_motion(tmp_path, task, motion, storage, compression):
    bag = bag_of(tmp_path / "bag", motion, storage, compression)
    before = sorted(tmp_path.rglob("*"))
    for path in (bag, data_file(bag)):
        found = read_recordings(path, task)
        assert_same(*found.motions, motion, 1e-12)
        assert not found.notes
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.LZ4},
        {"use_chunking": False},
        {"use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_mcap_files_with_other_settings(tmp_path, task, motion, options):
    found = read_recordings(write_mcap(tmp_path / "a.mcap", motion, images=20, **options), task)
    assert_same(*found.motions, motion, 1e-12)
    assert not found.notes


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_split_bag_without_metadata_is_read_in_order(tmp_path, task, motion, storage):
    (tmp_path / "bag").mkdir()
    for index in range(12):
        part = bag_of(
            tmp_path / str(index), rows_of(motion, np.s_[26 * index : 26 * index + 26]), storage
        )
        file = data_file(part)
        file.rename(tmp_path / "bag" / f"bag_{index}{file.suffix}")
    found = read_recordings(tmp_path / "bag", task)
    assert_same(*found.motions, motion, 1e-12)
    assert not found.notes


def test_a_file_that_the_metadata_lists_is_missed(tmp_path, task, motion):
    bag = bag_of(tmp_path / "bag", motion)
    text = (bag / "metadata.yaml").read_text()
    (bag / "metadata.yaml").write_text(text.replace("- bag.mcap", "- bag.mcap\n  - bag_1.mcap"))
    assert "bag_1.mcap is listed in metadata.yaml" in read_recordings(bag, task).notes[0]


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_a_bag_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path, task, storage, compression):
    long = settle(task.arm, (-0.3, 0.6), step=0.001)
    file = data_file(bag_of(tmp_path / "bag", long, storage, compression))
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)])
    found = read_recordings(tmp_path / "bag", task)
    rows = len(found.motions[0].time)
    assert 1200 < rows < 3001
    assert_same(*found.motions, rows_of(long, slice(rows)), 1e-12)
    assert "cut short" in found.notes[0]


def test_a_damaged_chunk_becomes_a_gap(tmp_path, task, motion):
    path = write_mcap(tmp_path / "a.mcap", motion, compression=CompressionType.NONE)
    content = path.read_bytes()
    path.write_bytes(content.replace(struct.pack("<d", motion.position[150, 0]), bytes(8)))
    found = read_recordings(path, task)
    assert len(found.motions) == 2
    assert "damaged" in found.notes[0]


@pytest.fixture(scope="module")
def small_files(tmp_path_factory, motion):
    folder, short = tmp_path_factory.mktemp("forms"), rows_of(motion, slice(40))
    bags = [bag_of(folder / str(index), short, *form) for index, form in enumerate(FORMS)]
    return [data_file(bag).read_bytes() for bag in bags]


@pytest.mark.parametrize("form", range(len(FORMS)))
def test_any_damage_gives_motions_or_one_message(small_files, new_path, task, form):
    rng, path = np.random.default_rng(form), new_path(".bag")
    for _ in range(30):
        content = np.frombuffer(small_files[form], np.uint8).copy()
        content[rng.choice(np.flatnonzero(content), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(content[: rng.integers(0, 3 * len(content))].tobytes())
        with suppress(InputError):
            assert all(np.isfinite(found.position).all() for found in read_motions(path, task))


@given(
    names=st.lists(
        st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=9),
        min_size=1,
        max_size=5,
        unique=True,
    ),
    filled=st.tuples(st.booleans(), st.booleans()),
    form=st.sampled_from(["little", "big", "ros1"]),
)
def test_decoding_agrees_with_another_serialiser(names, filled, form):
    values = np.random.default_rng(0).normal(size=(4, 3, len(names)))
    store, ros1 = typestore(form == "ros1"), form == "ros1"
    serialised = []
    for index, (q, v, u) in enumerate(values):
        message = joint_state(
            index + 0.25, names, q, v if filled[0] else None, u if filled[1] else None, ros1
        )
        message.header.frame_id = "f" * index
        options = {} if ros1 else {"little_endian": form == "little"}
        serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
        serialised.append(bytes(serialise(message, JOINT_STATE, **options)))
    (stream,) = read_streams([(Block.of(serialised, range(4)), ros1)], JOINT_STATE, 4, (), Notes())
    assert stream.joints == tuple(names)
    assert stream.values["stamp"].tolist() == [0.25, 1.25, 2.25, 3.25]
    for index, channel in enumerate(sources.CHANNELS):
        present = (True, *filled)[index]
        assert np.array_equal(stream.values.get(channel), values[:, index] if present else None)


def test_images_are_never_decoded_or_even_unpacked(tmp_path, task, motion, monkeypatch):
    path = write_mcap(tmp_path / "a.mcap", motion, images=10)
    unpacked, parsed = [], []
    decompress, parse = mcap_file.decompress, messages._Parser.parse
    monkeypatch.setattr(mcap_file, "decompress", lambda *a: unpacked.append(a[2]) or decompress(*a))
    monkeypatch.setattr(
        messages._Parser, "parse", lambda s, d: parsed.append(s.message) or parse(s, d)
    )
    assert_same(*read_motions(path, task), motion, 1e-12)
    assert not any(b"image" in message for message in parsed)
    assert sum(unpacked) < 0.4 * 70 * 14_000


def test_loading_needs_less_than_three_times_the_arrays(tmp_path):
    task = long_bags.panda_task()
    long_bags.write_bag(tmp_path / "bag", task.arm, seconds=100)
    tracemalloc.start()
    motions = read_motions(tmp_path / "bag", task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * long_bags.array_bytes(motions)


def test_a_terminal_gets_a_progress_bar(read, motion, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    read(joint_states(motion))
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    read(joint_states(motion))
    assert re.search(r"/joint_states: +0%.*/301", capsys.readouterr().err)


def test_a_recording_over_the_limit_is_refused(read, motion, monkeypatch):
    monkeypatch.setattr(sources, "MAX_JOINT_SAMPLES", 100)
    for content in (motion, joint_states(motion)):
        with pytest.raises(InputError, match="over the limit of 100 samples times joints"):
            read(content)


def test_the_topic_is_chosen_by_its_joints_and_its_rate(read, motion):
    slow = joint_states(rows_of(motion, np.s_[::10]))
    fast = joint_states(motion, topic="/franka/joint_states")
    other = joint_states(motion, ["wheel", "caster"], "/base/joint_states")
    commands = joint_states(replace(motion, position=0 * motion.position), topic="/joint_commands")
    entries = [*slow, *fast, *other, *commands]
    (found,), notes = read(entries)
    assert_same(found, motion, 1e-12)
    assert "/franka/joint_states is used" in notes
    assert len(read(entries, topic="joint_states")[0][0].time) == 31
    with pytest.raises(InputError, match="Did you mean '/franka/joint_states'"):
        read(entries, topic="/franka/joint_state")


def test_two_robots_with_the_same_joints_need_a_choice(read, motion):
    entries = [
        *joint_states(motion, topic="/a/joint_states"),
        *joint_states(motion, topic="/b/joint_states"),
    ]
    with pytest.raises(InputError, match="choose one with --topic"):
        read(entries)


def test_what_is_no_recording_gets_one_message(tmp_path, task):
    (tmp_path / "empty").mkdir()
    (tmp_path / "zero.mcap").touch()
    (tmp_path / "picture.png").write_bytes(np.random.default_rng(0).bytes(5000))
    (tmp_path / "text.zstd").write_bytes(zstandard.compress(b"hello"))
    causes = {
        "absent": "No such file",
        "empty": "no .mcap, .db3 or .bag file",
        "zero.mcap": "holds no MCAP",
        "picture.png": "found no header",
        "text.zstd": "holds no MCAP",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_motions(tmp_path / name, task)


PUBLIC_COUNTS = {
    "abitobot_mcap": 6578,
    "reem_wave.bag": 521,
    "mcap_talker": 20,
    "sqlite3_talker": 20,
    "mcap_split": 6074,
    "sqlite3_split": 6074,
    "mcap_no_metadata": 3177,
    "sqlite3_no_metadata": 3177,
    "sqlite3_empty": 0,
    "mcap_zstd": 6,
    "sqlite3_zstd": 6,
}


@pytest.mark.parametrize("name", PUBLIC_COUNTS)
def test_public_bags_give_their_message_counts(public_data, capsys, name):
    assert main(["inspect", str(public_data / "bags" / name), "--json"]) == 0
    topics = json.loads(capsys.readouterr().out)["topics"]
    assert sum(topic["messages"] for topic in topics.values()) == PUBLIC_COUNTS[name]


@pytest.mark.parametrize("name", ["abitobot_mcap", "reem_wave.bag"])
def test_public_joint_states_agree_with_another_reader(public_data, name):
    with AnyReader([public_data / "bags" / name]) as reader:
        connections = [c for c in reader.connections if c.topic == "/joint_states"]
        theirs = [reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages(connections)]
    with open_recording(public_data / "bags" / name, Notes()) as source:
        (ours,) = source.joint_logs("/joint_states")
    assert list(ours.joints) == theirs[0].name
    for channel, values in ours.channels().items():
        np.testing.assert_array_equal(values, [getattr(message, channel) for message in theirs])


@pytest.mark.parametrize(
    "name", ["abitobot_mcap/rosbag2_2025_05_09-18_01_02_0.mcap", "reem_wave.bag"]
)
def test_half_of_a_public_bag_gives_half_of_its_messages(public_data, tmp_path, name):
    half = shutil.copyfile(public_data / "bags" / name, tmp_path / "half")
    half.write_bytes(half.read_bytes()[: half.stat().st_size // 2])
    counts = []
    for path in (half, public_data / "bags" / name):
        with open_recording(path, Notes()) as source:
            counts.append(len(source.joint_logs("/joint_states")[0]))
            assert source.topics["/joint_states"].messages == counts[-1]
    assert 0.45 < counts[0] / counts[1] < 0.55
