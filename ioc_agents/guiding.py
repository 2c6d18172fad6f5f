"""Demonstrations from the live joint states of an arm that a person guides.

The states so far go through the cleaning and the cutting that a bag would, again and again as they
grow. A pause may only show as one later, so a demonstration that was handed out can be taken back.
"""

import re
import time
import zlib
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.columns import parse_columns
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.recording import clean_rows
from ioc_agents.agent import Agent
from ioc_agents.intake import data_key
from ioc_agents.people import find_demonstrations, prepare

SHORTEST_STEP = 0.0065  # seconds between the rows that are kept; between the usual drivers' periods
LONGEST_LOG = 400_000  # rows, about an hour, after which what was cut from them is final
CUT_PERIOD = 0.5
CUT_SHARE = 0.1  # of the time, at most, goes into cutting
SILENCE = 1.5  # seconds without a state after which a move counts as over
CLOCK_RESET = 1.0  # seconds by which stamps must fall to begin a new log
SAME_ENDS = 0.2  # seconds within which two cuts are one demonstration
OWNER_CELL = 1.618  # seconds; no round number, at which made-up demonstrations would lie
TWITCH = 0.03  # rad, or a tenth of it in m: less is a hand taking hold, or the arm being weighed


@dataclass(eq=False)
class Move:
    """One cut: a demonstration, or the way back to its start.

    Attributes:
        order: Seconds that place it among all moves, even if the arm's clock began again.
        holder: The agent that has it, if that is in this process.
        alike: Whether the last fit that had both put it in one group with the move before.
    """

    motion: Motion
    order: float
    dropped: bool = False
    holder: Agent | None = None
    alike: bool = False

    @property
    def key(self) -> int:
        return data_key([self.motion.time[:1], self.motion.position])

    def leads_back(self, before: "Move") -> bool:
        """Whether it undoes most of the move `before`, and is not just one more of its kind."""
        begun, ended = np.linalg.norm(
            self.motion.position[[0, -1]] - before.motion.position[0], axis=1
        )
        went = begun > np.ptp(before.motion.position, axis=0).max() / 4
        return bool(went and ended < begun / 2 and not self.alike)


