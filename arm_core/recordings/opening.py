"""Opening a recording, and choosing the topic that has the arm's joints."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import within
from arm_core.recordings.bags.reader import Bag, is_bag
from arm_core.recordings.notes import Notes
from arm_core.recordings.source import JOINT_STATE, TRACKING, Source
from arm_core.recordings.tables.reader import Table
from arm_core.topics import JOINT_STATES


@contextmanager
def open_recording(path: Path, notes: Notes, joints: Sequence[str] = ()) -> Iterator[Source]:
    """A bag or a CSV file. Errors raised while it is open get its name."""
    with within(path), ExitStack() as cleanup:
        try:
            path = _recording_at(path)
            yield Bag(path, notes, cleanup) if is_bag(path) else Table(path, notes, joints)
        except OSError as error:
            raise InputError(f"cannot read it ({error.strerror}); check the path") from error


def _recording_at(path: Path) -> Path:
    """A bag may be named by its metadata.yaml, or by the folder of the run that recorded it."""
    if path.name == "metadata.yaml" and path.is_file():
        return path.parent
    inner = (path / "bag" / "metadata.yaml").is_file() and not (path / "metadata.yaml").exists()
    return path / "bag" if inner else path


def joint_topics(source: Source) -> list[str]:
    """The topics that have joint states."""
    kinds = (TRACKING, JOINT_STATE)
    return [name for name, topic in source.topics.items() if topic.type in kinds and topic.messages]


def choose_topic(source: Source, joints: Sequence[str], wanted: str | None, notes: Notes) -> str:
    """The topic that `wanted` names, with or without its namespace; or else the best one.

    Our controller's `tracking` comes first, then a topic called `joint_states`, then any other.
    """
    names = joint_topics(source)
    if not names:
        held = ", ".join(f"{name} ({t.messages})" for name, t in list(source.topics.items())[:20])
        raise InputError(
            f"it has no joint states among its topics: {held or 'none'}; "
            "record the robot's sensor_msgs/JointState topic, or give rows under the CSV header"
        )
    if wanted and (isinstance(source, Bag) or len(names) > 1):
        full = f"/{wanted.lstrip('/')}"
        exact = [name for name in names if f"/{name.lstrip('/')}" == full]
        if not (matching := exact or [name for name in names if name.endswith(full)]):
            raise UnknownNameError("topic of joint states", wanted, names)
        names = matching
    present = {name: source.joint_counts(name, joints) for name in names}
    lacking = {name: [joint for joint in joints if joint not in present[name]] for name in names}
    nearest = min(names, key=lambda name: len(lacking[name]))
    if lacking[nearest]:
        raise InputError(
            f"it has no position of joint '{lacking[nearest][0]}', only of: "
            f"{', '.join(list(present[nearest])[:50]) or 'none'}; use this robot's URDF, and "
            "list the recorded joints under `joints` in the task"
        )
    return _best([name for name in names if not lacking[name]], source, notes)


def _best(names: list[str], source: Source, notes: Notes) -> str:
    def rank(name: str) -> tuple[bool, bool]:
        return source.topics[name].type == TRACKING, name.rpartition("/")[2] == JOINT_STATES

    top = max(map(rank, names))
    best, *others = sorted(
        (name for name in names if rank(name) == top), key=lambda n: -source.topics[n].messages
    )
    if others:
        # A much slower topic is a copy for displays, as Franka's driver publishes one.
        if 2 * source.topics[others[0]].messages > source.topics[best].messages:
            raise InputError(
                f"{best} and {others[0]} both have the task's joints; choose one with --topic"
            )
        notes.add(f"{best} is used, the fastest of the topics that have the task's joints")
    return best
