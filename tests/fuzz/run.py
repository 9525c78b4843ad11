"""Runs the fuzz targets one after another, and prints a line for each."""
import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from selftests.lib.paths import BUILD

FOLDER = BUILD / "fuzz"


@dataclass(frozen=True)
class Target:
    short_runs: int  # executions that take a few seconds
    quiet_runs: int  # so many executions without a new edge make it quiet
    max_bytes: int = 16384
    fed_by: tuple[str, ...] = ()  # other targets, whose seeds and corpora it starts from


TARGETS = {
    "capture": Target(5000, 300_000),
    "go": Target(5000, 300_000, 4096),
    "json": Target(3000, 300_000),
    "jvm": Target(3000, 300_000, 128),
    "names": Target(5000, 300_000, 512),
    "perf_data": Target(5000, 300_000),
    "perf_map": Target(10000, 300_000, 4096),
    "perf_text": Target(5000, 300_000, 4096),
    "pt": Target(2000, 100_000, 1024),
    "python": Target(5000, 300_000, 256),
    "unwind": Target(10000, 300_000),
    "v8": Target(10000, 300_000, 4096),
    "results": Target(1500, 30_000, fed_by=("capture", "perf_data", "perf_text")),
}
# The entropic schedule, and a search for leaks after each input, would take most of the time.
# Leaks are still found at the end.
OPTIONS = ["-timeout=60", "-rss_limit_mb=2048", "-reload=0", "-entropic=0", "-detect_leaks=0"]
# For speed. Running a saved input again gives whole stacks.
ASAN_OPTIONS = "quarantine_size_mb=32:malloc_context_size=3"


def fixed_addresses() -> list[str]:
    """Some tables have pointers as keys, so addresses steer a run. A container may refuse this."""
    prefix = ["setarch", "--addr-no-randomize"]
    return [] if subprocess.run([*prefix, "true"], capture_output=True).returncode else prefix


def fuzz(name: str, corpora: list[Path], options: list[str]) -> int | None:
    """Counts the new edges; None after a failure. New inputs go into the first corpus."""
    target = TARGETS[name]
    log = FOLDER / f"{name}.log"
    # By name, as a folder's order differs between file systems.
    seeds = ",".join(str(seed) for source in target.fed_by or [name]
                     for seed in sorted((FOLDER / "seeds" / source).iterdir()))
    with log.open("w") as file:
        process = subprocess.Popen(
            [*fixed_addresses(), FOLDER / f"fuzz_{name}", *OPTIONS, *options,
             f"-max_len={target.max_bytes}", f"-artifact_prefix={FOLDER}/{name}-",
             f"-seed_inputs={seeds}", *corpora],
            stdout=file, stderr=file, env={"ASAN_OPTIONS": ASAN_OPTIONS, **os.environ})
        _, status, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", text, re.M)
    begun = re.search(r"^#(\d+)\s+INITED\s+cov: (\d+)", text, re.M)
    if status or not begun or not done:
        print("\n".join(line for line in text.splitlines() if not re.match(r"#\d", line)))
        print(f"FAIL {name}", flush=True)
        return None
    new_edges = int(done[2]) - int(begun[2])
    print(f"ok   {name}: {done[1]} executions, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
          f"{done[2]} edges, {new_edges} of them new", flush=True)
    return new_edges


def fuzz_briefly(name: str) -> bool:
    # Operands of comparisons include addresses, which would steer each run differently.
    with tempfile.TemporaryDirectory() as empty:
        options = ["-seed=1", f"-runs={TARGETS[name].short_runs}", "-use_cmp=0"]
        return fuzz(name, [Path(empty)], options) is not None


def fuzz_until_quiet(name: str) -> bool:
    """In rounds that count executions, so that a busy machine does not make a target look quiet."""
    target = TARGETS[name]
    corpora = [FOLDER / "corpus" / source for source in (name, *target.fed_by)]
    for corpus in corpora:
        corpus.mkdir(parents=True, exist_ok=True)
    while True:
        kept = sum(len(os.listdir(corpus)) for corpus in corpora)  # each is run once, at the start
        new_edges = fuzz(name, corpora, [f"-runs={kept + target.quiet_runs}"])
        if not new_edges:
            return new_edges is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--until-quiet", action="store_true",
                        help="on a corpus that is kept; else a short, seeded run")
    parser.add_argument("--only", default="", help="regular expression on the targets' names")
    options = parser.parse_args()
    built = {source.stem.removeprefix("fuzz_") for source in Path(__file__).parent.glob("fuzz_*.c")}
    if built != set(TARGETS):
        parser.error(f"TARGETS and the sources differ: {', '.join(built ^ set(TARGETS))}")
    run = fuzz_until_quiet if options.until_quiet else fuzz_briefly
    results = [run(name) for name in TARGETS if re.search(options.only, name)]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
