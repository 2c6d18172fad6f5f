"""Taking messages by the batch, which spares a wake-up and a change of thread for each."""

from collections.abc import Iterator
from typing import Any


def waiting_messages(subscription: Any) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each message's bytes, and what the middleware says of it. No executor may spin its node."""
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            if (taken := subscription.handle.take_message(subscription.msg_type, True)) is None:
                return
            yield taken
