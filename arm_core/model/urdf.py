"""Robot descriptions: find them, expand xacro, and turn them into a Pinocchio model."""

import os
import sys
import tempfile
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import number, read_bytes, within
from arm_core.model import packages

MAX_JOINTS = 32
# Parsers recurse, over the elements and along the chain.
MAX_NESTING = 64
MAX_LINKS = 1000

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

# A thin rod's inertia, rounded to two digits, may be negative by this share of its largest.
ROUNDING = 0.01

_MOVABLE = ("revolute", "continuous", "prismatic")


@dataclass(frozen=True, eq=False)
class Mimic:
    """A joint whose position is `multiplier` times its leader's, plus `offset`."""

    leader: str
    multiplier: float
    offset: float


@dataclass(frozen=True, eq=False)
class Mechanism:
    """What moves in a URDF.

    Attributes:
        model: With one coordinate for each of `joints` and of `mimics`. Continuous joints are
            revolute joints without limits.
        continuous: The names of those.
        mimics: The joints that follow one of `joints`, by name.
    """

    model: pin.Model
    joints: list[str]
    continuous: list[str]
    mimics: dict[str, Mimic]


def read_description(path: Path, xacro_args: Mapping[str, str] | None = None) -> str:
    """The URDF text of a file. Xacro is a program, so only a file named `.xacro` is expanded."""
    content = read_bytes(path)
    root = parse_xml(content)
    if path.suffix.lower() == ".xacro":
        return _expand_xacro(path, xacro_args or {})
    if any("xacro" in str(element.tag).rpartition("}")[0] for element in root.iter()):
        raise InputError(
            "it holds xacro, which is a program and can do anything that you can. "
            "If you trust it, give it a name that ends in .xacro"
        )
    return ET.tostring(root, encoding="unicode")


def parse_xml(text: str | bytes) -> ET.Element:
    """The <robot> element of a URDF or xacro text."""
    try:
        root = ET.fromstring(text.lstrip())
    except (ET.ParseError, ValueError, LookupError) as error:
        raise InputError(f"not valid XML ({error}); give a URDF or xacro file") from error
    if root.tag != "robot":
        raise InputError(f"the top element is <{root.tag}>, where a URDF has <robot>")
    level = [root]
    for _ in range(MAX_NESTING):
        level = [child for element in level for child in element]
    if level:
        raise InputError(f"its elements are nested over {MAX_NESTING} deep, so it is no URDF")
    return root


def build_mechanism(urdf: str, joints: Sequence[str] | None) -> Mechanism:
    """The model of `joints` and their mimics. The others are locked, nearest to zero."""
    root = parse_xml(urdf)
    elements = {joint.get("name", ""): joint for joint in root.findall("joint")}
    names = _select_joints(elements, joints)
    _check_tree(root)
    continuous = [name for name, joint in elements.items() if joint.get("type") == "continuous"]
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
        if any(mass.get("value", "").strip().startswith("-") for mass in link.iter("mass")):
            raise InputError(f"link '{link.get('name')}' has a negative mass; correct it")
    movable = {name: joint for name, joint in elements.items() if joint.get("type") in _MOVABLE}
    mimics = {name: _mimic(name, movable, names) for name in movable}
    for name, joint in elements.items():
        with within(f"joint '{name}'"):
            (_make_revolute if name in continuous else _use_soft_limits)(joint)
        joint[:] = [child for child in joint if child.tag not in ("mimic", "safety_controller")]
    whole = _build(root)
    rest = dict(
        zip(
            list(whole.names)[1:],
            np.clip(0.0, whole.lowerPositionLimit, whole.upperPositionLimit),
            strict=True,
        )
    )
    for name, mimic in mimics.items():
        if mimic.leader not in names:
            _lock(movable[name], mimic.multiplier * rest[mimic.leader] + mimic.offset)
    model = _build(root)
    _check_links(root, model)
    if (negative := np.minimum(model.damping, model.friction) < 0).any():
        name = model.names[1 + int(negative.argmax())]
        raise InputError(f"joint '{name}' has a negative damping or friction; correct it")
    for name in filter(model.existJointName, continuous):
        index = model.joints[model.getJointId(name)].idx_q
        model.lowerPositionLimit[index], model.upperPositionLimit[index] = -np.inf, np.inf
    followers = {n: m for n, m in mimics.items() if m.leader in names and n not in names}
    return Mechanism(model, names, [name for name in continuous if name in names], followers)


def build_geometry(
    urdf: str, folder: Path | None, model: pin.Model, kind: str
) -> pin.GeometryModel:
    """The `collision` or `visual` shapes of a URDF that lies in `folder`, attached to `model`."""
    root, missing = parse_xml(urdf), []
    for link in root.findall("link"):
        link[:] = link.findall(kind)
        for mesh in link.iter("mesh"):
            if path := find_mesh(mesh, folder):
                mesh.set("filename", str(path))
            else:
                missing.append(f"{mesh.get('filename')} of link '{link.get('name')}'")
    if missing:
        more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"cannot find the {kind} mesh {', '.join(missing[:3])}{more}. "
            "Source the workspace that has the meshes, or correct their paths in the URDF"
        )
    text, which = ET.tostring(root, encoding="unicode"), getattr(pin.GeometryType, kind.upper())
    try:
        return pin.buildGeomFromUrdfString(model, text, which)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot read a {kind} shape: {' '.join(str(error).split())}") from error


