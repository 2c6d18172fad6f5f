"""A node's parameters, described once for the node, for `ros2 param` and for the docs."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Parameter:
    """One read-only parameter. Its type is its default's: bool, int, float or str."""

    name: str
    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
