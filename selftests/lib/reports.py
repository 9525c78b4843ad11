"""Generated JSON reports, with the keys that `diff` reads."""
import math
import random
from collections.abc import Callable, Sequence

from selftests.lib.tracing import Json

US, MS, SECOND = 10**3, 10**6, 10**9
BUCKET_NS = 1 << 23
SERVER_TID = 7


def latencies(usual_ns: float, seed: int = 0, count: int = 2000, drift: float = 0.03,
              factor: Callable[[float], float] = lambda _: 1) -> list[int]:
    """Neighbours are alike, by `drift`. `factor` is given the place in time, from 0 to 1."""
    chance, level, result = random.Random(seed), 0.0, []
    for i in range(count):
        level = 0.98 * level + chance.gauss(0, drift)
        result.append(round(usual_ns * factor(i / count) * math.exp(level + chance.gauss(0, 0.2))))
    return result


def series(durations_ns: Sequence[int], tid: int = SERVER_TID) -> Json:
    """Of events at even intervals within one second."""
    buckets: dict[int, list[int]] = {}
    for i, duration_ns in enumerate(durations_ns):
        buckets.setdefault(i * SECOND // len(durations_ns) // BUCKET_NS, []).append(duration_ns)
    return {"bucket_ns": BUCKET_NS, "buckets": [
        {"start_ns": index * BUCKET_NS, "count": len(each), "sum_ns": sum(each),
         "typical_ns": round(math.exp(sum(map(math.log, each)) / len(each))), "max_ns": max(each),
         "max_tid": tid} for index, each in buckets.items()]}


def endpoint(durations_ns: Sequence[int], name: str = "127.0.0.1:80", cause: str = "running",
             function: str = "handle", tid: int = SERVER_TID) -> Json:
    """All its time has one cause and function."""
    ordered, count = sorted(durations_ns), len(durations_ns)
    part = {"cause": cause, "on_cpu": False, "function": function, "time_ns": sum(ordered)}
    return {"source": "socket", "name": name, "count": count, "p50_ns": ordered[count // 2],
            "p99_ns": ordered[count * 99 // 100], "sum_ns": sum(ordered), "slow_count": 0,
            "series": series(durations_ns, tid), "typical": {"requests": count, "parts": [part]}}


def report(*endpoints: Json, **keys: object) -> Json:
    """One second of two processes, `server` and `cache`. `keys` replace the usual ones."""
    threads = [{"pid": tid, "tid": tid, "name": name, "running_ns": 100 * MS,
                "blocked_ns": 900 * MS} for tid, name in enumerate(("server", "cache"), SERVER_TID)]
    return {"schema": 1, "call_source": "samples", "host": "web1", "start_ns": 0,
            "duration_ns": SECOND, "has_wakeups": True, "threads": threads, "causes": [],
            "profile": {"series": series([MS] * 200)}, "stall_series": series([]),
            "requests": list(endpoints), **keys}
