"""Step logs of real programs, from which ptgen generates PT. They are kept from run to run."""
import hashlib
import os
from pathlib import Path

from selftests.lib.paths import workload
from selftests.lib.ptgen import ptgen

CACHE = Path.home() / ".cache/hybridtrace/steps"
GETUID, GETPPID, CLONE3 = 102, 110, 435

PYTHON = """
import json, os, re
os.getppid()
for i in range(10**6):
    text = json.dumps({"id": i, "tags": sorted(str(j * 7919 % 101) for j in range(9))})
    try:
        int(re.sub(r"[0-9]+", lambda found: found[0][::-1], text))
    except ValueError:
        json.loads(text)
"""
# Each statement reaches other parts of the interpreter, and little of it runs twice.
COLD_PYTHON = """
import fractions, json, os, re
os.getppid()
for i in range(10**6):
    text = json.dumps({"id": i, "ratio": i / 7, "tags": sorted({str(j * 7) for j in range(9)})})
    total = sum(fractions.Fraction(j + i, 7 + j) for j in range(4)) + fractions.Fraction("3/8")
    re.compile(rf"(?P<key>[a-z]+)\\W+(\\d{{1,{i + 2}}})").findall(text)
    source = f"def f(x, *rest):\\n    return [y ** 2 for y in x if y != {i}] or {json.loads(text)}"
    exec(compile(source, "source", "exec"), {})
    f"{float(total):10.3f} {total!r}".encode("utf-16").decode("utf-16").title().split()
"""
SQL = """
create table t(id integer primary key, name text, size real);
create index by_name on t(name);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 40)
insert into t select i, printf('name %d', i * 7919 % 101), i / 3.0 from n;
select a.name, count(*), sum(b.size) from t a join t b on a.name < b.name group by 1 order by 3;
"""

NAMES = ("python3", "sqlite3", "c++")


def command_of(name: str) -> tuple[int | None, list[str]]:
    """The syscall that ends the program's start-up, if that is left out, and its command line."""
    return {
        "python3": (GETPPID, ["/usr/bin/python3", "-I", "-S", "-c", PYTHON]),
        "cold python3": (GETPPID, ["/usr/bin/python3", "-I", "-S", "-c", COLD_PYTHON]),
        "ls": (None, ["/usr/bin/ls", "-l", "/usr"]),
        "sqlite3": (GETUID, ["/usr/bin/sqlite3", ":memory:", SQL]),
        "c++": (CLONE3, [str(workload("busy_cxx")), "10000000"]),
    }[name]


def is_current(log: Path) -> bool:
    try:
        mappings = [line.split(maxsplit=3) for line in ptgen("maps", log).decode().splitlines()]
        return all(os.stat(words[-1]).st_ctime < log.stat().st_mtime
                   for words in mappings if words[-1].startswith("/"))
    except (OSError, RuntimeError):
        return False


def step_log(name: str, steps: int) -> Path:
    """At most so many instructions of one of the programs in command_of."""
    syscall, command = command_of(name)
    log = CACHE / hashlib.sha256(repr((syscall, command, steps)).encode()).hexdigest()[:16]
    if not is_current(log):
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = log.with_suffix(f".{os.getpid()}")
        start = [] if syscall is None else ["--from-syscall", str(syscall)]
        ptgen("record", *start, "--max-steps", str(steps), unfinished, *command,
              timeout_s=120 + steps // 2000)
        unfinished.replace(log)
    return log
