"""Runs workloads under hybridtrace, as a user would."""
import json
import os
import select
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from selftests.lib import fxt, retry, sanitizer
from selftests.lib.namespace import is_confined
from selftests.lib.paths import HYBRIDTRACE, workload

Word = str | int | Path
Json = dict[str, Any]
noisy = retry.noisy

# Only a bound on a hang: emulated guests are slow.
TIMEOUT_S = 180
READY_LINE = "hybridtrace: recording"
EVENTS_ONLY = ("--kernel", "--calls", "none", "--stacks", "none")
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE, -signal.SIGABRT,
           sanitizer.EXIT_STATUS}


class TracerFailed(Exception):
    """hybridtrace crashed, hung or gave the wrong exit status. No noise excuses that."""


def check_status(status: int, expected: int, stderr: str) -> None:
    if status != expected:
        raise TracerFailed(f"hybridtrace gave {status}, not {expected}:\n{stderr}")


def words(*parts: Word) -> list[str]:
    return [str(part) for part in parts]


def scenario(program: str, *arguments: Word) -> list[str]:
    return words(workload(program), *arguments)


def wait_for_state(pid: int, letter: str) -> None:
    deadline_s = time.monotonic() + TIMEOUT_S
    while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != letter:
        assert time.monotonic() < deadline_s, f"{pid} never reached state {letter}"
        time.sleep(0.005)


class Facts:
    """What a workload printed; see selftests/workloads/workload.h."""

    def __init__(self, text: str) -> None:
        self.lines: list[Json] = [json.loads(line) for line in text.splitlines()
                                  if line.startswith("{")]

    def all(self, name: str) -> list[int]:
        return [line[name] for line in self.lines if name in line]

    def __getitem__(self, name: str) -> int:
        [value] = self.all(name)
        return value


class Workload:
    """A started workload that has come as far as await_tracer()."""

    def __init__(self, command: Sequence[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True)
        self.pid = self.process.pid
        self.printed = ""
        self.read_until("ready")

    def read_until(self, fact: str) -> Facts:
        assert self.process.stdout
        # By bytes, so that communicate() finds nothing left behind in a buffer.
        start = len(self.printed)
        while not (self.printed.endswith("\n") and f'"{fact}"' in self.printed[start:]):
            byte = os.read(self.process.stdout.fileno(), 1)
            assert byte, f"the workload ended before it printed {fact}:\n{self.printed}"
            self.printed += byte.decode()
        return self.facts()

    def facts(self) -> Facts:
        """Those read so far."""
        return Facts(self.printed)

    def wait_until_asleep(self) -> None:
        wait_for_state(self.pid, "S")

    def go(self, letter: str = "x") -> None:
        assert self.process.stdin
        self.process.stdin.write(letter)
        self.process.stdin.flush()

    def finish(self) -> Facts:
        """Lets it run to its end."""
        self.printed += self.process.communicate(timeout=TIMEOUT_S)[0]
        assert self.process.returncode == 0, f"the workload failed: {self.process.returncode}"
        return Facts(self.printed)

    def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


@dataclass
class Traced:
    """What one run of hybridtrace left."""
    folder: Path
    status: int
    stdout: str
    stderr: str

    @cached_property
    def report(self) -> Json:
        loaded: Json = json.loads((self.folder / "report.json").read_text())
        return loaded

    @cached_property
    def timeline(self) -> fxt.Trace:
        return fxt.read(self.folder / "trace.fxt")

    @property
    def capture(self) -> Path:
        return self.folder / "capture"

    def thread(self, tid: int) -> Json:
        found: list[Json] = [thread for thread in self.report["threads"] if thread["tid"] == tid]
        assert len(found) == 1, f"{len(found)} threads have tid {tid}: {self.report['threads']}"
        return found[0]

    def slices(self, category: str, name: str | None = None,
               tid: int | None = None) -> list[fxt.Slice]:
        return self.timeline.select(category, name, tid)


class Tracer:
    """A hybridtrace that is recording into `folder`."""

    def __init__(self, folder: Path, *arguments: Word, prefix: Sequence[str] = ()) -> None:
        self.folder = folder
        outputs = ["-o", "trace.fxt", "--json", "report.json", "--capture", "capture"]
        self.process = subprocess.Popen(
            words(*prefix, HYBRIDTRACE, *outputs, *arguments), cwd=folder, text=True,
            errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE)
        self.said = ""
        self.read_until(READY_LINE)

    def read_until(self, text: str) -> None:
        """Reads stderr to the end of the next line that holds `text`."""
        assert self.process.stderr
        start = len(self.said)
        while not (self.said.endswith("\n") and text in self.said[start:]):
            if not select.select([self.process.stderr], [], [], TIMEOUT_S)[0]:
                raise TracerFailed(f"hybridtrace never said {text!r}:\n{self.said}")
            byte = os.read(self.process.stderr.fileno(), 1)
            if not byte:
                raise TracerFailed(f"hybridtrace ended before it said {text!r}:\n{self.said}")
            self.said += byte.decode(errors="replace")

    def wait(self, status: int = 0) -> Traced:
        stdout, stderr = self.process.communicate(timeout=TIMEOUT_S)
        traced = Traced(self.folder, self.process.returncode, stdout, self.said + stderr)
        check_status(traced.status, status, traced.stderr)
        return traced

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        wait_for_state(self.process.pid, "T")
        yield
        self.process.send_signal(signal.SIGCONT)

    def interrupt(self) -> Traced:
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def kill(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            stderr = self.process.communicate()[1]
            if self.process.returncode in CRASHES:
                raise TracerFailed(f"hybridtrace crashed with {self.process.returncode}:\n"
                                   f"{self.said}{stderr}")


def hybridtrace(*arguments: Word, cwd: Path,
                prefix: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words(*prefix, HYBRIDTRACE, *arguments), cwd=cwd, text=True,
                          errors="replace", stdin=subprocess.DEVNULL, capture_output=True,
                          timeout=TIMEOUT_S)
    if done.returncode != 0:
        retry.failed_runs.append(done.returncode)
    return done


class LiveTest(unittest.TestCase):
    """A test that traces as root. Whatever it starts is ended and removed after it."""

    def setUp(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("tracing the kernel needs root")
        self.assertTrue(is_confined(), "run live tests through selftests.run")

    def new_folder(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="hybridtrace-")))

    def start(self, command: Sequence[str]) -> Workload:
        started = Workload(command)
        self.addCleanup(started.kill)
        return started

    def tracer(self, *arguments: Word, prefix: Sequence[str] = ()) -> Tracer:
        started = Tracer(self.new_folder(), *arguments, prefix=prefix)
        self.addCleanup(started.kill)
        return started

    def attach(self, command: Sequence[str], *options: Word) -> tuple[Traced, Facts]:
        """Traces a workload from its await_tracer() to its exit. Adds the fact "target_pid"."""
        target = self.start(command)
        tracer = self.tracer("-p", target.pid, *options)
        facts = target.finish()
        facts.lines.append({"target_pid": target.pid})
        return tracer.wait(), facts

    def launch(self, command: Sequence[str], *options: Word) -> tuple[Traced, Facts]:
        traced = self.tracer(*options, "--", *command).wait()
        return traced, Facts(traced.stdout)
