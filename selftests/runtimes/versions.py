"""The versions of a runtime that its tests run on."""
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

CACHE = Path.home() / ".cache/hybridtrace/runtimes"


def wants_all() -> bool:
    return os.environ.get("VERSIONS") == "all"


def from_conda_forge(package: str, version: str) -> Path:
    """The folder that it is installed in, which is kept from run to run."""
    folder = CACHE / f"{package}-{version}"
    if not any(folder.glob(f"conda-meta/{package}-*.json")):
        assert shutil.which("micromamba"), "VERSIONS=all needs micromamba: install it"
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, "--override-channels",
                        "-c", "conda-forge", f"{package}={version}"], check=True)
    return folder


def programs(debian: str | Path, package: str, versions: Sequence[str], inside: str) -> list[Path]:
    """Debian's program; with VERSIONS=all, also the path `inside` each of conda-forge's."""
    others = [from_conda_forge(package, version) / inside for version in versions if wants_all()]
    return [Path(debian), *others]
