"""A net/http server, stripped, whose requests meet Go's scheduler and its collector."""
import os
from collections.abc import Callable
from pathlib import Path

from selftests.accuracy.judge import Truth
from selftests.accuracy.plants import Plant, Planted
from selftests.accuracy.requests import among_fast, timed_ms
from selftests.accuracy.stage import Stage, need
from selftests.accuracy.targets import Target
from selftests.lib.tracing import Workload
from selftests.runtimes import go_shop


def shop(processors: int) -> Callable[[Stage], Target]:
    """$GO names another toolchain than the one in PATH."""
    def start(stage: Stage) -> Target:
        program = go_shop.build(Path(need(os.environ.get("GO", "go"))), "stripped")
        server = Workload(["env", f"GOMAXPROCS={processors}", str(program)])
        stage.callback(server.kill)
        port = server.facts()["port"]
        return Target(server.pid, stage.new_folder(), lambda: lambda: go_shop.get(port, "/"), port)
    return start


def slow_path(path: str, once: str = "/") -> Plant:
    def plant(_: Stage, target: Target) -> Planted:
        go_shop.get(target.port, once)
        return Planted(lambda: Truth(
            among_fast(target.connect(), lambda: timed_ms(lambda: go_shop.get(target.port, path))),
            None))
    return plant
