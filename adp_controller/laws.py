"""The law that a task names."""

from adp_controller.law import Law
from adp_controller.rollout.design import Design
from adp_controller.rollout.law import RolloutLaw
from adp_controller.rollout.policy import Policy, Region
from adp_controller.rollout.sampling import working_range
from adp_controller.rollout.schedule import whole_schedule
from arm_model.arrays import Array
from arm_model.task import Task


def make_law(task: Task, tick: float, torque_limit: Array, max_delay: int, seed: int) -> Law:
    """The task's law, ready to run."""
    design = Design.for_delay(task.arm, task.cost, tick, torque_limit, max_delay)
    policy = Policy.untrained(design, whole_schedule(design, task.reference))
    local = 0.2 * working_range(task.arm)
    return RolloutLaw(policy, Region(local, 4 * local), task.reference)
