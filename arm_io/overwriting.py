"""No command overwrites a recording."""

from pathlib import Path

from arm_model.errors import InputError

# What commands write besides recordings, and may write again.
RESULT_SUFFIXES = (".json", ".yaml", ".html", ".png", ".svg")


def refuse_to_overwrite_recording(*paths: str | Path) -> None:
    """Check output files or folders before the work starts.

    A folder is refused if it is a bag. A file that has content is refused unless it is a result,
    since a recording may go by any name.
    """
    for path in map(Path, paths):
        if path.is_dir():
            taken = any(any(path.glob(name)) for name in ("metadata.yaml", "*.mcap", "*.db3"))
        else:
            result = path.resolve().suffix in RESULT_SUFFIXES and path.name != "metadata.yaml"
            taken = path.is_file() and path.stat().st_size > 0 and not result
        if taken:
            raise InputError(
                f"{path}: it exists, and no command overwrites a recording; "
                "choose another name with --out, or remove it first"
            )
