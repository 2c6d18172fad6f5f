"""Two computers, made of network namespaces, on a link that loses packets and breaks."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from consensus_data import TASK, motions, worst_error
from consensus_nodes import Agents

from ioc_agents.estimator import estimate
from ioc_agents.segments import make_segments

pytestmark = pytest.mark.ros

# Prints what one agent believes, and whether DDS still knows of an agent on the other computer.
WATCHER = """
import json, sys, rclpy
from arm_learning.msg import Estimate
from arm_core import topics
from arm_core.ros import qos

namespace, near, far = sys.argv[1:]
rclpy.init()
node = rclpy.create_node("watcher", namespace=namespace)

def show(e):
    linked = node.count_publishers(topics.consensus(far)) > 0
    values = dict(weights=list(e.weights), demonstrations=e.demonstrations, digest=e.digest)
    print(json.dumps(dict(values, settled=e.settled, linked=linked)), flush=True)

node.create_subscription(Estimate, topics.estimate(near), show, qos.LATCHED)
rclpy.spin(node)
"""


def run(command, text=None):
    return subprocess.run(
        command.split(), input=text, text=True, capture_output=True, timeout=30, check=True
    ).stdout


@pytest.fixture
def computers():
    """The names of two namespaces, joined only to each other, by a cable that loses 30%."""
    if not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("needs iproute2 and nftables")
    made = []
    try:
        try:
            for _ in range(2):
                run(f"ip netns add {(name := f'arm_learning_{secrets.token_hex(4)}')}")
                made.append(name)
            run(f"ip -n {made[0]} link add cable type veth peer name cable netns {made[1]}")
            set_loss(made, 30)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"needs the rights to make network namespaces: {error.stderr.strip()}")
        for number, name in enumerate(made, start=1):
            run(f"ip -n {name} address add 192.0.2.{number}/24 dev cable")
            run(f"ip -n {name} link set lo up")
            run(f"ip -n {name} link set cable up")
        yield made
    finally:
        for name in made:
            run(f"ip netns delete {name}")


def set_loss(computers, percent):
    rules = f"""
        flush ruleset
        table inet faults {{
            chain arriving {{
                type filter hook prerouting priority -500;
                iifname "cable" numgen random mod 100 >= {100 - percent} counter drop
            }}
        }}
    """
    for name in computers:
        run(f"ip netns exec {name} nft -f -", rules)


def test_agents_agree_under_packet_loss_and_after_a_healed_partition(computers, probe):
    shown, agents = motions(5, noise=1e-3), Agents(probe, 5)
    udp = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}

    def start(computer, *command):
        inside = ["ip", "netns", "exec", computers[computer]]
        return probe.start(*inside, *command, env={**os.environ, **udp})

    start(0, *agents.command(0, shown[:2], hosted=2))
    start(1, *agents.command(2, shown[2:4], hosted=2))
    watchers = [
        start(computer, sys.executable, "-c", WATCHER, probe.namespace, near, far)
        for computer, (near, far) in enumerate([(0, 2), (2, 0)])
    ]

    def settled_on(*counts):
        lines = [watcher.output().split("\n")[-2:][0] for watcher in watchers]
        views = [SimpleNamespace(**json.loads(line)) for line in lines if line.startswith("{")]
        seen = tuple(view.demonstrations for view in views if view.settled)
        return seen == counts and len({view.digest for view in views}) == len(set(counts)) and views

    def assert_central(views, count):
        central = estimate(TASK, make_segments(TASK, shown[:count]))
        assert worst_error(views, central.weights) < 1e-6

    assert_central(probe.until(lambda: settled_on(4, 4), 120), 4)
    assert "packets 0 " not in run(f"ip netns exec {computers[0]} nft list ruleset")

    set_loss(computers, 100)
    start(1, *agents.command(4, shown[4:]))
    probe.until(lambda: (views := settled_on(4, 5)) and not any(v.linked for v in views), 90)

    set_loss(computers, 30)
    assert_central(probe.until(lambda: settled_on(5, 5), 120), 5)
