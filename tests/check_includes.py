"""Checks that includes point one way, as docs/dev/architecture.md draws them."""
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[1]

# A folder may include these, and whatever they may. Each subfolder has a row of its own.
# Names are those in #include lines: relative to user/, or beginning with bpf/ or vmlinux.
USES: dict[str, list[str]] = {
    "vmlinux": [],
    "bpf/abi": [],
    "bpf/lib": ["bpf/abi", "vmlinux"],
    "bpf/kernel": ["bpf/lib"],
    "bpf/uprobe": ["bpf/lib"],

    "base": [],
    "trace": ["base"],
    "arch/x86_64": ["trace"],
    "capture": ["arch/x86_64"],
    "model": ["arch/x86_64", "bpf/abi"],

    "perf": ["arch/x86_64"],
    "perf/file": ["perf"],
    "perf/export": ["input"],

    "symbols": ["symbols/lines", "symbols/unwind"],
    "symbols/elf": ["arch/x86_64"],
    "symbols/lines": ["symbols/elf"],
    "symbols/unwind": ["symbols/elf"],
    "symbols/search": ["symbols"],

    "runtimes": ["symbols"],
    "runtimes/python": ["runtimes", "bpf/abi"],
    "runtimes/jvm": ["runtimes"],
    "runtimes/go": ["runtimes", "bpf/abi"],
    "runtimes/v8": ["runtimes"],

    "record/target": ["symbols/search"],
    "record/code": ["capture", "runtimes"],
    "record/source": ["record/target", "record/code", "symbols/search"],
    "record/perf": ["record/source", "perf"],
    "record/identity": ["record/perf", "bpf/abi"],
    "record/kernel": ["record/identity"],
    "record/pt": ["record/perf", "pt"],
    "record/probes": ["record/kernel"],
    "record/flight": ["record/probes"],
    "record": ["record/flight", "record/pt"],

    "input/import": ["model", "perf", "symbols", "capture", "pt"],
    "input/perf_data": ["input/import", "perf/file", "symbols/unwind"],
    "input/perf_text": ["input/import"],
    "input/json": ["input/perf_text", "report/diff"],
    "input": ["input/perf_data", "input/json"],

    "pt": ["symbols", "model"],
    "calls": ["pt"],
    "spans": ["calls"],

    "report": ["trace"],
    "report/diff": ["report"],
    "analysis/index": ["spans", "report", "runtimes", "runtimes/python"],
    "analysis/causes": ["analysis/index"],
    "analysis": ["analysis/causes"],
    "analysis/requests": ["analysis"],
    "output/text": ["report/diff"],
    "output/json": ["report/diff"],
    "output/profile": ["report"],
    "output/html": ["output/json"],
    "output/fxt": ["report", "spans"],

    "viewer": ["record/target"],
    "doctor": ["record", "input", "spans"],
    "cli": ["analysis", "output/text", "output/html", "output/fxt", "output/profile",
            "perf/export", "doctor", "viewer"],
}


def allowed(folder: str) -> set[str]:
    return {folder}.union(*map(allowed, USES[folder]))


def problems(path: Path) -> Iterator[str]:
    name = path.relative_to(ROOT)
    folder = str(name.parent).removeprefix("user/")
    if folder not in USES:
        yield f"{name}: give {folder}/ a row in tests/check_includes.py"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*(["<])([^">]+)', line)
        if not match or match[2].endswith(".skel.h"):
            continue
        is_ours = match[1] == '"' or (ROOT / "user" / match[2]).exists()
        if is_ours and str(PurePosixPath(match[2]).parent) not in allowed(folder):
            yield f"{name}:{number}: {folder}/ may not include {match[2]}"


def main() -> int:
    try:
        TopologicalSorter(USES).prepare()
    except CycleError as error:
        print(f"tests/check_includes.py: folders use each other: {error.args[1]}", file=sys.stderr)
        return 1
    found = [problem for tree in ("bpf", "user") for path in sorted((ROOT / tree).rglob("*"))
             if path.suffix in (".c", ".h", ".inc") for problem in problems(path)]
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
