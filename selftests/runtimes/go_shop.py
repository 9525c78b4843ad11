"""Builds and starts the Go server in go/, and asks it for things."""
import os
import subprocess
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from selftests.lib.paths import BUILD
from selftests.lib.tracing import TIMEOUT_S
from selftests.runtimes import versions

SOURCES = Path(__file__).parent / "go"
DEBIAN = Path("/usr/bin/go")
# Whether each has C in it, and its flags. With C, the system's linker lays the file out.
BUILDS: dict[str, tuple[bool, list[str]]] = {
    "stripped": (False, ["-ldflags=-s -w"]),
    "cgo": (True, []),
    "cgo-pie": (True, ["-buildmode=pie", "-ldflags=-s -w"]),
}


def toolchains() -> list[Path]:
    return versions.programs(DEBIAN, "go-nocgo", ["1.26"], "bin/go")


@cache
def build(go: Path, kind: str) -> Path:
    has_c, flags = BUILDS[kind]
    version = subprocess.check_output([go, "env", "GOVERSION"], text=True).strip()
    program = BUILD / "runtimes" / f"{version}-{kind}" / "shop"
    settings = {"CGO_ENABLED": str(int(has_c)), "CC": "gcc", "GOFLAGS": "-buildvcs=false",
                "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    subprocess.run([go, "build", "-o", program, *flags], cwd=SOURCES, check=True,
                   env={"GOCACHE": str(BUILD / "runtimes/go-cache"), **os.environ, **settings})
    return program


def get(port: int, path: str) -> bytes:
    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    finally:
        connection.close()


def timed(port: int, path: str) -> tuple[int, int]:
    """The nanoseconds that the handler took by its own clock, and its culprit's tid or 0."""
    length_ns, tid = map(int, get(port, path).split())
    return length_ns, tid
