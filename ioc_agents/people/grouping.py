"""Telling routes apart, and the way there from the way back, so that they are never averaged.

All that is known here of a demonstration is its signature, (5, n): its start, its goal, and the
first three sine terms of its path's departure from the straight line between them.
"""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist
from scipy.special import betaln, stdtr

from arm_core.arrays import Array
from ioc_agents.people.alignment import COARSE, along_path

TERMS = 3
SAMPLE = 120  # so many demonstrations are clustered, and the others join the nearest of them
MOST_GROUPS = 12
SEPARATION = 4.0  # routes lie so many times their own scatter apart
USUAL_SCATTER = 0.06  # of a motion's size, before any is seen
LEAST_SCATTER = 0.015  # of a motion's size: finer differences make no second route
LEAST_TURN, LEAST_SLIDE = 0.1, 0.02  # rad and m, RMS: one joint's finer differences make none
CHANCE = 0.05  # that some joint of one route seems to show two
BENT = 0.22  # of a motion's size, with the usual scatter: a path that bends more is no plain reach
BY_ENDS = 0.1  # a lone demonstration's other ends excuse this share of their distance


def signature(curve: Array) -> Array:
    """(5, n) of an (N, n) path. Distances between the terms are RMS distances between paths."""
    path = along_path(curve)
    departure = path - path[0] - np.outer(COARSE, path[-1] - path[0])
    sines = np.sqrt(2) * np.sin(np.pi * np.outer(np.arange(1, TERMS + 1), COARSE))
    return np.vstack([curve[0], curve[-1], sines @ departure / (len(COARSE) - 1)])


def find_groups(signatures: Array, sizes: Array, slides: np.ndarray) -> list[list[int]]:
    """The indices in each group, for (M, 5, n) signatures and (M,) path widths in the order shown.

    The groups that go the way that was shown first come first, each in the order shown.

    Args:
        slides: (n,) which joints are prismatic.
    """
    groups = []
    for way in _ways(signatures, sizes):
        labels = _routes(signatures[way], float(np.median(sizes[way])))
        routes = (way[labels == label] for label in np.unique(labels))
        groups += sorted(part for route in routes for part in _by_joint(signatures, route, slides))
    return groups


