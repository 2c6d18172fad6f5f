"""From a design to a policy that may be used: cached, or trained and validated."""

import logging
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from adp_controller.rollout.cache import PolicyFile
from adp_controller.rollout.design import Design
from adp_controller.rollout.modes import reference_modes
from adp_controller.rollout.policy import Policy, Region
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import working_range
from adp_controller.rollout.schedule import whole_schedule
from adp_controller.rollout.training import ROUNDS, train
from adp_controller.rollout.validation import validate
from arm_core.model.references import Reference

logger = logging.getLogger(__name__)


def validated_policy(design: Design, reference: Reference, seed: int) -> tuple[Policy, Region]:
    """The trained policy, and the region in which it may run."""
    schedule = whole_schedule(design, reference)
    box = working_range(design.arm, reference)
    policy = Policy.untrained(design, schedule, box, reference_modes(schedule, reference))
    file = PolicyFile(policy, reference, seed)
    found = file.load()
    if found is None:
        found = _train_and_validate(policy, reference, seed)
        file.save(*found)
    share = found[1].entry[0] / box[0]
    if share < 1:
        logger.warning(
            "The policy passed validation in %.0f%% of its working range; "
            "at larger errors computed torque takes over",
            100 * share,
        )
    return found


def _train_and_validate(policy: Policy, reference: Reference, seed: int) -> tuple[Policy, Region]:
    for_training, for_validation = np.random.default_rng(seed).spawn(2)
    with tqdm(total=ROUNDS + 1, desc="Training the policy", unit="round") as progress:
        rehearsal = train(Rehearsal.of(policy, reference), for_training, progress.update)
        trained = rehearsal.policy
        policy = replace(policy, near=trained.near, far=trained.far, top_speed=trained.top_speed)
        region = validate(policy, rehearsal, for_validation)
        progress.update()
    return policy, region
