"""No repair leaves a log further from the truth than it came."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_recordings import assert_same, csv_text, make_sample_task

from arm_core.model.motion import Motion
from arm_core.recordings.recording import clean_rows, read_stretches
from arm_core.task_file import make_task

COUNT = 2 * np.pi / 4096


def path(time):
    return np.column_stack([np.sin(2 * time), np.cos(1.5 * time)])


def polled(rng, ticks, faster=1.0):
    stamps = np.cumsum(rng.normal(1, 0.1, len(ticks)) + (rng.random(len(ticks)) < 0.02)) / faster
    return stamps, np.floor(stamps)


def lossy(rng, ticks):
    ticks = ticks[rng.random(len(ticks)) > 0.1]
    return ticks + rng.uniform(-0.3, 0.3, len(ticks)), ticks


def drifting(rng, ticks):
    true = ticks + 3 * np.sin(5 * ticks / ticks[-1])
    return true + rng.normal(0, 0.02, len(ticks)), true


def stalling(rng, ticks):
    stalls = (rng.random(len(ticks)) < 0.003) * rng.uniform(5, 60, len(ticks))
    return np.maximum.accumulate(ticks + rng.exponential(0.3, len(ticks)) + stalls), ticks


# Each gives the stamps, and when the rows were really measured, in steps.
LOGGERS = {
    "exact": lambda rng, ticks: (ticks, ticks),
    "jitter": lambda rng, ticks: (ticks + rng.uniform(-0.3, 0.3, len(ticks)), ticks),
    "uneven": lambda rng, ticks: (np.cumsum(rng.choice([1, 1.2], len(ticks))),) * 2,
    "two rates": lambda rng, ticks: (np.minimum(ticks, (ticks + ticks.mean()) / 2),) * 2,
    "lossy": lossy,
    "drifting": drifting,
    "stalling": stalling,
    "polled": polled,
    "polled slower": lambda rng, ticks: polled(rng, ticks, 0.8),
    "polled faster": lambda rng, ticks: polled(rng, ticks, 1.05),
    "polled much faster": lambda rng, ticks: polled(rng, ticks, 4),
}


def error(time, position, truth=path):
    return np.sqrt(np.mean((position - truth(time)) ** 2))


@settings(max_examples=200)
@given(
    logger=st.sampled_from(sorted(LOGGERS)),
    step=st.sampled_from([0.001, 0.002, 0.008]),
    noise=st.sampled_from([0, 1e-5, 1e-3]),
    encoder=st.booleans(),
    pauses=st.booleans(),
    corrupt=st.sampled_from([0, 7]),
    seed=st.integers(0, 10**6),
)
def test_no_repair_moves_data_away_from_the_truth(
    task, logger, step, noise, encoder, pauses, corrupt, seed
):
    def truth(time):
        return path(time - pauses * np.sin(2 * time) / 2)

    rng = np.random.default_rng(seed)
    stamps, true = (step * x for x in LOGGERS[logger](rng, np.arange(1500.0)))
    measured, rows = np.unique(true, return_inverse=True)
    position = (truth(measured) + rng.normal(0, noise, (len(measured), 2)))[rows]
    position = COUNT * np.round(position / COUNT) if encoder else position
    before = error(stamps, position, truth)
    position[rng.choice(len(position), corrupt)] += rng.uniform(20, 500, (corrupt, 2))
    motions = clean_rows(task.arm, stamps, position).motions
    after = error(
        np.concatenate([m.time for m in motions]), np.vstack([m.position for m in motions]), truth
    )
    # The rows are others than before, so their noise differs by chance; 1e-6 is interpolation's.
    assert after <= 1.05 * before + 1e-6
    assert sum(np.ptp(m.time) for m in motions) > 0.9 * np.ptp(true)


def test_a_polled_log_keeps_its_sensor_s_rate(task):
    stamps, true = (0.001 * x for x in polled(np.random.default_rng(0), np.arange(8000)))
    found = clean_rows(task.arm, stamps, path(true))
    (motion,) = found.motions
    assert motion.step == pytest.approx(0.001, rel=1e-3)
    assert (
        np.abs(motion.position - path(motion.time)).max() <= np.abs(path(true) - path(stamps)).max()
    )
    assert any("repeated" in note for note in found.notes)


@pytest.mark.parametrize("speed", [0.1, 0.5, 1, 3])
def test_coarse_encoders_lose_no_row(read, speed):
    time = 0.001 * np.arange(1001)
    position = COUNT * np.round(path(speed * time) / COUNT)
    velocity = speed * np.column_stack(
        [2 * np.cos(2 * speed * time), -1.5 * np.sin(1.5 * speed * time)]
    )
    logged = Motion(time, position, np.round(velocity, 2))
    (found,), notes = read(logged, make_sample_task(reference={"goal": "unknown"}))
    assert_same(found, logged)
    assert not notes


def test_a_person_s_demonstration_survives_dropouts_hiccups_and_silent_rests(tmp_path):
    time = 0.1 * np.arange(120)
    position = path(np.minimum(time, np.pi) + np.maximum(time - 7, 0))
    position[90:] += 0.1
    kept = np.r_[:12, 15:35, 69:120]
    (tmp_path / "a.csv").write_text(csv_text(Motion(time[kept], position[kept])))
    task = make_task({"robot": "two_link"})
    (found,) = read_stretches(tmp_path / "a.csv", task, use_effort=False).motions
    assert_same(found, Motion(time, position), 0.02)