def _ways(signatures: Array, sizes: Array) -> list[np.ndarray]:
    """The way there and the way back, if the moves shuttle to and from one place; else all."""
    ends, everything = signatures[:, :2], [np.arange(len(signatures))]
    length = np.median(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
    if length < 0.2 * np.median(sizes):
        return everything  # closed paths: their shapes tell their direction

    def turned_to(hub: Array) -> tuple[np.ndarray, Array, Array]:
        for _ in range(3):  # one end is a poor guess of the place, and turns short moves wrongly
            arrives = np.linalg.norm(ends - hub, axis=2).argmin(axis=1).astype(bool)
            turned = np.where(arrives[:, None, None], ends[:, ::-1], ends)
            hub = np.median(turned[:, 0], axis=0)
        misses = np.linalg.norm(turned - np.median(turned, axis=0), axis=2) / length
        return arrives, misses, np.quantile(misses, 0.85, axis=0)

    candidates = map(turned_to, ends[:6].reshape(-1, ends.shape[2]))
    arrives, misses, (near, far) = min(candidates, key=lambda found: found[2][0])
    if arrives.all() or not arrives.any():
        return everything
    bends = np.linalg.norm(signatures[:, 2:], axis=(1, 2)) / np.median(sizes) + USUAL_SCATTER
    less, more = sorted([np.median(bends[arrives]), np.median(bends[~arrives])])
    bent = more > min(2 * less, BENT)  # reaches are fairly straight, and alike either way
    # A task that bends far out may end near its start, so its place is judged by its whole size.
    if near > 0.35 * (max(np.median(sizes[arrives == way]) for way in (0, 1)) / length) ** bent:
        return everything
    # Unrelated reaches may return to one place by chance, as likely as points in a plane do.
    by_chance = (near * min(far, 1)) ** (2 * ((len(ends) - 1) // 2))
    headings = (ends[:, 1] - ends[:, 0]) * np.where(arrives, 1, -1)[:, None]
    one_line = np.all(cdist(headings, headings.mean(axis=0, keepdims=True), "cosine") < 0.03)
    if not one_line and max(near, far) > 0.25 and by_chance > (0.1 if bent else 1e-5):
        return everything
    # A move from a parking place does not say which way is there, and may be of neither.
    usual = misses <= 3 * np.median(misses, axis=0) + [0.25, 0.6]
    way = np.where(usual[:, 0], arrives != arrives[usual.all(axis=1).argmax()], 2)
    return [np.flatnonzero(way == number) for number in np.unique(way)]


def _routes(signatures: Array, size: float) -> np.ndarray:
    """(M,) labels: the finest clustering in which every two clusters lie well apart."""
    if len(signatures) < 2:
        return np.zeros(1, int)
    shapes = signatures[:, 2:].reshape(len(signatures), -1)
    ends = signatures[:, :2].reshape(len(signatures), -1)
    # Drawn, since every other one might be all of one route.
    sample = np.sort(np.random.default_rng(0).permutation(len(shapes))[:SAMPLE])
    counts = np.arange(1, min(MOST_GROUPS, len(sample) - 1) + 1)
    cuts = list(cut_tree(linkage(shapes[sample], "average"), counts).T)
    if len(sample) <= MOST_GROUPS:
        cuts.append(np.arange(len(sample)))
    for labels in cuts[::-1]:
        members = np.eye(labels.max() + 1)[labels].T
        lone = members.sum(axis=1) == 1
        members /= members.sum(axis=1, keepdims=True)
        centres, places = members @ shapes[sample], members @ ends[sample]
        squares = np.sum((shapes[sample] - centres[labels]) ** 2) + (USUAL_SCATTER * size) ** 2
        scatter = max(squares / (len(sample) - len(centres) + 1), (LEAST_SCATTER * size) ** 2)
        by_ends = (lone | lone[:, None]) * cdist(places, places, "sqeuclidean")
        expected = scatter + BY_ENDS**2 * by_ends
        apart = cdist(centres, centres, "sqeuclidean") > SEPARATION**2 * expected
        if apart[np.triu_indices(len(centres), 1)].all():
            break
    return np.asarray(labels[cdist(shapes, shapes[sample]).argmin(axis=1)])


def _by_joint(signatures: Array, members: np.ndarray, slides: np.ndarray) -> list[list[int]]:
    """`members`, parted where a single joint takes two routes that were each shown more than once.

    Over the whole arm that can be lost in the others' scatter, above all for metres among radians.
    """
    count = len(members)
    for joint, slide in enumerate(slides if count > 3 else ()):
        shapes = signatures[members, 2:, joint]
        shapes = shapes - shapes.mean(axis=0)
        along = shapes @ np.linalg.svd(shapes, full_matrices=False)[2][0]
        side = along > (along.min() + along.max()) / 2
        one, other = shapes[side], shapes[~side]
        if min(len(one), len(other)) < 2:
            continue
        gap = np.linalg.norm(one.mean(axis=0) - other.mean(axis=0))
        squares = sum(len(part) * part.var(axis=0).sum() for part in (one, other))
        scatter = np.sqrt(squares / (count - 2)) + 1e-12
        # Student's test, allowing for all the ways to part them and for all joints.
        t = gap / scatter * np.sqrt(len(one) * len(other) / count)
        allowed = CHANCE / len(slides) * (count + 1) * np.exp(betaln(len(one) + 1, len(other) + 1))
        by_ends = signatures[members, :2, joint].std(axis=0).max()  # unrelated reaches bend anyhow
        least = max(SEPARATION * scatter, by_ends, LEAST_SLIDE if slide else LEAST_TURN)
        if gap > least and 2 * stdtr(count - 2, -t) <= allowed:
            return [g for s in (side, ~side) for g in _by_joint(signatures, members[s], slides)]
    return [members.tolist()]
