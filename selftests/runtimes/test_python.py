"""Python's frames and causes, on each version."""
import math
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from selftests.accuracy.python import SHOP
from selftests.accuracy.stage import ON_SERVER_CPU, Dialogue, Stage
from selftests.lib import samples
from selftests.lib.tracing import LiveTest, Word
from selftests.runtimes import versions

DEBIAN = Path("/usr/bin/python3")
OTHERS = "3.9", "3.10", "3.12", "3.13", "3.14"
PARTS = "price_order", "encode_order", "rank_orders"
# The recorder hears of a process, and reads its names, within about 50 ms.
SETTLE_S = 0.3
ET_EXEC, LINKED_AT = 2, 0x400000


def numbers(program: Dialogue, command: str) -> list[int]:
    return [int(word) for word in program.ask(command).split()]


def in_order(stack: list[str], *names: str) -> bool:
    return [name for name in stack if name in names] == list(names)


class Python(LiveTest):
    def start_shop(self, python: Path, *prefix: Word) -> Dialogue:
        program = self.enterContext(Stage()).start(*prefix, python, SHOP)
        program.ask("")
        return program

    def on_each_version(self, check: Callable[[Path], None]) -> None:
        for python in versions.programs(DEBIAN, "python", OTHERS, "bin/python3"):
            with self.subTest(str(python)):
                check(python)

    def check_frames(self, python: Path) -> None:
        shop = self.start_shop(python)
        tracer = self.tracer("--kernel", "-p", shop.pid)
        profiled_ns = numbers(shop, "profile")
        [child] = numbers(shop, "fork")
        time.sleep(SETTLE_S)
        traced = tracer.interrupt()
        shop.ask("")

        ticks = samples.read(traced.capture, "tick", shop.pid)
        whole = [tick for tick in ticks
                 if not tick.partial and in_order(tick.user, "main", "<module>")]
        self.assertGreaterEqual(len(whole), 0.95 * len(ticks))
        counts = [sum(part in tick.user for tick in ticks) for part in PARTS]
        self.assertGreater(sum(counts), 100)
        for part, count, part_ns in zip(PARTS, counts, profiled_ns):
            share = part_ns / sum(profiled_ns)
            error = math.sqrt(share * (1 - share) / sum(counts))
            self.assertAlmostEqual(count / sum(counts), share, delta=5 * error + 0.02, msg=part)

        forked = [tick.user for tick in samples.read(traced.capture, "tick", child)]
        self.assertTrue(any(in_order(stack, "add_up", "price_order", "fork") for stack in forked))
        stacks = forked + [tick.user for tick in ticks]
        self.assertTrue(any(in_order(stack, "deflate", "encode_order") for stack in stacks))
        self.assertTrue(any(in_order(stack, "größe", "sorted()", "rank_orders")
                            for stack in stacks))
        # It is still waiting as the recording ends.
        waits = [wait for wait in samples.read(traced.capture, "wait") if wait.tid == shop.pid]
        self.assertTrue(any(in_order(wait.user, "waitpid()", "fork", "main") for wait in waits))

    def test_frames_reach_the_entry_and_agree_with_cprofile(self) -> None:
        self.on_each_version(self.check_frames)

    def check_causes(self, python: Path, *options: Word) -> None:
        shop = self.start_shop(python)
        shop.ask("stock")
        shop.ask("event_loop")
        tracer = self.tracer("--kernel", *options, "--top", 100, "-p", shop.pid)
        shop.ask("collection")
        # If the holder starts 5 ms late, nobody waits for it. The program's own clock tells.
        plants = (numbers(shop, "gil") for _ in range(20))
        _, waiter, gil_holder = next(plant for plant in plants if plant[0] > 30e6)
        _, _, lock_holder = numbers(shop, "lock")
        shop.ask("wait_for_work")
        shop.ask("refresh")
        traced = tracer.interrupt()

        causes = {total["cause"]: total for total in traced.report["causes"]}
        self.assertLessEqual({"gil", "lock_wait", "runtime_pause"}, set(causes), traced.stdout)
        for cause, function, holder, holding in [
                ("gil", "answer_query", gil_holder, "rebuild_index"),
                ("lock_wait", "look_up_row", lock_holder, "compact_table")]:
            # On a busy machine the holder may be preempted for most of the time.
            stall = max((stall for stall in traced.report["stalls"] if stall["tid"] == waiter
                         and function in stall["stack"]), key=lambda s: int(s["duration_ns"]))
            self.assertIn(cause, [part["root_cause"] for part in stall["parts"]])
            self.assertIn((holder, holding), [(culprit["tid"], culprit["function"])
                                              for culprit in stall["culprits"]])
        self.assertEqual([stall for stall in traced.report["stalls"]
                          if stall["root_cause"] == "lock_wait"
                          and "wait_for_work" in stall["stack"]
                          and stall["duration_ns"] > 15e6], [])
        self.assertIn("fetch_price", [wait["function"] for wait in traced.report["unusual_waits"]])
        collecting = [tick.user for tick in samples.read(traced.capture, "tick")
                      if "[garbage collection]" in tick.user]
        self.assertTrue(any("add_products" in stack for stack in collecting))
        self.assertFalse(any("rebuild_index" in stack for stack in collecting))

    def test_the_gil_a_lock_the_collector_and_a_blocked_loop_are_told_from_idleness(self) -> None:
        self.on_each_version(self.check_causes)

    def test_causes_need_no_syscall_tracing(self) -> None:
        self.check_causes(DEBIAN, "--syscalls", "waits")

    def test_a_neighbour_is_blamed_in_its_own_function(self) -> None:
        self.start_shop(DEBIAN, *ON_SERVER_CPU).ask("spin")
        target = self.enterContext(Stage()).start(*ON_SERVER_CPU, "sha256sum", "/dev/zero")
        traced = self.tracer("--kernel", "-p", target.pid, "-d", "0.6").wait()
        self.assertTrue(any("serve_orders" in tick.user
                            for tick in samples.read(traced.capture, "tick")))

    def test_a_launched_script_has_files_and_lines(self) -> None:
        script = self.new_folder() / "job.py"
        script.write_text("import time\n\ndef crunch():\n    end = time.thread_time() + 0.5\n"
                          "    while time.thread_time() < end: pass\n\ncrunch()\ntime.sleep(0.2)\n")
        traced, _ = self.launch([str(DEBIAN), str(script)], "--kernel")
        places = {(piece.args["file"], piece.args["line"])
                  for piece in traced.timeline.slices if piece.name == "crunch"}
        self.assertEqual(places, {(str(script), 3)})

    def assert_native_with_one_line(self, python: Path, line: str, *options: Word) -> None:
        shop = self.start_shop(python)
        tracer = self.tracer(*options, "-p", shop.pid)
        shop.ask("gil")
        time.sleep(SETTLE_S)
        traced = tracer.interrupt()
        self.assertEqual(traced.stderr.count("only its native frames"), 1, traced.stderr)
        self.assertIn(line, traced.stderr)
        names = {name for sample in samples.read(traced.capture) for name in sample.user}
        self.assertIn("_PyEval_EvalFrameDefault", names)
        self.assertFalse({"rebuild_index", "[unknown function]"} & names)

    def test_without_bpf_one_line_says_what_is_needed(self) -> None:
        self.assert_native_with_one_line(DEBIAN, "only with --kernel")

    def test_an_unknown_version_keeps_native_frames(self) -> None:
        version = subprocess.check_output([DEBIAN, "-c", "import sys; print(sys.hexversion)"])
        future = Path(shutil.copy(DEBIAN, self.new_folder()))
        table = subprocess.check_output(["objdump", "-T", future], text=True)
        [address] = [int(row.split()[0], 16) for row in table.splitlines()
                     if row.endswith(" Py_Version")]
        data = bytearray(future.read_bytes())
        offset = address - (LINKED_AT if data[16] == ET_EXEC else 0)
        self.assertEqual(data[offset:offset + 4], int(version).to_bytes(4, "little"))
        data[offset + 2] = 99
        future.write_bytes(data)
        self.assert_native_with_one_line(future, "is no release of Python", "--kernel")
        if versions.wants_all():  # Debian has no free-threaded build
            python = versions.from_conda_forge("python-freethreading", "3.14") / "bin/python3"
            self.assert_native_with_one_line(python, "is a free-threaded build", "--kernel")