class StateIntake:
    """Cuts the states of one topic, and shares the moves out among `agents`, of `count` in all.

    Args:
        deserialise: Turns bytes into a `JointState` message.

    Attributes:
        moves: In the order shown.
        notes: What was repaired in the states, or is wrong with them.
    """

    missed_ticks = 0

    def __init__(
        self,
        task: Task,
        agents: Mapping[int, Agent],
        count: int,
        deserialise: Callable[[bytes], Any],
    ) -> None:
        self._arm, self._agents, self._count = task.arm, agents, count
        self._deserialise = deserialise
        columns = parse_columns(task.entries.get("columns"), task.arm)
        self._names, self._scale = columns.names, columns.scale("position")
        self._pose: dict[str, float] = {}
        self._rows = array("d")  # of stamp, arrival and positions
        self._last_row = (np.nan, np.nan)
        self._final = 0  # how many of the moves are from logs that have been closed
        self._offset = 0.0
        self._dropped: list[Array] = []  # the first and last second of each
        self._heard = self._next_cut = 0.0
        self._cut_from: tuple[int, bool] = (0, True)
        self._repairs: dict[str, str] = {}
        self._reported: set[str] = set()
        self.moves: list[Move] = []

    @property
    def complaint(self) -> str:
        """Why the messages so far were of no use; "" if they were, or if none came."""
        absent = [name for name in self._names if name not in self._pose]
        if not (absent and self._heard):
            return ""
        return (
            f"its states give no position for {', '.join(absent)}; "
            "name the arm's joints under `joints` or `columns` in the task"
        )

    @property
    def position(self) -> Array:
        """(n,) where the arm was last."""
        return np.asarray([self._pose[name] for name in self._names] * self._scale)

    @property
    def ended(self) -> bool:
        """Whether states have come and have stopped, as at the end of a bag, and all are cut."""
        return self._cut_from == (len(self._rows), False) and bool(self._rows)

    @property
    def notes(self) -> list[str]:
        return list(self._repairs.values())

    def take_notes(self) -> list[str]:
        """The kinds of repair that are new since the last call."""
        new = [note for kind, note in self._repairs.items() if kind not in self._reported]
        self._reported.update(self._repairs)
        return new

    def take(self, state: bytes, arrival: float) -> None:
        """Take one serialised state. Several publishers may each give some of the joints."""
        message, self._heard = self._deserialise(state), time.monotonic()
        given = dict(zip(message.name, message.position, strict=False))
        ours = {name: given[name] for name in self._names if name in given}
        self._pose.update(ours)
        if self._names[0] not in ours or len(self._pose) < len(self._names):
            return
        stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        if not stamp:
            stamp, self._repairs["stamps"] = (
                arrival,
                "the states have no stamps, so their arrival times them",
            )
        last_stamp, last_arrival = self._last_row
        if stamp < last_stamp - CLOCK_RESET:
            self._close_log(growing=False)
            self._offset += last_stamp - stamp
            self._dropped.clear()
        if abs(stamp - last_stamp or arrival - last_arrival) < SHORTEST_STEP:
            return
        self._last_row = stamp, arrival
        self._rows.extend([stamp, arrival, *(self._pose[name] for name in self._names)])

    def poll(self, at_once: bool = False) -> None:
        """Cut again, if that is due."""
        began = time.monotonic()
        state = len(self._rows), began < self._heard + SILENCE
        if state == self._cut_from or (began < self._next_cut and not at_once):
            return
        if len(self._rows) > LONGEST_LOG * (2 + self._arm.dof):
            self._close_log(growing=True)
        self._cut(growing=state[1])
        self._cut_from = state
        self._next_cut = began + max(CUT_PERIOD, (time.monotonic() - began) / CUT_SHARE)

    def shown(self) -> list[list[Move]]:
        """Each demonstration, with the way back that follows it if there is one."""
        if fit := next(iter(self._agents.values())).protocol.estimate():
            group = {fit.orders[i]: n for n, members in enumerate(fit.groups) for i in members}
            for before, move in pairwise(self.moves):
                if before.order in group and move.order in group:
                    move.alike = group[before.order] == group[move.order]
        pairs: list[list[Move]] = []
        for move in self.moves:
            if pairs and len(pairs[-1]) == 1 and move.leads_back(pairs[-1][0]):
                pairs[-1].append(move)
            else:
                pairs.append([move])
        return pairs

    def drop_last(self) -> Move | None:
        """Take back the last demonstration that still counts, and its way back."""
        self.poll(at_once=True)
        last = next((move for move, *_ in reversed(self.shown()) if not move.dropped), None)
        if last:
            last.dropped = True
            self._dropped.append(last.motion.time[[0, -1]])
            self._share_out()
        return last

    def _log(self) -> Array:
        return np.array(self._rows).reshape(-1, 2 + self._arm.dof)

    def _close_log(self, growing: bool) -> None:
        self._cut(growing)
        rest = self._log()[-LONGEST_LOG // 4 :]
        ends = [move.motion.time[-1] for move in self.moves[self._final :]]
        self._rows = array("d", rest[rest[:, 0] > max(ends, default=0)].tobytes() * growing)
        self._final = len(self.moves)

    def _cut(self, growing: bool) -> None:
        log = self._log()
        try:
            position = log[:, 2:] * self._scale
            cleaned = clean_rows(self._arm, log[:, 0], position, received=log[:, 1])
            notes = cleaned.notes
            motions = find_demonstrations(cleaned.motions, growing=growing)
        except InputError as error:
            notes, motions = [str(error)], []
        least = np.where(self._arm.prismatic, TWITCH / 10, TWITCH)
        motions = [motion for motion in motions if (np.ptp(motion.position, axis=0) > least).any()]
        self._repairs.update({re.sub(r"[\d.,]+", "", note): note for note in notes})
        before = self.moves[self._final :]
        # Half a move can confuse the whole cut, so it is revised only when another has ended.
        known = before[-1].motion.time[-1] if before else -np.inf
        if not motions or (growing and motions[-1].time[-1] < known + SAME_ENDS):
            return
        self.moves[self._final :] = [self._recognise(motion, before) for motion in motions]
        for move in set(before).difference(self.moves):
            self._take_back(move)
        self._share_out()

    def _recognise(self, motion: Motion, known: list[Move]) -> Move:
        """The known move with the same ends, or a new one. What was dropped stays so."""
        start, end = ends = motion.time[[0, -1]]
        for move in known:
            if np.abs(move.motion.time[[0, -1]] - ends).max() < SAME_ENDS:
                return move
        dropped = any(
            first < ends.mean() < last or abs(start - first) < SAME_ENDS
            for first, last in self._dropped
        )
        since = np.array([start, end]) - self._rows[0] * (start >= self._rows[0])
        label = "{:.2f} to {:.2f} s".format(*since)
        return Move(replace(motion, label=label), start + self._offset, dropped)

    def _share_out(self) -> None:
        for pair in self.shown():
            for move in pair:
                if pair[0].dropped:
                    self._take_back(move)
                elif not move.holder and (holder := self._owner(move)):
                    move.holder = holder
                    demonstration = prepare(move.motion, move.order)
                    holder.protocol.add(move.key, demonstration, live=True)

    def _owner(self, move: Move) -> Agent | None:
        """Several processes go by the move's time, on which they agree whenever they started."""
        if len(self._agents) == self._count:
            return min(self._agents.values(), key=lambda agent: len(agent.protocol.own))
        cell = int(move.motion.time.mean() // OWNER_CELL)
        return self._agents.get(zlib.crc32(str(cell).encode()) % self._count)

    def _take_back(self, move: Move) -> None:
        if move.holder:
            move.holder.protocol.remove(move.key)
            move.holder = None
