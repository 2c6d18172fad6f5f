"""How agents agree. A protocol is one subclass of `Protocol`, listed here."""

from ioc_agents.protocols.base import Protocol
from ioc_agents.protocols.gossip import Gossip
from ioc_agents.protocols.least_squares import LeastSquares
from ioc_agents.protocols.projection import Projection
from ioc_agents.protocols.standby import Standby

PROTOCOLS: dict[str, type[Protocol]] = {
    "gossip": Gossip,
    "standby": Standby,
    "projection": Projection,
    "least_squares": LeastSquares,
}
