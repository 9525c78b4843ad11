"""Where a case's programs run: their CPUs, their folder, and their end."""
import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from selftests.lib.tracing import TIMEOUT_S, Word, words

CPUS = sorted(os.sched_getaffinity(0))
# Trouble is planted on the server's CPU, and timed from the client's.
SERVER_CPU, CLIENT_CPU = CPUS[0], CPUS[-1]
ON_SERVER_CPU = words("taskset", "-c", SERVER_CPU)
ON_CLIENT_CPU = words("taskset", "-c", CLIENT_CPU)


class Unavailable(Exception):
    """Why a case cannot run on this machine."""


def need(program: str) -> str:
    found = shutil.which(program)
    if not found:
        raise Unavailable(f"{program} is not installed")
    return found


@contextmanager
def punctual() -> Iterator[None]:
    """Keeps the calling thread's clock readings clear of the trouble, and of other work."""
    os.sched_setaffinity(0, {CLIENT_CPU})
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(20))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, CPUS)


class Dialogue:
    """A process that answers each line with a line."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.pid = process.pid

    def ask(self, line: str) -> str:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{line}\n".encode())
        answer = b""
        while not answer.endswith(b"\n"):
            is_ready = select.select([self.process.stdout], [], [], TIMEOUT_S)[0]
            more = self.process.stdout.read(4096) if is_ready else b""
            assert more, f"{self.process.args!r} did not answer {line!r}"
            answer += more
        return answer.decode().strip()


class Stage(ExitStack):
    """Ends and removes, last first, whatever was started or made on it."""

    def new_folder(self) -> Path:
        """On a disk, which /tmp often is not."""
        return Path(self.enter_context(
            tempfile.TemporaryDirectory(prefix="hybridtrace-", dir="/var/tmp")))

    def start(self, *command: Word) -> Dialogue:
        process = self.enter_context(subprocess.Popen(
            words(*command), cwd="/", bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.callback(process.terminate)
        return Dialogue(process)
