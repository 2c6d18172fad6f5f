"""CSV files as programs and spreadsheets save them, and as we write them."""

import csv
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_recordings import EPOCH, assert_same, csv_text, joint_states, make_sample_task, rows_of

from arm_core.errors import InputError
from arm_core.model.columns import Columns
from arm_core.model.motion import CHANNELS, Motion
from arm_core.recordings.motion_csv import write_motion
from arm_core.recordings.recording import open_recording, read_recordings
from arm_core.recordings.source import Notes
from arm_core.task_file import load_task


def header(text, change):
    first, rest = text.split("\n", 1)
    return f"{change(first)}\n{rest}"


def lines(text, change):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def quoted(line):
    return ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))


SAVED = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: lines(text, quoted),
    "decimal commas in the first column": lambda text: lines(
        text.replace(",", ";"), lambda line: line.replace(".", ",", 1)
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned with spaces": lambda text: lines(text, lambda line: "  " + line.replace(",", "   ")),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "byte order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title rows": lambda text: "sep=,\nTrial 3, time of day: noon,,\n,,\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,\n"),
    "empty and index columns": lambda text: lines(text, lambda line: f"x,{line},,"),
    "letter case": lambda text: header(text, str.title),
    "header as a comment": lambda text: "# " + text,
    "header repeated": lambda text: text + text.partition("\n")[0] + "\n",
    "a remark at the end": lambda text: text + "Exported by the lab's logger\n",
    "no line end at the end": str.rstrip,
    "units": lambda text: header(
        text,
        lambda line: (
            line.replace("time", "Time (s)")
            .replace("position", "position [rad]")
            .replace("velocity", "velocity (rad/s)")
            .replace("effort", "effort [N·m]")
        ),
    ),
    "a row of units": lambda text: header(text, lambda h: h + "\ns,rad,rad,rad/s,rad/s,Nm,Nm"),
    "underscores": lambda text: text.replace("/", "_"),
    "quantity first": lambda text: re.sub(r"(\w+)/(\w+)", r"\2.\1", text),
    "columns reversed": lambda text: lines(text, lambda line: ",".join(line.split(",")[::-1])),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_bits(read, motion, form):
    (found,), _ = read(SAVED[form](csv_text(motion)))
    assert_same(found, motion)


def test_units_in_the_header_are_converted(read, motion):
    other = Motion(1000 * motion.time, np.degrees(motion.position), motion.velocity * 30 / np.pi)
    text = csv_text(other).replace("time", "time_ms").replace("position", "position (°)")
    (found,), notes = read(text.replace("velocity", "velocity [RPM]"))
    assert_same(found, replace(motion, effort=None), 1e-12)
    assert not notes


def test_effort_in_amperes_is_not_used(read, motion):
    (found,), notes = read(csv_text(motion).replace("effort", "effort [A]"))
    assert found.effort is None
    assert "no torque" in notes


@pytest.mark.parametrize(
    "written",
    [
        lambda time: str(EPOCH * 10**9 + round(time * 1e9)),
        lambda time: (datetime(2025, 3, 1) + timedelta(seconds=time)).isoformat(
            " ", "milliseconds"
        ),
        lambda time: f"0:00:{time:05.2f}",
    ],
    ids=["nanoseconds", "date", "clock"],
)
def test_times_in_other_notations(read, motion, written):
    first, *rows = csv_text(motion).splitlines()
    rows = [
        f"{written(t)},{row.partition(',')[2]}" for t, row in zip(motion.time, rows, strict=True)
    ]
    (found,), _ = read("\n".join([first, *rows]))
    assert_same(found, motion, 1e-12)


@pytest.mark.parametrize("stamped", [False, True])
def test_a_plotjuggler_export(read, motion, stamped):
    names = [
        f"/joint_states/{joint}/{channel}"
        for channel in ("position", "velocity", "effort")
        for joint in ("shoulder", "elbow")
    ]
    text = ",".join(
        ["__time", "/imu/linear_acceleration/x", *names, "/joint_states/finger/position"]
    )
    text += ",/joint_states/header/stamp\n" if stamped else ",/joint_states/header/frame_id\n"
    delays = np.random.default_rng(0).uniform(0, 0.002, 301)
    for line, time, delay in zip(csv_text(motion).split()[1:], motion.time, delays, strict=True):
        text += (
            f"{EPOCH + time + delay:.6f},,{line.partition(',')[2]},,{time if stamped else 'base'}\n"
        )
        text += f"{EPOCH + time + 0.004:.6f},9.81,,,,,,,,\n"
        text += f"{EPOCH + time + 0.006:.6f},,,,,,,,0.02,{time + 0.005 if stamped else 'base'}\n"
    (found,), _ = read(text)
    assert_same(found, motion, 1e-9)


def saved_by(tool, motion):
    """The text and the encoding with which another program would save the motion."""
    first, *rows = csv_text(motion).splitlines()
    values = [row.partition(",")[2] for row in rows]
    stamps = [EPOCH * 10**9 + round(time * 1e9) for time in motion.time]

    def table(header, start):
        return "\n".join(
            [
                header,
                *(
                    f"{start(t, ns)},{row}"
                    for t, ns, row in zip(motion.time, stamps, values, strict=True)
                ),
                "",
            ]
        )

    def date(pattern, time):
        return (datetime(2026, 3, 4, 23, 59, 58) + timedelta(seconds=time)).strftime(pattern)

    fields = [f"field.{name}{k}" for name in ("name", *CHANNELS) for k in (0, 1)]
    rostopic = ",".join(
        ["%time,field.header.seq,field.header.stamp,field.header.frame_id", *fields]
    )
    rtde = [f"{name}_{k}" for name in ("actual_q", "actual_qd", "target_moment") for k in (0, 1)]
    return {
        "Excel": (csv_text(motion).replace("effort", "effort (N·m)"), "cp1252"),
        "Excel, Unicode": (csv_text(motion).replace(",", "\t"), "utf-16"),
        "MATLAB": (table(first, lambda t, _: f"{t:g} sec"), "ascii"),
        "MATLAB, dates": (table(first, lambda t, _: date("%d-%b-%Y %H:%M:%S.%f", t)), "ascii"),
        "pandas": (table(first, lambda t, _: f"0 days 00:00:{t:09.6f}"), "ascii"),
        "pandas, index": (table(first[4:], lambda t, _: date("%F %T.%f+01:00", t)), "ascii"),
        "two clocks": (
            table(f"timestamp,{first}", lambda t, _: f"{date('%F %T', t)},{t}"),
            "ascii",
        ),
        "ros2 topic echo": (
            table("", lambda _, ns: f"{ns // 10**9},{ns % 10**9},,shoulder,elbow"),
            "ascii",
        ),
        "rostopic echo": (
            table(rostopic, lambda _, ns: f"{ns + 300},0,{ns},,shoulder,elbow"),
            "ascii",
        ),
        "RTDE": (table(",".join(["timestamp", *rtde]), lambda t, _: t).replace(",", " "), "ascii"),
    }[tool]


@pytest.mark.parametrize(
    "tool",
    [
        "Excel",
        "Excel, Unicode",
        "MATLAB",
        "MATLAB, dates",
        "pandas",
        "pandas, index",
        "two clocks",
        "ros2 topic echo",
        "rostopic echo",
        "RTDE",
    ],
)
def test_files_of_other_tools_give_the_clean_motion(tmp_path, task, motion, tool):
    text, encoding = saved_by(tool, motion)
    (tmp_path / "a.csv").write_text(text, encoding=encoding)
    assert_same(*read_recordings(tmp_path / "a.csv", task).motions, motion, 1e-12)


@pytest.mark.parametrize(
    "tool", ["MATLAB, dates", "two clocks", "ros2 topic echo", "rostopic echo", "RTDE"]
)
def test_any_damage_to_a_text_gives_motions_or_one_message(read, motion, tool):
    text, rng = saved_by(tool, rows_of(motion, slice(12)))[0], np.random.default_rng(0)
    scraps = [*',;\n\n :."#-e9\0²', "nan", "1e999", "9" * 400, ""]
    for _ in range(40):
        damaged = text
        for place in (len(text) * rng.random(3) ** 2).astype(int):
            damaged = (
                damaged[:place]
                + scraps[rng.integers(len(scraps))]
                + damaged[place + rng.integers(9) :]
            )
        with suppress(InputError):
            assert all(np.isfinite(found.position).all() for found in read(damaged)[0])


def test_an_echo_may_have_other_publishers_other_orders_and_empty_arrays(read, motion):
    text = ""
    for k, (q, u) in enumerate(zip(motion.position.tolist(), motion.effort.tolist(), strict=True)):
        order = slice(None, None, 1 if k % 3 else -1)
        cells = [*["shoulder", "elbow"][order], *q[order], "", *u[order]]
        stamp = f"{k // 100},{k % 100 * 10**7},base"
        text += f"{stamp},{','.join(map(str, cells))}\n{stamp},finger,0.01,,\n"
    (found,), notes = read(text)
    assert_same(found, replace(motion, velocity=None), 1e-12)
    assert not notes


def test_one_unknown_unit_is_refused_and_does_not_void_the_row(read, motion):
    text = csv_text(Motion(1000 * motion.time, np.degrees(motion.position)))
    (found,), _ = read(header(text, lambda first: first + "\nmsec,deg,deg"))
    assert_same(found, Motion(motion.time, motion.position), 1e-12)
    for units, unknown in (("0.1 ms,deg,deg", "0.1 ms"), ("ms,Grad,Grad", "Grad")):
        with pytest.raises(InputError, match=f"unknown unit '{unknown}'"):
            read(header(text, lambda first, units=units: f"{first}\n{units}"))
    with pytest.raises(InputError, match="advances by 10 a row"):
        read(text)


BY_NUMBER = {"position": [2, 3], "velocity": [4, 5], "effort": [6, 7]}
MAPPED = {
    "no header": (lambda text: text.partition("\n")[2], {"time": 1, **BY_NUMBER}),
    "no header, decimal commas": (
        lambda text: text.partition("\n")[2].replace(",", ";").replace(".", ","),
        {"time": 1, **BY_NUMBER},
    ),
    "no time": (lambda text: lines(text, lambda line: line.partition(",")[2]), {"rate": 100}),
    "a prefix": (
        lambda text: re.sub("(shoulder|elbow)", r"left_\1", text),
        {"joints": "left_{joint}"},
    ),
    "other joints": (
        lambda text: text.replace("elbow/", "- arm_2_joint_"),
        {"joints": {"elbow": "arm_2_joint"}},
    ),
    "other titles": (
        lambda text: header(text, lambda _: "Zeit (s),a1,a2,w shoulder,w elbow,M1,M2"),
        {"time": "zeit", "position": ["a1", "a2"], "velocity": "w {joint}", "effort": [6, "M2"]},
    ),
}


@pytest.mark.parametrize("form", MAPPED)
def test_the_task_s_columns_read_any_table(read, motion, form):
    change, columns = MAPPED[form]
    (found,), notes = read(change(csv_text(motion)), make_sample_task(columns=columns))
    assert_same(found, motion, 1e-12)
    assert not notes
    with pytest.raises(InputError, match="`columns: "):
        read(change(csv_text(motion)))


def test_the_task_s_columns_name_a_bag_s_joints_too(read, motion):
    columns = {"joints": ["b", "a"], "units": {"position": "mrad"}, "velocity": "none"}
    states = joint_states(replace(motion, position=1000 * motion.position), ["b", "a"])
    (found,), _ = read(states, make_sample_task(columns=columns))
    assert_same(found, replace(motion, velocity=None), 1e-12)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"position": [1]}, "position: expected a list with an entry for each"),
        ({"position": [0, 1]}, "counted from 1"),
        ({"time": 1, "position": [1, 2]}, "column 1 is given twice"),
        ({"time": 1, "rate": 10}, "not both"),
        ({"joints": {"elbw": "a"}}, "Did you mean 'elbow'"),
        ({"units": {"time": "deg"}}, "unknown unit 'deg' of time"),
        ({"position": ["shoulder/position", "q2"]}, "line 1 has no column 'q2'"),
        ({"time": 1, "position": [2, 30]}, "no line has numbers in 30 columns"),
    ],
)
def test_a_bad_mapping_is_refused(read, motion, columns, message):
    with pytest.raises(InputError, match=message):
        read(motion, make_sample_task(columns=columns))


