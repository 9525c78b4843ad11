"""Trouble in a Node server: a blocked event loop, a full thread pool, and the collector."""
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from selftests.accuracy.judge import Truth
from selftests.accuracy.plants import CALM_S, Planted
from selftests.accuracy.requests import among_fast, get, timed_ms
from selftests.accuracy.stage import ON_SERVER_CPU, Stage, need
from selftests.accuracy.targets import PROGRAMS, Target

WARMING_REQUESTS = 200


def shop(*flags: str, pool_size: int = 4) -> Callable[[Stage], Target]:
    def start(stage: Stage) -> Target:
        server = stage.start(*ON_SERVER_CPU, "env", f"UV_THREADPOOL_SIZE={pool_size}", need("node"),
                             *flags, PROGRAMS / "shop.js")
        port = int(server.ask(""))
        for _ in range(WARMING_REQUESTS):
            get(port, "/")
        get(port, "/file")
        time.sleep(CALM_S)  # for the compiler to finish
        return Target(server.pid, stage.new_folder(), lambda: lambda: get(port, "/"), port)
    return start


def blocked_loop(stage: Stage, target: Target) -> Planted:
    """Three quick requests arrive just after a slow one."""
    pool = stage.enter_context(ThreadPoolExecutor(3))

    def late(_: int) -> None:
        time.sleep(0.005)
        get(target.port, "/")

    def contend() -> float:
        waits = pool.map(late, range(3))
        length_ms = timed_ms(lambda: get(target.port, "/rank"))
        list(waits)
        return length_ms
    return Planted(lambda: Truth(among_fast(target.connect(), contend), target.pid))


def blocking_call(_: Stage, target: Target) -> Planted:
    """A timer's callback waits for a child process, and a request arrives meanwhile."""
    def contend() -> float:
        get(target.port, "/later")
        time.sleep(0.025)
        return timed_ms(lambda: get(target.port, "/"))
    contend()
    return Planted(lambda: Truth(among_fast(target.connect(), contend), None))


def full_pool(_: Stage, target: Target) -> Planted:
    """A request needs a file while every thread of the pool is hashing."""
    def contend() -> float:
        get(target.port, "/rehash")
        time.sleep(0.01)
        length_ms = timed_ms(lambda: get(target.port, "/file"))
        time.sleep(CALM_S)
        return length_ms
    return Planted(lambda: Truth(among_fast(target.connect(), contend), None))


def collection(_: Stage, target: Target) -> Planted:
    get(target.port, "/load")
    get(target.port, "/collect")
    return Planted(lambda: Truth(
        among_fast(target.connect(), lambda: timed_ms(lambda: get(target.port, "/collect"))), None))
