"""Robot arm control and learning from demonstration: the whole Python API. It needs no ROS.

    import arm_learning as al

    result = al.learn("task.yaml", ["a.csv", "b.csv", "c.csv"])
    plan = al.plan(result.learned_task, start=[0.7, 0.5], duration=3)

Units are SI, and every vector is in the order of `task.arm.joints`. A name is imported when it is
first used, since every node imports this package for its messages, `arm_learning.msg`.
"""

import importlib
import importlib.util
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arm_core.errors import ArmLearningError as ArmLearningError
    from arm_core.errors import InputError as InputError
    from arm_core.model.arm import Arm as Arm
    from arm_core.model.features import Feature as Feature
    from arm_core.model.features import Points as Points
    from arm_core.model.kinematics import Pose as Pose
    from arm_core.model.motion import Motion as Motion
    from arm_core.model.primitive import Prediction as Prediction
    from arm_core.model.task import Task as Task
    from arm_core.optimal.planner import Plan as Plan
    from arm_core.recordings.recording import read_motions as read_motions
    from arm_core.task_file import load_task as load_task
    from arm_core.task_file import make_task as make_task
    from arm_learning.identification import Identified as Identified
    from arm_learning.identification import excite as excite
    from arm_learning.identification import identify as identify
    from arm_learning.learning import learn as learn
    from arm_learning.people import Learned as Learned
    from arm_learning.planning import plan as plan
    from arm_learning.planning import tracking_task as tracking_task
    from arm_learning.results.result import NotIdentifiedError as NotIdentifiedError
    from arm_learning.results.result import Result as Result
    from arm_learning.saving import save as save
    from arm_learning.tracking import Tracked as Tracked
    from arm_learning.tracking import track as track

_MODULES = {
    "arm_core.errors": ("ArmLearningError", "InputError"),
    "arm_core.model.arm": ("Arm",),
    "arm_core.model.features": ("Feature", "Points"),
    "arm_core.model.kinematics": ("Pose",),
    "arm_core.model.motion": ("Motion",),
    "arm_core.model.primitive": ("Prediction",),
    "arm_core.model.task": ("Task",),
    "arm_core.optimal.planner": ("Plan",),
    "arm_core.recordings.recording": ("read_motions",),
    "arm_core.task_file": ("load_task", "make_task"),
    "arm_learning.identification": ("Identified", "excite", "identify"),
    "arm_learning.learning": ("learn",),
    "arm_learning.people": ("Learned",),
    "arm_learning.planning": ("plan", "tracking_task"),
    "arm_learning.results.result": ("NotIdentifiedError", "Result"),
    "arm_learning.saving": ("save",),
    "arm_learning.tracking": ("Tracked", "track"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)

# rosidl generates a package of this name too. colcon installs it under that name, and pip as
# `arm_learning_messages` (see setup.py).
__path__ = pkgutil.extend_path(__path__, __name__)
if _messages := importlib.util.find_spec("arm_learning_messages"):
    __path__ += _messages.submodule_search_locations or []


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'arm_learning' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
