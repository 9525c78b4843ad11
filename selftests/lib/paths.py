"""Where the checkout, its build and the optional reference material are."""
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
SHARED = Path(os.environ.get("SHARED", ROOT.parent / "shared"))
HYBRIDTRACE = Path(os.environ.get("HYBRIDTRACE_UNDER_TEST", BUILD / "hybridtrace"))


def workload(name: str) -> Path:
    return BUILD / "workloads" / name


def tool(name: str) -> Path:
    return BUILD / "tools" / name
