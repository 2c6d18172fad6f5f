"""Trained policies on disk."""

import hashlib
import io
import logging
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from adp_controller.rollout.network import Network
from adp_controller.rollout.policy import Policy, Region
from adp_controller.rollout.polynomial import Polynomial
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.files import write_files
from arm_core.model.references import Reference

logger = logging.getLogger(__name__)

FORMAT = 2
MOST_FILES = 200


class PolicyFile:
    """The file of an untrained policy's weights and region.

    Its name is a digest of all that they depend on: the arm, the reference, the cost along it,
    the tick, the limits, the seed and the code of this package.
    """

    def __init__(self, policy: Policy, reference: Reference, seed: int) -> None:
        self._untrained = policy
        design = policy.design
        settings = (design.arm.fingerprint, design.tick, design.bandwidth, design.lag, seed)
        digest = hashlib.sha256(repr((FORMAT, type(reference).__name__, *settings)).encode())
        # The modes stand for the cost and the reference as this machine's arithmetic sees them.
        tables = (reference.parameters(), design.torque_limit, policy.schedule.cost, policy.modes)
        for table in tables:
            digest.update(table.astype(np.float32).tobytes())
        for source in sorted(Path(__file__).parent.glob("*.py")):
            digest.update(source.read_bytes())
        self._key = digest.hexdigest()
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.path = home / "arm_learning" / f"policy-{self._key[:24]}.npz"

    def load(self) -> tuple[Policy, Region] | None:
        """The trained policy, or None if the file is absent, stale or damaged."""
        if not os.path.exists(self.path):
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = [stored[f"arr_{i}"] for i in range(len(stored.files) - 2)]
                sealed = (stored["format"], stored["seal"]) == (FORMAT, self._seal(arrays))
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            sealed = False
        if not sealed:
            logger.warning("The cached policy %s is stale or damaged; training again", self.path)
            return None
        bounds, top_speed, near, *far = arrays
        policy = replace(
            self._untrained, near=Polynomial(near), far=Network(far), top_speed=float(top_speed)
        )
        return policy, Region(*bounds)

    def save(self, policy: Policy, region: Region) -> None:
        """Store it, and drop the oldest files past `MOST_FILES`. Failing to is not an error."""
        content = io.BytesIO()
        arrays = [np.array(region), np.array(policy.top_speed), policy.near.weights]
        arrays += policy.far.weights
        np.savez(content, *arrays, format=FORMAT, seal=self._seal(arrays))
        try:
            write_files({self.path: content.getvalue()})
            files = sorted(self.path.parent.glob("policy-*.npz"), key=os.path.getmtime)
            for old in files[:-MOST_FILES]:
                old.unlink()
        except (InputError, OSError) as error:
            logger.warning("The policy was not cached: %s", error)

    def _seal(self, arrays: list[Array]) -> str:
        parts = [self._key.encode(), *(repr(a.shape).encode() + a.tobytes() for a in arrays)]
        return hashlib.sha256(b"".join(parts)).hexdigest()
