"""The node of `teach`: it hosts the agents, shows what they learn, and writes the result."""

import math
import os
import secrets
import select
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from arm_core.errors import ArmLearningError
from arm_core.model.cost import Cost
from arm_core.model.task import Task
from arm_core.ros.node import Stoppable, declare, node_task, run
from arm_learning.people import Learned
from arm_learning.results.result import NotIdentifiedError
from arm_learning.saving import save
from arm_learning.system.parameters import TEACHER_PARAMETERS
from ioc_agents import people
from ioc_agents.feed import Feed
from ioc_agents.node import host_agents, progress_text
from ioc_agents.parameters import MOST_MEMORY, PARAMETERS
from ioc_agents.people import Fit

PERIOD = 0.1
LAST_WAIT = 5.0  # seconds for the agents to agree at the end; a node that exits late is killed


def say(text: str) -> None:
    """Print a line at once, also into a pipe."""
    print(text, flush=True)


class Teacher(Node, Stoppable):
    """Ends on a signal or on `q`, once the agents have taken in all that was shown.

    Attributes:
        agents: Their nodes, which must be spun with this one.
    """

    def __init__(self) -> None:
        super().__init__("teacher")
        self.settings = settings = declare(self, TEACHER_PARAMETERS)
        self.task = _robot_only(node_task(self, settings.task))
        hosting = {parameter.name: parameter.default for parameter in PARAMETERS}
        hosting |= vars(settings) | {"hosted": settings.agents, "memory": MOST_MEMORY}
        self.agents = host_agents(self.task, SimpleNamespace(**hosting))
        private = secrets.token_hex(8)  # other agents, live or from a bag, have no say here
        for node in self.agents:
            node.agent.fingerprint = private
        self.feed = Feed(self.agents, SimpleNamespace(**hosting), say)
        self._shown: object = (0, 0, 0)
        self._asked_to_end = math.inf
        self._typed = b""
        self._keyboard = settings.keyboard
        self.create_timer(PERIOD, self._on_timer, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.greet()

    def greet(self) -> None:
        """Say what to do."""
        say(
            f"Listening on {self.feed.queue.topic}. Guide the arm through the task, let it rest "
            "for a second, bring it back, and again.\n"
            "`d` and Enter drops the last demonstration. Ctrl-C ends and saves."
        )

    def on_stop_request(self) -> None:
        self._asked_to_end = min(self._asked_to_end, time.monotonic())

    def update(self, fit: Fit | None) -> None:
        """Called again and again while the agents agree on `fit`."""
        if self._asked_to_end < math.inf:
            self.exit_status = self.write(fit).exit_status

    def write(self, fit: Fit | None) -> Learned:
        """Save and print the result. Without the agents' `fit`, it is the central estimator's."""
        intake, agents = self.feed.intake, [node.agent for node in self.agents]
        held = {move.order: move for move in intake.moves if move.holder}
        if not held:
            cause = self.feed.silence or "A demonstration is a move from one rest to the next."
            raise NotIdentifiedError(f"No demonstration was shown, so nothing was learned. {cause}")
        everything = [shown for agent in agents for shown in agent.protocol.own.values()]
        found = fit or people.fit(self.task.arm, everything, self.settings.group or None)
        dropped = [
            f"the demonstration of {move.motion.label} was dropped; the bag still holds it"
            for move in intake.moves
            if move.dropped
        ]
        shown = [held[order].motion for order in found.orders]
        notes, sources = [*intake.notes, *dropped], [Path(self.settings.task)]
        learned = Learned(self.task, found, shown, notes, sources)
        if fit:
            network = {
                "protocol": "gossip",
                "edges": agents[0].protocol.graph.edges,
                "owners": [held[order].holder.number for order in fit.orders],
                "rounds": agents[0].round,
                "bytes": sum(agent.bytes_sent for agent in agents),
            }
            fits = [agent.protocol.estimate() for agent in agents]
            learned = replace(learned, agents=fits, network=network)
        out = save(learned, self.settings.out) or Path(self.settings.out)
        say(f"\n{learned.text(out)}")
        return learned

    def _on_timer(self) -> None:
        if self._keyboard:
            self._read_keys()
        if self._asked_to_end < math.inf:
            self.feed.finish()
        protocols = [node.agent.protocol for node in self.agents]
        agreed = len({p.digest for p in protocols}) == 1 and all(p.settled for p in protocols)
        if self.exit_status is None and (
            agreed or time.monotonic() > self._asked_to_end + LAST_WAIT
        ):
            fit = protocols[0].estimate() if agreed else None
            if agreed:
                self._show(fit, getattr(protocols[0], "problem", ""))
            try:
                self.update(fit)
            except ArmLearningError as error:
                self.fail(error)

    def _show(self, fit: Fit | None, problem: str) -> None:
        """A line for each demonstration, but none for the way back."""
        shown = [pair for pair in self.feed.intake.shown() if not pair[0].dropped]
        count, backs = len(shown), [move.order for pair in shown for move in pair[1:]]
        state = (count, len(fit.used), len(fit.fumbled)) if fit else (count, 0, 0)
        if state != self._shown:
            self._shown = state
            if fit:
                aside = np.delete(fit.orders, fit.groups[fit.group - 1])
                say(progress_text(fit, int(np.isin(aside, backs).sum())))
            else:
                say(problem if count else "0 demonstrations.")

    def _read_keys(self) -> None:
        if not select.select([sys.stdin], [], [], 0)[0]:
            return
        typed = os.read(sys.stdin.fileno(), 1024)
        self._keyboard = bool(typed)
        *lines, self._typed = (self._typed + typed).split(b"\n")
        for word in (line.strip().lower() for line in lines):
            if word == b"d":
                self.feed.drop_last()
            elif word == b"q":
                self.on_stop_request()
            elif word:
                say("Type `d` to drop the last demonstration, or `q` to end and save.")


def _robot_only(task: Task) -> Task:
    """Cost and reference are what is taught, so any that the task has play no part."""
    bare = replace(task, references=(), goal_per_motion=False, cost=Cost(()))
    return bare.with_entries(reference=None, primitive=None)


def main() -> int:
    """Run the teacher and its agents."""
    return run(lambda: [teacher := Teacher(), *teacher.agents])
