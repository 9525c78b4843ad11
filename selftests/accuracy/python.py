"""Trouble within a Python service, which times it by its own clock or by a client's."""
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from http.client import HTTPConnection

from selftests.accuracy import requests, targets
from selftests.accuracy.judge import Truth
from selftests.accuracy.plants import CALM_S, Plant, Planted
from selftests.accuracy.stage import ON_SERVER_CPU, Dialogue, Stage
from selftests.accuracy.targets import PROGRAMS, Target
from selftests.lib.tracing import Word

SHOP = PROGRAMS / "shop.py"
# Ends by itself, since it leaves its CPU to nobody who could end it.
REAL_TIME_HOG = """import sys, time
for _ in sys.stdin:
    print(flush=True)
    time.sleep(0.04)
    end_s = time.monotonic() + 0.2
    while time.monotonic() < end_s: pass"""


@dataclass
class Shop(Target):
    program: Dialogue | None = None


def ask(target: Target, command: str) -> list[int]:
    assert isinstance(target, Shop) and target.program
    return [int(word) for word in target.program.ask(command).split()]


def keep_alive(stage: Stage, port: int, path: str) -> Callable[[], object]:
    connection = HTTPConnection("127.0.0.1", port)
    stage.callback(connection.close)

    def request() -> bytes:
        connection.request("GET", path)
        return connection.getresponse().read()
    request()
    return request


def shop(server: str = "", *prefix: Word) -> Callable[[Stage], Target]:
    """`server` is the command that starts one, if any."""
    def start(stage: Stage) -> Target:
        program = stage.start(*prefix, sys.executable, SHOP)
        port = int(program.ask(server) or 0)
        return Shop(program.pid, stage.new_folder(), lambda: keep_alive(stage, port, "/"), port,
                    program=program)
    return start


def behind_nginx(stage: Stage) -> Target:
    """Only nginx is traced."""
    backend = shop("threads")(stage)
    worker = targets.nginx_worker(
        stage, answer=f"location / {{ proxy_pass http://127.0.0.1:{backend.port}; }}")
    return replace(worker, traced=("-p", int((worker.folder / "pid").read_text())))


def command(name: str, prepared_by: str = "") -> Plant:
    def plant(_: Stage, target: Target) -> Planted:
        def strike() -> Truth:
            time.sleep(CALM_S)
            length_ns, victim_tid, culprit_tid = ask(target, name)
            time.sleep(CALM_S)
            return Truth(length_ns / 1e6, victim_tid, culprit_tid or None)
        return Planted(strike, lambda: ask(target, prepared_by))
    return plant


def preempted_holder(stage: Stage, target: Target) -> Planted:
    hog = stage.start(*ON_SERVER_CPU, "chrt", "-f", 10, sys.executable, "-c", REAL_TIME_HOG)

    def strike() -> Truth:
        time.sleep(CALM_S)
        hog.ask("")
        length_ns, victim_tid, _ = ask(target, "gil")
        time.sleep(CALM_S)
        return Truth(length_ns / 1e6, victim_tid, hog.pid)
    return Planted(strike)


def waits_for_work(_: Stage, target: Target) -> Planted:
    def strike() -> None:
        ask(target, "wait_for_work")
    return Planted(strike)


def requests_during_reindex(_: Stage, target: Target) -> Planted:
    request = target.connect()

    def slow() -> float:
        ask(target, "reindex")
        time.sleep(0.01)
        return requests.timed_ms(request)
    return Planted(lambda: Truth(requests.among_fast(request, slow), None))


def requests_behind_a_blocking_call(stage: Stage, target: Target) -> Planted:
    strike = requests.followed_closely(stage, target, keep_alive(stage, target.port, "/price"))
    return Planted(lambda: Truth(strike(), None))
