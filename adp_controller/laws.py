"""The law that a task names."""

from adp_controller.law import Law
from adp_controller.paper.law import PaperLaw
from adp_controller.rollout.design import Design
from adp_controller.rollout.law import RolloutLaw
from adp_controller.rollout.provision import validated_policy
from arm_core.arrays import Array
from arm_core.model.task import Task


def make_law(task: Task, tick: float, torque_limit: Array, max_delay: int, seed: int) -> Law:
    """The task's law, ready to run."""
    design = Design.for_delay(task.arm, task.cost, tick, torque_limit, max_delay)
    if task.law == "paper":
        return PaperLaw(design, task.reference)
    return RolloutLaw(*validated_policy(design, task.reference, seed), task.reference)
