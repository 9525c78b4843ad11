"""What naming Java's methods costs a busy JVM."""
from pathlib import Path

from selftests.accuracy.jvm import compile_java
from selftests.accuracy.stage import Stage, need
from selftests.lib.paths import ROOT
from tests.bench.figures import Figures
from tests.bench.recorders import Recorder, interleaved, ours

ROUNDS = 11
ROUND_MS = 700


def run(figures: Figures, folder: Path) -> None:
    compile_java(folder, ROOT / "selftests/runtimes/Busy.java")
    recorders = {"events": ours(folder, "--kernel", "--calls", "none", "--stacks", "none"),
                 "stacks": ours(folder, "--kernel")}
    with Stage() as stage:
        program = stage.start(need("java"), "-cp", folder, "Busy")
        program.ask("3000")  # for the JIT compiler to finish

        def throughput(recorder: Recorder) -> float:
            with recorder(program.pid):
                return float(program.ask(str(ROUND_MS)))
        rounds = interleaved(ROUNDS, recorders, throughput)
    figures.show("Java: throughput kept, of that without calls and stacks",
                 rounds["stacks"] / rounds["events"], at_least=0.95)
