"""Rounds and bytes of the consensus protocols, and what a departure costs.

`python -m benchmarks.consensus [PART ...]` runs only the parts named: exact, noisy, departure,
speed, people or demo.
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

import arm_learning as al
from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from arm_core.model.motion import Motion
from arm_core.optimal.planner import plan
from arm_core.task_file import make_task
from arm_learning.experiments import ioc
from arm_learning.report.words import overall_error
from arm_learning.system.demo import GLIMPSE, LOCKSTEP_DISPLACEMENT
from arm_learning.tracking import run_closed_loop
from benchmarks.common import print_table
from benchmarks.estimation_speed import PANDA, PANDA_GOAL
from ioc_agents.estimator import estimate
from ioc_agents.graph import make_graph
from ioc_agents.intake import seen_segments
from ioc_agents.network import Network, run_network
from ioc_agents.people import fit, prepare
from ioc_agents.segments import make_segments

TASK = make_task(ioc.TASK)
MOST_AGENT_ROUNDS = 200_000


@cache
def exact_motion(index):
    start = np.random.default_rng(index).uniform(-1.5, 1.5, 4) + np.array([1, 0, 0, 0])
    return plan(TASK.with_weights(ioc.WEIGHTS), start, ioc.DURATION).motion


def noisy_motions(count, seed=0, channels=3):
    random = np.random.default_rng(seed)
    for exact in map(exact_motion, range(count)):
        yield with_noise(exact, random, channels)


def with_noise(exact, random, channels=3):
    measured = (exact.position, exact.velocity, exact.effort)[:channels]
    return Motion(exact.time, *(x + random.normal(0, 1e-3, x.shape) for x in measured))


def error(estimates, weights):
    return max(float(np.abs(np.array(e.weights) / weights - 1).max()) for e in estimates)


def finish(network):
    network.step()
    while not network.finished:
        network.step()
    return network.estimates()


def rounds_to_agree(graph, protocol, loss=0.0):
    """Until all agents are within 1e-6 of the truth; gossip must also hold equal ledgers."""
    wholes = make_segments(TASK, [exact_motion(index) for index in range(graph.agents)])
    firsts = np.random.default_rng(0).integers(0, 30, graph.agents)
    pieces = [whole.piece(first, first + 3) for whole, first in zip(wholes, firsts, strict=True)]
    network = Network(TASK, pieces, graph, protocol, loss)
    agents = [agent.protocol for agent in network.agents.values()]
    while len({agent.digest for agent in agents}) > 1 or any(
        error([agent.estimate()], ioc.WEIGHTS) > 1e-6 for agent in agents
    ):
        if network.rounds * graph.agents >= MOST_AGENT_ROUNDS:
            return f"over {network.rounds:,}"
        network.step()
    return f"{network.rounds:,} ({network.bytes_sent / 1e6:.3g} MB)"


def exact():
    def row(shape, agents, loss=0.0, protocols=3):
        graph = make_graph(shape, agents)
        names = ("gossip", "projection", "least_squares")[:protocols]
        cells = [rounds_to_agree(graph, name, loss) for name in names]
        label = f"{shape}, {loss:.0%} loss" if loss else shape
        return label, agents, graph.diameter, *cells, *["not run"] * (3 - protocols)

    cases = [("ring", 5), ("ring", 20), ("ring", 20, 0.3), ("ring", 50), ("ring", 200, 0, 2)]
    cases += [("path", 20, 0, 2), ("path", 200, 0, 1), ("star", 20, 0, 2), ("star", 200, 0, 1)]
    cases += [("complete", 20, 0, 2), ("complete", 50, 0, 1)]
    print_table(
        "Rounds (and bytes) to agree on exact data",
        (
            "Graph",
            "Agents",
            "Diameter",
            "`gossip`",
            *(f"`{name}` (ours, reconstructed)" for name in ("projection", "least_squares")),
        ),
        (row(*case) for case in cases),
    )


def noisy():
    def row(shape, agents, loss):
        segments = make_segments(TASK, list(noisy_motions(agents)))
        began = time.process_time()
        central = estimate(TASK, segments)
        middle = time.process_time()
        network = Network(TASK, segments, make_graph(shape, agents), loss=loss)
        gap = error(finish(network), central.weights)
        ratio = (time.process_time() - middle) / (middle - began)
        megabytes = f"{network.bytes_sent / 1e6:.3g}"
        return shape, agents, f"{loss:.0%}", network.rounds, megabytes, f"{gap:.0e}", f"{ratio:.1f}"

    cases = [("ring", 5, 0), ("ring", 20, 0), ("ring", 20, 0.3), ("path", 20, 0), ("star", 20, 0)]
    cases += [("ring", 50, 0), ("ring", 200, 0)]
    print_table(
        "`gossip` on noisy data",
        ("Graph", "Agents", "Loss", "Rounds", "MB", "From central", "CPU of all over central"),
        (row(*case) for case in cases),
    )


def departure():
    def row(channels, protocol):
        gaps = []
        for seed in range(5):
            segments = make_segments(TASK, list(noisy_motions(8, seed, channels)))
            central = estimate(TASK, segments)
            finish(network := Network(TASK, segments[:4], make_graph("ring", 5), protocol))
            del network.agents[1]
            for key in range(4, 8):
                network.agents[4].protocol.add(key, [segments[key]], live=False)
            first, *_ = finish(network)
            widths = np.diff(central.intervals[1:])[:, 0]
            share = np.max(np.abs(first.weights - central.weights)[1:] / widths)
            gaps.append((error([first], central.weights), share, network.bytes_sent / 1e6))
        gap, share, megabytes = np.max(gaps, axis=0)
        measured = "everything" if channels == 3 else "positions"
        return measured, f"`{protocol}`", f"{gap:.0e}", f"{share:.0e}", f"{megabytes:.2g}"

    print_table(
        "An agent leaves, and then the data doubles",
        ("Measured", "Protocol", "From central", "As a share of the interval", "MB"),
        (row(channels, protocol) for channels in (3, 1) for protocol in ("gossip", "standby")),
    )


def speed():
    """All of `learn` on motions in memory, with what each agent could tell alone."""

    def row(name, task, motions, repeats):
        seconds = {None: [], 5: []}
        for agents in [None, 5] * repeats:
            began = time.process_time()
            al.learn(task, motions, agents=agents)
            seconds[agents].append(time.process_time() - began)
        alone, together = map(min, seconds.values())
        return name, f"{alone:.2f}", f"{together:.2f}", f"{together / alone:.2f}"

    panda, random = make_task(PANDA), np.random.default_rng(0)
    panda.arm.velocity_limit[:] = np.inf  # a plan that a speed limit shapes is no free optimum
    starts = np.pad(PANDA_GOAL + random.uniform(-0.5, 0.5, (5, 7)), ((0, 0), (0, 7)))
    reaches = [with_noise(plan(panda, start, 5.0).motion, random) for start in starts]
    cases = [("two links", ioc.TASK, list(noisy_motions(5)), 4), ("Panda", PANDA, reaches, 1)]
    print_table(
        "CPU seconds of `learn` on five noisy motions",
        ("Arm", "One estimator", "Five agents on a ring", "Ratio"),
        (
            row(
                f"{arm}, {kind} model",
                make_task(content).with_entries(model_uncertainty=spread),
                *data,
            )
            for arm, content, *data in cases
            for kind, spread in (("exact", 0), ("uncertain", None))
        ),
    )


def people():
    task, random = make_task({"robot": "panda"}), np.random.default_rng(0)
    phase = np.linspace(0, 1, 300)[:, None]
    waves = np.sin(np.pi * phase * [0.5, 1, 2, 3])
    shapes = random.normal(0, 0.3, (4, 7)) + random.normal(0, 0.02, (100, 4, 7))
    shown = [prepare(Motion(3 * phase[:, 0], waves @ x), i) for i, x in enumerate(shapes)]

    def row(agents, count, loss):
        central = fit(task.arm, shown[:count]).primitive.weights
        network = Network(task, shown[:count], make_graph("ring", agents), loss=loss)
        gap = max(np.abs(each.primitive.weights - central).max() for each in finish(network))
        megabytes, gap = f"{network.bytes_sent / 1e6:.3g}", f"{gap / central.max():.0e}"
        return agents, count, f"{loss:.0%}", network.rounds, megabytes, gap

    print_table(
        "`gossip` on people's demonstrations",
        ("Agents", "Demonstrations", "Loss", "Rounds", "MB", "From central"),
        (row(*case) for case in ((5, 10, 0), (5, 100, 0), (5, 10, 0.3), (20, 40, 0.3))),
    )


def demo():
    """The demo's controller, displacements and agents, without ROS."""
    task, seeds = al.load_task(Path(__file__).parents[1] / "config" / "demo.yaml"), range(10)
    blind, truth, returns = task.with_weights(None), task.cost.weights, []
    for seed in seeds:
        excitation = Excitation(10, LOCKSTEP_DISPLACEMENT, seed)
        controller = Controller(task, 500.0, max_delay=0, excitation=excitation)
        returns.append(
            run_closed_loop(controller, *task.reference.at(0.0)[:2], 26).demonstrations()
        )

    def row(name, glimpse):
        ring = make_graph("ring", 5)
        runs = [run_network(blind, seen_segments(blind, each, glimpse), ring) for each in returns]
        agreed = [run.estimates[0] for run in runs]
        overall = [overall_error(each.weights, truth) for each in agreed]
        worst = [error([each], truth) for each in agreed]
        covered = [
            (e.intervals[1:, 0] <= truth[1:]) & (truth[1:] <= e.intervals[1:, 1]) for e in agreed
        ]
        return (
            name,
            sum(each.status == "identified" for run in runs for each in run.alone),
            sum(each.status == "identified" for each in agreed),
            *(f"{np.median(errors):.2%} ({max(errors):.2%})" for errors in (overall, worst)),
            f"±{np.median([np.max(np.diff(e.intervals)[:, 0] / truth) / 2 for e in agreed]):.1%}",
            f"{np.mean(covered):.0%}",
        )

    header = ("An agent sees", "Identified alone, of 50", "Together, of 10", "Overall error")
    print_table(
        "The demo",
        (*header, "Worst weight", "Widest interval", "Coverage"),
        (row("three steps of two returns", GLIMPSE), row("two whole returns", 0)),
    )


if __name__ == "__main__":
    for part in (exact, noisy, departure, speed, people, demo):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
