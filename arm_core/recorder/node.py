"""The recorder node."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from arm_core import topics
from arm_core.errors import ArmLearningError, InputError
from arm_core.recorder.account import Recorder
from arm_core.recorder.definitions import describe
from arm_core.recorder.parameters import PARAMETERS
from arm_core.recorder.taps import Tap
from arm_core.recordings.source import JOINT_STATE, TRACKING
from arm_core.ros.node import Stoppable, declare, run

POLL_INTERVAL = 0.05
DISCOVERY_INTERVAL = 0.25
# A duration counts from the first message, for which it waits this long.
DISCOVERY_TIME = 5.0
# After a signal, messages that are under way get this long to arrive.
DRAIN_TIME = 0.25
KNOWN_TYPES = {
    topics.JOINT_STATES: JOINT_STATE,
    topics.COMMANDS: "std_msgs/msg/Float64MultiArray",
    topics.JOINT_TRAJECTORY: "trajectory_msgs/msg/JointTrajectory",
    topics.ROBOT_DESCRIPTION: "std_msgs/msg/String",
    topics.DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
    topics.TRACKING: TRACKING,
    topics.CRITIC: "arm_learning/msg/CriticState",
}
AGENT_TYPES = {
    topics.consensus: "arm_learning/msg/Consensus",
    topics.estimate: "arm_learning/msg/Estimate",
}


class RecorderNode(Node, Stoppable):
    """Subscribes to the topics that it knows at once, and to others when they appear."""

    def __init__(self) -> None:
        super().__init__("recorder")
        settings = declare(self, PARAMETERS)
        if not settings.out:
            raise InputError("parameter 'out' is empty; name a new folder for the bag")
        known = KNOWN_TYPES | {
            name(agent): kind
            for agent in range(settings.agents)
            for name, kind in AGENT_TYPES.items()
        }
        self._asked = [*self._resolved(settings.topics), *self._resolved(settings.extra_topics)]
        self._ours = not settings.topics
        self._list_topics = settings.list_topics
        self._listener = Node(
            f"{self.get_name()}_topics",
            namespace=self.get_namespace(),
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._recorder = Recorder(Path(settings.out).expanduser())
        self._taps: dict[str, Tap] = {}
        self._met: dict[str, set[bytes]] = {}
        for name, kind in known.items():
            topic = self.resolve_topic_name(name)
            wanted = self._ours or topic in self._asked
            # A driver's states may be best effort, and it would warn of a reliable subscriber.
            if wanted and (tap := self._tap(topic, kind)) and name != topics.JOINT_STATES:
                tap.subscribe(reliable=True, latched=name == topics.ROBOT_DESCRIPTION)
        self._duration = settings.duration or float("inf")
        self._end = time.monotonic() + DISCOVERY_TIME + self._duration
        self._discovered = 0.0
        if settings.list_topics:
            print(f"Recording to {settings.out}; Ctrl-C stops it.", file=sys.stderr)
        self.create_timer(POLL_INTERVAL, self._poll, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_stop_request(self) -> None:
        self._end = min(self._end, time.monotonic() + DRAIN_TIME)

    def destroy_node(self) -> None:
        self._listener.destroy_node()
        super().destroy_node()

    def _poll(self) -> None:
        if self.exit_status is not None:
            return
        now = time.monotonic()
        try:
            arrivals = [arrival for tap in self._taps.values() for arrival in tap.take()]
            heard = {arrival.topic for arrival in arrivals}
            if now - self._discovered >= DISCOVERY_INTERVAL or heard - set(self._met):
                self._discovered = now
                self._discover(heard)
            self._recorder.write(arrivals)
            if arrivals:
                self._end = min(self._end, now + self._duration)
            if now >= self._end:
                self._finish()
        except (OSError, InputError) as error:
            folder, cause = self._recorder.bag.folder, error.__cause__ or error
            self.fail(
                ArmLearningError(f"{folder}: writing failed ({cause}); it holds what came before")
            )

    def _discover(self, heard: set[str]) -> None:
        for topic, kinds in self.get_topic_names_and_types():
            if topic not in self._taps and self._is_wanted(topic, kinds[0]):
                self._tap(topic, kinds[0])
        for topic, tap in self._taps.items():
            everyone = self.get_publishers_info_by_topic(topic)
            publishers = [info for info in everyone if info.topic_type == tap.kind]
            for other in {info.topic_type for info in everyone} - {tap.kind}:
                self._recorder.cannot_record(f"{topic} ({other})", f"{tap.kind} is expected there")
            for info in publishers:
                tap.match(info.qos_profile)
            known = self._met.get(topic, set())
            met = known | {bytes(info.endpoint_gid) for info in publishers}
            if met != known or (topic in heard and topic not in self._met):
                self._met[topic] = met
                self._recorder.found(describe(topic, tap.kind, publishers), max(len(met), 1))

    def _is_wanted(self, topic: str, kind: str) -> bool:
        inside = topic.startswith(self.get_namespace().rstrip("/") + "/")
        ours = kind in (JOINT_STATE, *AGENT_TYPES.values()) or any(
            topic.endswith(f"/{name}") and kind == known for name, known in KNOWN_TYPES.items()
        )
        return topic in self._asked or (self._ours and inside and ours)

    def _tap(self, topic: str, kind: str) -> Tap | None:
        try:
            self._taps[topic] = Tap(self._listener, topic, kind)
        except ImportError:
            self._recorder.cannot_record(topic, f"its type {kind} is not installed")
        return self._taps.get(topic)

    def _finish(self) -> None:
        expected = self._asked if self._asked or self._met else self._resolved(topics.JOINT_STATES)
        for topic in expected:
            if topic not in self._met:
                self._recorder.cannot_record(topic, "nothing published it")
        self._recorder.close()
        print(self._recorder.account(self._list_topics), flush=True)
        self.exit_status = 0

    def _resolved(self, names: str) -> list[str]:
        resolved = []
        for name in filter(None, map(str.strip, names.split(","))):
            try:
                resolved.append(self.resolve_topic_name(name))
            except RuntimeError as error:
                raise InputError(
                    f"'{name}' is no valid topic name; use letters, digits, _ and /"
                ) from error
        return resolved


def main(argv: Sequence[str] | None = None) -> int:
    """Record until a signal arrives."""
    return run(lambda: [RecorderNode()], argv, shared_memory=False)