def find_mesh(mesh: ET.Element, folder: Path | None) -> Path | None:
    """The file of a <mesh> in a URDF that lies in `folder`, if it exists."""
    try:
        path = packages.resolve(mesh.get("filename", ""), folder)
    except InputError:
        return None
    return path.resolve() if os.path.isfile(path) else None


def _expand_xacro(path: Path, arguments: Mapping[str, str]) -> str:
    import xacrodoc

    xacrodoc.packages.reset()
    # xacrodoc has no other way to add a finder, and its own fails where ROS is not sourced.
    xacrodoc.packages._finder.finder_funcs = [
        (lambda name: str(packages.find_package(name, path.resolve().parent)), ())
    ]
    try:
        document = xacrodoc.XacroDoc.from_file(
            str(path), subargs={"name": "arm", **arguments}, walk_up=False, resolve_packages=False
        )
        return str(document.to_urdf_string())
    except Exception as error:  # xacro lets the errors of its expressions through as they are
        raise InputError(
            f"xacro failed: {' '.join(str(error).split())}. "
            "If the file takes arguments, give them in the task as `xacro_args: {name: value}`"
        ) from error


def _check_tree(root: ET.Element) -> None:
    """urdfdom accepts a link with two parents, and Pinocchio then follows the loop for ever."""
    if len(root.findall("link")) > MAX_LINKS:
        raise InputError(f"it has over {MAX_LINKS} links, which is the limit")
    children = [child.get("link") for child in root.findall("joint/child")]
    for link, count in Counter(children).items():
        if count > 1:
            raise InputError(f"link '{link}' is the child of {count} joints; a URDF is a tree")


def _mimic(name: str, movable: Mapping[str, ET.Element], driven: Sequence[str]) -> Mimic:
    """Follow a chain of mimics to its end. A driven or a plain joint is its own leader."""
    found = Mimic(name, 1.0, 0.0)
    for _ in movable:
        tag = movable[found.leader].find("mimic")
        if tag is None or found.leader in driven:
            return found
        with within(f"the <mimic> of joint '{found.leader}'"):
            if (leader := tag.get("joint", "")) not in movable:
                return found
            multiplier, offset = number(tag.get("multiplier", 1)), number(tag.get("offset", 0))
        found = Mimic(
            leader, found.multiplier * multiplier, found.multiplier * offset + found.offset
        )
    raise InputError(f"joint '{name}' mimics itself, directly or through others; correct it")


def _use_soft_limits(joint: ET.Element) -> None:
    """Narrow the limits to the <safety_controller>'s, unless that leaves no range."""
    limit, safety = joint.find("limit"), joint.find("safety_controller")
    if limit is None or safety is None:
        return
    lower = max(number(limit.get("lower", 0)), number(safety.get("soft_lower_limit", -1e300)))
    upper = min(number(limit.get("upper", 0)), number(safety.get("soft_upper_limit", 1e300)))
    if lower < upper:
        limit.attrib.update(lower=repr(lower), upper=repr(upper))


def _lock(joint: ET.Element, position: float) -> None:
    """Make a joint a fixed one. Pinocchio's own reduction fails if a link has a joint's name."""
    if position:
        axis = _triple(joint.find("axis"), "xyz", "1 0 0")
        shift = position * axis / np.linalg.norm(axis)
        sliding = joint.get("type") == "prismatic"
        origin = joint.find("origin")
        placement = pin.SE3(
            pin.rpy.rpyToMatrix(_triple(origin, "rpy")), _triple(origin, "xyz")
        ) * pin.SE3(pin.exp3(shift * (not sliding)), shift * sliding)
        joint[:] = [child for child in joint if child is not origin]
        rpy = pin.rpy.matrixToRpy(placement.rotation)
        ET.SubElement(joint, "origin", xyz=spaced(placement.translation), rpy=spaced(rpy))
    joint.set("type", "fixed")


def _triple(element: ET.Element | None, key: str, default: str = "0 0 0") -> Array:
    return np.array((default if element is None else element.get(key, default)).split(), float)


def spaced(values: Array) -> str:
    """Numbers as a URDF's attribute, with every digit."""
    return " ".join(map(repr, values.tolist()))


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


def _build(root: ET.Element) -> pin.Model:
    """urdfdom prints its complaints, and drops a malformed inertia without raising."""
    with tempfile.TemporaryFile("w+") as printed:
        stderr = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            model = pin.buildModelFromXML(ET.tostring(root, encoding="unicode"))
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


def _check_links(root: ET.Element, model: pin.Model) -> None:
    """Refuse a moving link whose inertia would give it a negative kinetic energy."""
    for link in root.findall("link"):
        name, inertia = link.get("name"), link.find("inertial/inertia")
        if inertia is None or not model.existFrame(name, pin.FrameType.BODY):
            continue
        tensor = [[float(inertia.get("i" + min(a + b, b + a), 0)) for a in "xyz"] for b in "xyz"]
        lowest, _, highest = np.linalg.eigvalsh(tensor)
        moves = model.frames[model.getFrameId(name, pin.FrameType.BODY)].parentJoint
        if moves and (lowest < -ROUNDING * highest - 1e-12 or np.diag(tensor).min() < -1e-12):
            raise InputError(
                f"link '{name}' has an impossible inertia, with a principal moment of "
                f"{lowest:.3g}; correct its <inertia>"
            )
