"""How agents agree. A protocol is one subclass of `Protocol`, listed here."""

from functools import partial
from operator import attrgetter
from typing import Any

from arm_core import inputs
from arm_core.errors import InputError
from arm_core.model.task import Task
from ioc_agents.graph import Graph
from ioc_agents.protocols.base import Protocol, SegmentProtocol
from ioc_agents.protocols.gossip import Gossip, Standby
from ioc_agents.protocols.paper import LeastSquares, Projection
from ioc_agents.protocols.passes import Estimator, PassGossip, PassStandby

PROTOCOLS: dict[str, type[SegmentProtocol]] = {
    "gossip": Gossip,
    "standby": Standby,
    "projection": Projection,
    "least_squares": LeastSquares,
}
FOR_PEOPLE: dict[str, type[PassGossip[Any, Any]]] = {"gossip": PassGossip, "standby": PassStandby}


def make_protocol(
    name: str, task: Task, graph: Graph, agent: int, memory: int, group: int | None = None
) -> Protocol[Any, Any]:
    """One agent's side of a protocol, with the estimator that the task calls for.

    Args:
        group: Which group of people's demonstrations to learn from, counted from 1.
    """
    name = inputs.choice(name, "protocol", PROTOCOLS)
    if not task.from_people:
        return PROTOCOLS[name](task.with_weights(None), graph, agent, memory)
    if name not in FOR_PEOPLE:
        raise InputError(
            f"protocol: `{name}` solves the equations of an explicit `cost`, and the task has "
            f"none; use {' or '.join(FOR_PEOPLE)} to learn from people"
        )
    from ioc_agents import people

    estimator = Estimator(
        partial(people.passes, task.arm, group=group),
        attrgetter("order"),
        people.pack,
        partial(people.unpack, task.arm),
    )
    return FOR_PEOPLE[name](task, graph, agent, memory, estimator)
