"""Rigid bodies that stay physical whatever is fitted, and their way back into a URDF.

A body is physical if its pseudo-inertia J = ∫ [r; 1]·[r; 1]ᵀ dm is positive definite. We write
J = L·U·Uᵀ·Lᵀ (the log-Cholesky form of Rucker and Wensing, 2022), where L is the factor of a
nominal body and U is triangular with a logarithmic diagonal. Any ten numbers then give a physical
body, zeros give the nominal one, and none has a unit.
"""

import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.urdf import find_mesh, parse_xml, spaced

# No nominal body is thinner than this, in metres: a point mass could otherwise never grow.
THINNEST = 0.03
# Nor is it lighter than this share of the mean body.
LIGHTEST = 0.01

_LOWER = np.tril_indices(3)  # the order of Pinocchio's xx, xy, yy, xz, yz, zz
_ABOVE = np.triu_indices(4, 1)


def factors(inertias: Array) -> Array:
    """L, (bodies, 4, 4), of the physical bodies nearest to Pinocchio's parameters (bodies, 10)."""
    result = np.zeros((len(inertias), 4, 4))
    for factor, row in zip(result, inertias, strict=True):
        body = pin.Inertia.FromDynamicParameters(row) if row[0] > 0 else pin.Inertia.Zero()
        mass = max(body.mass, LIGHTEST * inertias[:, 0].mean(), 1e-6)
        spread = (np.trace(body.inertia) / 2 * np.eye(3) - body.inertia) / mass
        variances, axes = np.linalg.eigh(spread)
        factor[:3, :3] = axes * np.sqrt(np.maximum(variances, THINNEST**2))
        factor[:, 3] = *body.lever, 1
        factor *= np.sqrt(mass)
    return result


def inertias(factors: Array, coordinates: Array) -> Array:
    """Pinocchio's parameters (..., bodies, 10) at coordinates of the same shape.

    The coordinates are log(mass), three logarithmic stretches, and the entries above U's diagonal.
    """
    upper = np.zeros((*coordinates.shape[:-1], 4, 4), coordinates.dtype)
    upper[..., range(3), range(3)], upper[..., 3, 3] = np.exp(coordinates[..., 1:4]), 1
    upper[(..., *_ABOVE)] = coordinates[..., 4:]
    root = factors @ upper * np.exp(coordinates[..., :1, None] / 2)
    pseudo = root @ root.swapaxes(-1, -2)
    moments = pseudo[..., :3, :3]
    tensor = np.einsum("...ii", moments)[..., None, None] * np.eye(3) - moments
    return np.concatenate([pseudo[..., 3:, 3], pseudo[..., :3, 3], tensor[(..., *_LOWER)]], axis=-1)


def inertia_slopes(factors: Array, coordinates: Array) -> Array:
    """∂inertias/∂coordinates, (bodies, 10, 10), exact by the complex step."""
    steps = 1e-20j * np.eye(10)[:, None]
    return np.moveaxis(inertias(factors, coordinates + steps).imag / 1e-20, 0, -1)


def locked_inertias(arm: Arm) -> Array:
    """(bodies, 10): what hangs on locked joints, such as fingers. A corrected URDF keeps that."""
    root = parse_xml(arm.urdf)
    _empty_bodies(root, arm)
    return Arm(ET.tostring(root, encoding="unicode"), arm.joints).inertias


def corrected_urdf(arm: Arm, folder: Path) -> str:
    """The arm's URDF with its present inertias and friction, for a file in `folder`.

    Links that are fixed to each other are one body, which is written to the first of them.
    """
    root = parse_xml(arm.urdf)
    own = arm.inertias - locked_inertias(arm)
    for link, row in zip(_empty_bodies(root, arm), own, strict=True):
        body, inertial = pin.Inertia.FromDynamicParameters(row), ET.Element("inertial")
        ET.SubElement(inertial, "origin", xyz=spaced(body.lever), rpy="0 0 0")
        ET.SubElement(inertial, "mass", value=repr(body.mass))
        entries = zip(*np.triu_indices(3), strict=True)
        tensor = {f"i{'xyz'[i]}{'xyz'[j]}": repr(float(body.inertia[i, j])) for i, j in entries}
        ET.SubElement(inertial, "inertia", tensor)
        link.insert(0, inertial)
    for joint in root.findall("joint"):
        if (name := joint.get("name", "")) in arm.model.names:
            if (dynamics := joint.find("dynamics")) is None:
                dynamics = ET.SubElement(joint, "dynamics")
            driven = np.array(arm.joints) == name  # a mimic's friction is in its leader's
            dynamics.set("damping", repr(float(arm.damping @ driven)))
            dynamics.set("friction", repr(float(arm.dry_friction @ driven)))
    for mesh in root.iter("mesh"):
        path = find_mesh(mesh, arm.source and arm.source.parent)
        if path and path != find_mesh(mesh, folder):
            mesh.set("filename", f"file://{path}")
    ET.indent(root)
    return ET.tostring(root, encoding="unicode")


def _empty_bodies(root: ET.Element, arm: Arm) -> list[ET.Element]:
    """Remove the inertia of each body's links, and return each body's first link."""
    links = {link.get("name"): link for link in root.findall("link")}
    fixed = [
        (joint.findall("parent")[0].get("link"), joint.findall("child")[0].get("link"))
        for joint in root.findall("joint[@type='fixed']")
    ]
    first = [arm.link_of(body) for body in range(1, arm.model.njoints)]
    names: list[str | None] = list(first)
    for name in names:
        names += [child for parent, child in fixed if parent == name]
        links[name][:] = [child for child in links[name] if child.tag != "inertial"]
    return [links[name] for name in first]
