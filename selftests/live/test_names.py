"""Names stay right while code comes and goes, and travel in a capture that holds no secrets."""
import shutil
import stat
import subprocess
from pathlib import Path

from selftests.lib import fxt, samples
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.paths import ROOT, workload
from selftests.lib.samples import MODES
from selftests.lib.tracing import LiveTest, Traced, hybridtrace, noisy, scenario, words

ZSTD_MAGIC = bytes.fromhex("28b52ffd")


def plugins_seen(traced: Traced, start_ns: int, end_ns: int) -> set[str]:
    return {name for s in samples.read(traced.capture, "tick") if start_ns <= s.time_ns <= end_ns
            for name in s.user if name.endswith("_plugin") and name.startswith("in_")}


def unpacked(capture: bytes) -> bytes:
    """What its compressed chunks hold. zstd stops at the bytes that follow each."""
    return b"".join(subprocess.run(["zstd", "-dc"], input=ZSTD_MAGIC + rest,
                                   capture_output=True).stdout
                    for rest in capture.split(ZSTD_MAGIC)[1:])


class Names(LiveTest):
    def assert_named(self, traced: Traced) -> None:
        """Of the scenario "spin"."""
        callers = [[outer.name for outer in s.ancestors()]
                   for s in traced.slices("sample", "compute")]
        self.assertTrue(callers, {s.name for s in traced.slices("sample")})
        self.assertEqual({(names[0], names[-1]) for names in callers}, {("spin", "_start")})

    def copy_of_workload(self) -> Path:
        return Path(shutil.copy(workload("stacks"), self.new_folder()))

    def test_a_slice_and_the_report_say_where_a_function_is_defined(self) -> None:
        traced, _ = self.attach(scenario("stalls", "slow-but-unhindered"), "--kernel")
        source = (ROOT / "selftests/workloads/stalls.c").read_text().splitlines()
        shown = traced.slices("sample", "sort_everything")[0].args
        run = next(r for r in traced.report["longest_runs"] if r["function"] == "sort_everything")
        self.assertEqual((shown["file"], shown["line"]), (run["source_file"], run["source_line"]))
        self.assertRegex(run["source_file"], "workloads/stalls.c$")
        self.assertIn("void sort_everything(void)", source[run["source_line"] - 1])

    def test_libraries_that_take_turns_at_one_address(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(scenario("stacks", "plugins", 3), *mode)
                self.assertEqual(len(set(facts.all("address"))), 1)
                self.assertEqual([plugins_seen(traced, *turn)
                                  for turn in zip(facts.all("start_ns"), facts.all("end_ns"))],
                                 [{"in_first_plugin"}, {"in_second_plugin"}, {"in_first_plugin"}])

    def assert_churn_is_never_misnamed(self, traced: Traced, pid: int) -> tuple[int, int]:
        """Gives how many ticks are named inside a plugin, and how many stop short of _start."""
        ticks = [s for s in samples.read(traced.capture, "tick", pid) if s.user]
        pairs = [{word for name in s.user for word in ("first", "second")
                  if name.endswith(f"_{word}_plugin")} for s in ticks if "run_plugin" in s.user
                 or "in_first_plugin" in s.user or "in_second_plugin" in s.user]
        self.assertEqual(sum(len(words) > 1 for words in pairs), 0, f"of {len(pairs)}")
        return len(pairs), sum(s.partial for s in ticks)

    def test_thousands_of_libraries_a_second_at_one_address(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(scenario("stacks", "plugin-churn", 1500), *mode)
                named, partial = self.assert_churn_is_never_misnamed(traced, facts["target_pid"])
                self.assertGreater(named, 100)
                if not traced.report["lost"]["perf_records"]:
                    self.assertLess(partial, named / 10)

    def test_libraries_swapped_while_records_were_lost_are_not_misnamed(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                target = self.start(scenario("stacks", "plugin-churn", 10000 // SLOWDOWN))
                tracer = self.tracer("-p", target.pid, "--sample-rate", 50, *mode)
                with tracer.paused():
                    target.go()
                    target.read_until("ready")
                target.finish()
                traced = tracer.wait()
                if SLOWDOWN == 1:
                    self.assertGreater(traced.report["lost"]["perf_records"], 0)
                named, _ = self.assert_churn_is_never_misnamed(traced, target.pid)
                self.assertGreater(named, 5)

    @noisy
    def test_library_loaded_while_records_were_lost(self) -> None:
        """The recorder gives way to others, and has to read /proc before the target exits."""
        for mode in MODES:
            with self.subTest(mode=mode):
                target = self.start(scenario("stacks", "plugins-in-a-flood", 40000))
                tracer = self.tracer("-p", target.pid, *mode)
                with tracer.paused():
                    target.go()
                    facts = target.read_until("ready")
                target.finish()
                traced = tracer.wait()
                self.assertGreater(traced.report["lost"]["perf_records"], 0)
                self.assertEqual(len(set(facts.all("address"))), 1)
                last = [s for s in samples.read(traced.capture, "tick", target.pid)
                        if "run_plugin" in s.user][-1]
                self.assertIn("in_second_plugin", last.user)

    def test_process_whose_main_thread_has_exited(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.attach(scenario("faults", "headless"), *mode)
                self.assertTrue(any({"misnamed", "misname_alone"} <= set(s.user)
                                    for s in samples.read(traced.capture)))

    def test_exec_between_programs_at_one_address(self) -> None:
        script = '"$0" 100; exec "$1" 100'
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, _ = self.launch(words("sh", "-c", script, workload("busy_c-no-pie"),
                                              workload("busy_cxx-no-pie")), *mode)
                ticks = samples.read(traced.capture, "tick")
                in_c = {s.pid for s in ticks if "sort_numbers" in s.user}
                in_cxx = {s.pid for s in ticks if "busy::give_up" in s.user}
                self.assertEqual((len(in_c), len(in_cxx), len(in_c | in_cxx)), (1, 1, 2))

    def test_binary_deleted_or_replaced(self) -> None:
        for mode in MODES:
            for replaced in (False, True):
                with self.subTest(mode=mode, replaced=replaced):
                    program = self.copy_of_workload()
                    target = self.start(words(program, "spin", 100))
                    program.unlink()
                    if replaced:
                        shutil.copy(workload("busy_c"), program)
                    tracer = self.tracer("-p", target.pid, *mode)
                    target.finish()
                    self.assert_named(tracer.wait())

    def test_target_in_a_container(self) -> None:
        """Outside, its path leads to another program."""
        folder = self.new_folder()
        shutil.copy(workload("busy_c"), folder / "program")
        script = 'mount -t tmpfs none "$0" && cp "$1" "$0/program" && exec "$0/program" spin 200'
        command = words("unshare", "-mpf", "--kill-child", "sh", "-c", script, folder,
                        workload("stacks"))
        for mode in MODES:
            with self.subTest(mode=mode, how="attached"):
                outer = self.start(command)
                pid = subprocess.check_output(words("pgrep", "-P", outer.pid), text=True)
                tracer = self.tracer("-p", pid, *mode)
                outer.finish()
                self.assert_named(tracer.wait())
            with self.subTest(mode=mode, how="launched"):
                self.assert_named(self.launch(command, *mode)[0])

    def test_target_that_exited_before_its_stacks_were_read(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                shell = self.start(words("sh", "-c", """echo '{"ready": 1}'; read _; exec "$@" """,
                                         "sh", *scenario("stacks", "spin", 60 * SLOWDOWN)))
                # One ring must hold all samples, the loader's too.
                tracer = self.tracer("-p", shell.pid, "--sample-rate", 1000 // SLOWDOWN, *mode)
                with tracer.paused():
                    shell.finish()
                self.assert_named(tracer.wait())

    def test_capture_converts_where_the_binaries_are_absent(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                program = self.copy_of_workload()
                traced, _ = self.attach(words(program, "naps", 2), *mode)
                program.unlink()
                done = hybridtrace("convert", "capture", "-o", "again.fxt", "--symfs",
                                   self.new_folder(), cwd=traced.folder)
                self.assertEqual(done.returncode, 0, done.stderr)
                again = fxt.read(traced.folder / "again.fxt").select("sample")
                self.assertEqual([(s.name, s.args) for s in again],
                                 [(s.name, s.args) for s in traced.slices("sample")])
                self.assertLessEqual({"compute", "nap_here", "main"}, {s.name for s in again})
                self.assertTrue(any("nanosleep" in s.name for s in again))

    def test_capture_is_private_and_holds_no_stack_memory(self) -> None:
        for mode in MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(scenario("stacks", "secret"), *mode)
                self.assertEqual(stat.S_IMODE(traced.capture.stat().st_mode), 0o600)
                stored = traced.capture.read_bytes()
                contents = unpacked(stored)
                self.assertIn(b"keep_secret", contents)
                self.assertNotIn(facts["secret"].to_bytes(8, "little"), stored + contents)
