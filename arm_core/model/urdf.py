"""Robot descriptions: find them, expand xacro, and turn them into a Pinocchio model."""

import os
import sys
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pinocchio as pin

from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import read_bytes

MAX_JOINTS = 32

_OWN = Path(__file__).parent / "robots"
# The wheel of example-robot-data has no module to import, only this folder.
_FOLDERS = [Path(site, "cmeel.prefix/share/example-robot-data/robots") for site in sys.path]
_EXAMPLES = next(filter(Path.is_dir, _FOLDERS), Path("example-robot-data"))
BUILT_IN = {
    "two_link": _OWN / "two_link.urdf",
    "two_link_horizontal": _OWN / "two_link_horizontal.urdf",
    "ur5": _EXAMPLES / "ur_description" / "urdf" / "ur5_robot.urdf",
    "panda": _EXAMPLES / "panda_description" / "urdf" / "panda.urdf",
}
BUILT_IN_JOINTS = {"panda": tuple(f"panda_joint{i}" for i in range(1, 8))}

_MOVABLE = ("revolute", "continuous", "prismatic")


def read_description(path: Path, xacro_args: Mapping[str, str] | None = None) -> str:
    """Return the URDF text of a URDF or xacro file."""
    content = read_bytes(path)
    if b"xmlns:xacro" in content and (b"<xacro:" in content or b"${" in content):
        return _expand_xacro(path, xacro_args or {})
    return ET.tostring(_parse(content), encoding="unicode")


def build_model(urdf: str, joints: Sequence[str] | None) -> tuple[pin.Model, list[str], list[str]]:
    """Build the model of `joints`; the others are locked at their position nearest to zero.

    Continuous joints become revolute joints without limits, so each joint has one coordinate.

    Returns:
        The model, the joints' names, and the names of the continuous ones.
    """
    root = _parse(urdf)
    elements = {joint.get("name", ""): joint for joint in root.findall("joint")}
    names = _select_joints(elements, joints)
    continuous = [name for name, joint in elements.items() if joint.get("type") == "continuous"]
    for name in continuous:
        _make_revolute(elements[name])
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
        if any(mass.get("value", "").strip().startswith("-") for mass in link.iter("mass")):
            raise InputError(f"link '{link.get('name')}' has a negative mass; correct it")
    for joint in elements.values():
        joint[:] = [child for child in joint if child.tag not in ("mimic", "safety_controller")]
    model = _build(ET.tostring(root, encoding="unicode"))
    if (negative := np.minimum(model.damping, model.friction) < 0).any():
        name = model.names[1 + int(negative.argmax())]
        raise InputError(f"joint '{name}' has a negative damping or friction; correct it")
    for name in continuous:
        index = model.joints[model.getJointId(name)].idx_q
        model.lowerPositionLimit[index], model.upperPositionLimit[index] = -np.inf, np.inf
    locked = [i for i, name in enumerate(model.names) if i and name not in names]
    rest = np.clip(0.0, model.lowerPositionLimit, model.upperPositionLimit)
    model = pin.buildReducedModel(model, locked, rest)
    _check_inertia(model, elements)
    return model, names, [name for name in continuous if name in names]


def _parse(text: str | bytes) -> ET.Element:
    try:
        root = ET.fromstring(text.lstrip())
    except ET.ParseError as error:
        raise InputError(f"not valid XML ({error}); give a URDF or xacro file") from error
    if root.tag != "robot":
        raise InputError(f"the top element is <{root.tag}>, where a URDF has <robot>")
    return root


def _expand_xacro(path: Path, arguments: Mapping[str, str]) -> str:
    from xacrodoc import XacroDoc

    try:
        document = XacroDoc.from_file(
            str(path), subargs={"name": "arm", **arguments}, resolve_packages=False
        )
        return str(document.to_urdf_string())
    except Exception as error:  # xacro lets the errors of its expressions through as they are
        raise InputError(
            f"xacro failed: {' '.join(str(error).split())}. "
            "If the file takes arguments, give them in the task as `xacro_args: {name: value}`"
        ) from error


def _select_joints(elements: Mapping[str, ET.Element], joints: Sequence[str] | None) -> list[str]:
    for name, joint in elements.items():
        if joint.get("type") not in (*_MOVABLE, "fixed"):
            raise InputError(
                f"joint '{name}' has type '{joint.get('type')}'; "
                f"a fixed-base arm has only fixed, {', '.join(_MOVABLE)} joints"
            )
    movable = [name for name, joint in elements.items() if joint.get("type") in _MOVABLE]
    if joints is None:
        joints = [name for name in movable if elements[name].find("mimic") is None]
    for name in joints:
        if name not in movable:
            raise UnknownNameError("joint", name, movable)
        if joints.count(name) > 1:
            raise InputError(f"joint '{name}' is listed twice; list it once")
    if not 1 <= len(joints) <= MAX_JOINTS:
        raise InputError(f"{len(joints)} movable joints; choose 1 to {MAX_JOINTS} with `joints`")
    return list(joints)


def _make_revolute(joint: ET.Element) -> None:
    joint.set("type", "revolute")
    limit = joint.find("limit")
    if limit is None:
        limit = ET.SubElement(joint, "limit")
    limit.attrib = {"effort": "0", "velocity": "0", **limit.attrib, "lower": "-1", "upper": "1"}


def _build(urdf: str) -> pin.Model:
    """urdfdom prints its complaints, and drops a malformed inertia without raising."""
    with tempfile.TemporaryFile("w+") as printed:
        stderr = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            model = pin.buildModelFromXML(urdf)
        except (ValueError, RuntimeError):
            model = None
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        printed.seek(0)
        errors = [line[6:].strip() for line in printed if line.startswith("Error:")]
    if model is None or errors:
        raise InputError(f"not a valid URDF: {'; '.join(errors[:2])}")
    return model


def _check_inertia(model: pin.Model, elements: Mapping[str, ET.Element]) -> None:
    """Refuse a singular mass matrix, and name the link that causes it."""
    mass = pin.crba(model, model.createData(), np.sin(1.0 + np.arange(model.nq)))
    values, vectors = np.linalg.eigh(mass, UPLO="U")
    if values[0] > 1e-12 * max(values[-1], 1.0):
        return
    joint = model.names[1 + int(np.argmax(np.abs(vectors[:, 0])))]
    link = elements[joint].findall("child")[0].get("link")
    raise InputError(
        f"link '{link}', which joint '{joint}' moves, has no inertia. "
        "Give it an <inertial>, or lock the joint by leaving it out of `joints`"
    )