def test_a_last_line_that_is_cut_short_is_left_out(read, motion):
    (found,), notes = read(csv_text(motion)[:-60])
    assert_same(found, rows_of(motion, slice(-1)))
    assert "line 302, the last, is cut short" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "time,shoulder/position,elbow/position\n0,1,2\n1,x,2\n",
            "line 3, column 'shoulder/position': 'x'",
        ),
        ("time,shoulder/position,elbow/position\n0,0,1,5,2,5\n", "line 2: 6 cells .* semicolons"),
        ("time;shoulder/position;elbow/position\n0.1;1,234;2\n", "line 2, .* may be in thousands"),
        ("time,shoulder/position,elbow/position,Elbow/Position\n", "columns 3 and 4 both hold"),
        ("time,shoulder/position [furlong],elbow/position\n0,1,2\n", "unknown unit 'furlong'"),
        ("step,shoulder/position,elbow/position\n0,1,2\n", "line 1 has no time column"),
        ("0,1,2\n1,1,2\n", "found no header"),
        ("", "found no header"),
        ("time,shoulder/position,elbow/position\n", "no joint states"),
        ("time,shoulder/position,elbow/position\n0,1,2\n", "no two samples"),
        ("time,shoulder/position,elbow/position\n0,1,\n1,1,\n", "joint 'elbow' is empty"),
        ("x" * 2**20, "over the limit of 1 MiB"),
    ],
    ids=range(12),
)
def test_bad_files_get_a_message_with_file_and_place(read, text, message):
    with pytest.raises(InputError, match=rf"sample\d+\.csv: .*{message}"):
        read(text)


