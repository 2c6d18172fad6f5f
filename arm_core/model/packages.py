"""Finding ROS packages, and the files that descriptions name in them, with or without ROS."""

import os
import sys
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

from arm_core.errors import InputError

PACKAGE_URI = "package://"
# How many folders deep a workspace may keep its packages.
WORKSPACE_DEPTH = 4


def find_package(name: str, near: Path | None = None) -> Path:
    """The folder of a package.

    The first of these wins: a folder around `near`; a sourced or pip-installed package; a package
    in the workspace of `near`.

    Args:
        near: The folder of the file that names the package.
    """
    around = [near, *near.parents] if near else []
    for folder in around:
        if _package_name(folder) == name:
            return folder
    for share in _share_folders():
        if os.path.isdir(share / name):
            return share / name
    for folder in _workspace_packages(around):
        if _package_name(folder) == name:
            return folder
    # Vendors' folders are often copied without their package.xml.
    for folder in (*around, *(folder / name for folder in around[:2])):
        if folder.name == name and os.path.isdir(folder):
            return folder
    raise InputError(
        f"cannot find the package '{name}'; source its workspace, or put it beside this file's own"
    )


def resolve(address: str, folder: Path | None) -> Path:
    """The file that a path, a `file://` or a `package://` address means in a file in `folder`."""
    if address.startswith(PACKAGE_URI):
        name, _, inside = address.removeprefix(PACKAGE_URI).partition("/")
        return find_package(name, folder and folder.resolve()) / inside
    return (folder or Path()) / os.path.expanduser(address.removeprefix("file://"))


def _share_folders() -> Iterator[Path]:
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        yield Path(prefix, "share")
    yield from map(Path, filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep)))
    yield Path(sys.prefix, "share")
    yield from (Path(site, "cmeel.prefix", "share") for site in sys.path)


def _workspace_packages(around: list[Path]) -> Iterator[Path]:
    """Those beside the package that we are in, and those under the nearest `src`."""
    own = [folder.parent for folder in around if _package_name(folder)][:1]
    sources = [folder for folder in around if folder.name == "src"][:1]
    for root in (*own, *(folder / "src" for folder in around[:1]), *sources):
        yield from _packages_under(root, WORKSPACE_DEPTH if root.name == "src" else 1)


def _packages_under(folder: Path, depth: int) -> Iterator[Path]:
    for child in sorted(folder.glob("[!.]*/")) if depth else ():
        if os.path.isfile(child / "package.xml"):
            yield child
        else:
            yield from _packages_under(child, depth - 1)


def _package_name(folder: Path) -> str | None:
    try:
        return ET.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ET.ParseError):
        return None
