"""Runs perf, and hybridtrace's convert on what perf reads and writes."""
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import TIMEOUT_S, Json, Word, check_status, words

# Nothing goes to the user's build-id cache.
RECORD_OPTIONS = ("-q", "-N", "--no-bpf-event")


def perf(*arguments: Word, stdin: bytes = b"") -> bytes:
    done = subprocess.run(words("perf", *arguments), input=stdin, capture_output=True,
                          timeout=TIMEOUT_S)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def script(data: Path, *options: Word) -> str:
    with data.open("rb") as file:
        is_pipe = file.read(16)[8] == 16
    source = words("-i", "-") if is_pipe else words("-f", "-i", data)
    return perf("script", *source, *options,
                stdin=data.read_bytes() if is_pipe else b"").decode(errors="replace")


@dataclass
class Converted:
    output: Path
    report: Json
    warnings: list[str]

    @property
    def counts(self) -> Json:
        counts: Json = self.report["counts"]
        return counts

    def timeline(self) -> fxt.Trace:
        return fxt.read(self.output)


def convert(source: Path | bytes, output: Path, *options: Word) -> Converted:
    """Bytes go through a pipe."""
    done = subprocess.run(
        words(HYBRIDTRACE, "convert", source if isinstance(source, Path) else "-", "-o", output,
              "--json", "-", *options),
        input=source if isinstance(source, bytes) else b"", capture_output=True, timeout=TIMEOUT_S)
    said = done.stderr.decode(errors="replace")
    check_status(done.returncode, 0, said)
    return Converted(output, json.loads(done.stdout),
                     [line for line in said.splitlines() if ": wrote " not in line])
