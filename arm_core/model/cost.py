"""A cost: features, and their weights where they are known."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.features import FEATURES, Feature


@dataclass(frozen=True, eq=False)
class Term:
    """One feature, with a weight for each of its components or one that they share."""

    feature: Feature
    shared: bool = False
    weight: Array | None = None

    @property
    def names(self) -> list[str]:
        """`feature/joint` for each weight, or `feature` when shared."""
        stem = "/".join(filter(None, (self.feature.name, self.feature.frame)))
        return [stem] if self.shared else [f"{stem}/{part}" for part in self.feature.components]


@dataclass(frozen=True, eq=False)
class Cost:
    """The sum over its terms of weight·residual², with no factor ½."""

    terms: tuple[Term, ...]

    @property
    def names(self) -> list[str]:
        """The name of every weight. A name that stands again gets `#2`, `#3` and so on."""
        seen: Counter[str] = Counter()
        names = []
        for name in (name for term in self.terms for name in term.names):
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return names

    @property
    def weights(self) -> Array:
        """All weights, in the order of `names`."""
        known = []
        for term in self.terms:
            if term.weight is None:
                raise InputError(
                    f"cost: feature '{term.feature.name}' has no weight; give it a `weight`, "
                    "or use the task file that `arm-learning learn` wrote"
                )
            known.append(term.weight)
        return np.concatenate(known)

    def with_weights(self, weights: Array | None) -> "Cost":
        """The same features with other weights, or with none."""
        if not self.terms:
            return self
        ends = np.cumsum([len(term.names) for term in self.terms])
        parts = [None] * len(ends) if weights is None else np.split(weights, ends[:-1])
        return Cost(tuple(replace(t, weight=w) for t, w in zip(self.terms, parts, strict=True)))

    def describe(self) -> list[dict[str, Any]]:
        """The `cost` entry of a task file."""
        entries = []
        for term in self.terms:
            entry: dict[str, Any] = {"feature": term.feature.name}
            if term.feature.frame:
                entry["frame"] = term.feature.frame
            if term.shared:
                entry["shared"] = True
            if term.weight is not None:
                entry["weight"] = float(term.weight[0]) if term.shared else term.weight.tolist()
            entries.append(entry)
        return entries


MAX_TERMS = 32


def parse_cost(entries: Any, arm: Arm) -> Cost:
    """Read the `cost` entry of a task file."""
    if not isinstance(entries, list) or not 1 <= len(entries) <= MAX_TERMS:
        raise InputError(
            f"expected a list of 1 to {MAX_TERMS} terms like `- {{feature: position}}`"
        )
    terms = []
    for index, entry in enumerate(entries, start=1):
        with within(f"term {index}"):
            terms.append(_parse_term(entry, arm))
    return Cost(tuple(terms))


def _parse_term(entry: Any, arm: Arm) -> Term:
    entry = inputs.mapping(entry, ("feature", "weight", "shared", "frame"), required=("feature",))
    name = inputs.choice(entry["feature"], "feature", FEATURES)
    feature = FEATURES[name](arm, str(entry["frame"]) if "frame" in entry else None)
    with within("shared"):
        shared = inputs.flag(entry.get("shared", False))
    if "weight" not in entry:
        return Term(feature, shared)
    with within(f"weight of '{name}'"):
        labels = ("all joints together",) if shared else feature.components
        weight = inputs.vector(entry["weight"], labels, broadcast=True)
        if weight.min() < 0:
            raise InputError(f"{weight.min():g} is negative; weights are zero or more")
    return Term(feature, shared, weight)
