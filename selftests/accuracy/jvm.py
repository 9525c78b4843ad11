"""Targets and plants for HotSpot: its locks and its safepoints."""
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from selftests.accuracy import plants, targets
from selftests.accuracy.judge import Truth
from selftests.accuracy.stage import CLIENT_CPU, ON_SERVER_CPU, SERVER_CPU, Dialogue, Stage, need
from selftests.lib.tracing import words

LOCK_WAIT = ["checkout", r"Shop\.lookUpPrice", "lock_wait", "repricer", r"Shop\.rebuildPrices"]
# The thread that asked for the pause is held up for as long as the one that it stopped.
PAUSED_FUNCTION = r"Shop\.(takeOrders|pause|pauseAll)"
LONG_AUDIT, SHORT_AUDIT = 150_000_000, 50_000_000
# These make javac start sooner.
JAVAC_FLAGS = ("-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC")


@dataclass
class Shop(targets.Target):
    program: Dialogue = field(kw_only=True)


def compile_java(folder: Path, *sources: Path) -> None:
    subprocess.run(words(need("javac"), *JAVAC_FLAGS, "--release", 17, "-d", folder, *sources),
                   check=True)


def start_shop(stage: Stage, java: str | Path, folder: Path, *flags: str) -> Shop:
    program = stage.start(java, *flags, "-cp", folder, "Shop")
    program.ask("")
    return Shop(program.pid, folder, lambda: lambda: program.ask(""), program=program)


def shop(*flags: str) -> Callable[[Stage], targets.Target]:
    def start(stage: Stage) -> Shop:
        folder = stage.new_folder()
        compile_java(folder, targets.PROGRAMS / "Shop.java")
        return start_shop(stage, need("java"), folder, *flags)
    return start


def _program(target: targets.Target) -> Dialogue:
    assert isinstance(target, Shop)
    return target.program


def _truth(answer: str) -> Truth:
    held_up_ns, victim_tid, culprit_tid = map(int, answer.split())
    return Truth(held_up_ns / 1e6, victim_tid, culprit_tid or None)


def trouble(line: str) -> plants.Plant:
    def plant(_: Stage, target: targets.Target) -> plants.Planted:
        return plants.Planted(lambda: _truth(_program(target).ask(line)))
    return plant


def pause(first: str, line: str) -> plants.Plant:
    def plant(_: Stage, target: targets.Target) -> plants.Planted:
        program = _program(target)
        program.ask(first)

        def strike() -> Truth:
            answer = program.ask(line)
            truth = _truth(program.ask(str(LONG_AUDIT)) if line == "straggle" else answer)
            return Truth(truth.length_ms, None, truth.culprit_tid)
        return plants.Planted(strike)
    return plant


def preempted_straggler(_: Stage, target: targets.Target) -> plants.Planted:
    """The straggler has the server's CPU to itself, until a real-time task takes it."""
    program = _program(target)
    program.ask("compile")
    subprocess.run(words("taskset", "-apc", CLIENT_CPU, target.pid), check=True,
                   stdout=subprocess.DEVNULL)

    def strike() -> Truth:
        os.sched_setaffinity(int(program.ask("straggle")), {SERVER_CPU})
        with Stage() as stage:
            hog = stage.start(*ON_SERVER_CPU, "chrt", "-f", 10, "sh", "-c",
                              "read _; echo; read _; exec sha256sum /dev/zero")
            hog.ask("")
            assert program.process.stdin and hog.process.stdin
            program.process.stdin.write(f"{SHORT_AUDIT}\n".encode())
            time.sleep(0.008)
            hog.process.stdin.write(b"\n")
            time.sleep(plants.TROUBLE_S)
            hog.process.kill()
        assert program.process.stdout
        return Truth(_truth(program.process.stdout.readline().decode()).length_ms, None, hog.pid)
    return plants.Planted(strike)