@given(
    joints=st.lists(
        st.from_regex(r"[=+@'-]?[a-z][a-z0-9_,;\"/]{0,6}[a-z]", fullmatch=True),
        min_size=1,
        max_size=3,
        unique=True,
    ),
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=27, max_size=27),
)
def test_what_is_written_reads_back_and_stays_text_in_a_spreadsheet(new_path, joints, values):
    q, v, u = np.reshape(values, (3, 3, 3))[..., : len(joints)]
    write_motion(path := new_path(".csv"), Motion(0.1 * np.arange(3), q, v, u), joints)
    titles = next(csv.reader(path.read_text().splitlines()))
    assert not any(title.startswith(tuple("=+-@")) for title in titles)
    with open_recording(path, Notes(), Columns(tuple(joints))) as source:
        (log,) = source.joint_logs("csv")
    assert log.joints == tuple(joints)
    np.testing.assert_array_equal([log.position, log.velocity, log.effort], [q, v, u])


def test_no_recording_is_overwritten(tmp_path, motion):
    write_motion(tmp_path / "run.csv", motion, ["a", "b"])
    before = (tmp_path / "run.csv").read_bytes()
    with pytest.raises(InputError, match=r"run.csv: it exists, .* choose another name"):
        write_motion(tmp_path / "run.csv", rows_of(motion, slice(5)), ["a", "b"])
    assert (tmp_path / "run.csv").read_bytes() == before


def test_published_demonstrations_pass_bit_for_bit(public_data):
    files = sorted((public_data / "pdp_arm").glob("demo*.csv"))
    found = read_recordings(files, load_task(public_data / "pdp_arm" / "task.yaml"))
    assert not found.notes
    for motion, file in zip(found.motions, files, strict=True):
        table = np.loadtxt(file, delimiter=",", skiprows=1)
        assert_same(motion, Motion(table[:, 0], table[:, 1:3], table[:, 3:5], table[:, 5:]))
