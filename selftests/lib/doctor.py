"""Reads what `hybridtrace doctor` prints, and its bundles."""
import io
import re
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from selftests.lib.paths import HYBRIDTRACE, ROOT
from selftests.lib.tracing import TIMEOUT_S, Word, words

BUNDLES = ROOT / "tests/fixtures/doctor"
PARTS = ("calls", "threads", "migration", "wrap", "freeze")
SUBJECT_COLUMNS = 14


def findings(output: str) -> dict[str, str]:
    """Each verdict with its text, by subject."""
    rows = re.sub(r"\n +", " ", output).splitlines()
    return {row[:SUBJECT_COLUMNS].strip(): " ".join(row[SUBJECT_COLUMNS:].split()) for row in rows}


def parts_found(verdict: str, output: str) -> list[str]:
    return [part for part in PARTS if findings(output).get(f"PT {part}", "").startswith(verdict)]


def replay(bundle: Path, *options: Word) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words(HYBRIDTRACE, "doctor", "--replay", bundle, *options), text=True,
                          capture_output=True, timeout=TIMEOUT_S)


def unpack(bundle: Path) -> dict[str, bytes]:
    with tarfile.open(bundle) as archive:
        return {Path(member.name).name: file.read()
                for member in archive if (file := archive.extractfile(member))}


def pack(files: Mapping[str, bytes], bundle: Path) -> Path:
    with tarfile.open(bundle, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return bundle
