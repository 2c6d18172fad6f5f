"""How agents agree. A protocol is one subclass of `Protocol`, listed here."""

from ioc_agents.protocols.base import SegmentProtocol
from ioc_agents.protocols.gossip import Gossip, Standby
from ioc_agents.protocols.paper import LeastSquares, Projection

PROTOCOLS: dict[str, type[SegmentProtocol]] = {
    "gossip": Gossip,
    "standby": Standby,
    "projection": Projection,
    "least_squares": LeastSquares,
}
