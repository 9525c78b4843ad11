"""The triggers on the target's code, by hardware breakpoint and by uprobe."""
import json
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from selftests.lib.emulation import IS_EMULATED
from selftests.lib.paths import ROOT, workload
from selftests.lib.tracing import (NOBODY, Facts, Json, LiveTest, Traced, Tracer, Word, hybridtrace,
                                   noisy, scenario)

MS = 1_000_000
INT3 = 0xCC
# Root takes hardware breakpoints where there are no children to follow.
BOTH_WAYS = (("--no-children",), ("--kernel",))
SERVER = scenario("triggered", "serve")
AT_ONCE = scenario("triggered", "at-once")
IN_PLUGIN = f"{workload('plugin_first')}:run_plugin"


def triggering(*specs: str) -> list[str]:
    return [word for spec in specs for word in ("--trigger", spec)]


def line_of(comment: str, shift: int = 0) -> str:
    lines = (ROOT / "selftests/workloads/triggered.c").read_text().splitlines()
    [number] = [i for i, line in enumerate(lines, 1) if f"/* {comment} */" in line]
    return f"line:workloads/triggered.c:{number + shift}"


def address_of(function: str, shift: int = 0) -> str:
    symbols = subprocess.check_output(["nm", workload("triggered")], text=True).splitlines()
    [address] = [line.split()[0] for line in symbols if line.endswith(f" {function}")]
    return f"addr:{int(address, 16) + shift:#x}"


def sleep_count(tracer: Tracer) -> int:
    return sum(int(line.split()[1])
               for status in Path(f"/proc/{tracer.process.pid}/task").glob("*/status")
               for line in status.read_text().splitlines() if line.startswith("voluntary"))


class CodeTriggerTest(LiveTest):
    def assert_fired(self, report: Json, facts: Facts, spec: str) -> Json:
        """By the workload's latest round."""
        triggers: list[Json] = report["triggers"]
        self.assertEqual([(each["spec"], each["tid"]) for each in triggers],
                         [(spec, facts.all("tid")[-1])])
        self.assertLess(facts.all("before_ns")[-1], triggers[0]["time_ns"])
        self.assertLess(triggers[0]["time_ns"], facts.all("after_ns")[-1])
        return triggers[0]

    def fire(self, *options: Word, prefix: Sequence[str] = ()) -> tuple[Traced, Facts]:
        """In a thread that is made after the attach. The target outlives the tracer."""
        target = self.start(SERVER)
        tracer = self.tracer("-p", target.pid, *options, prefix=prefix)
        target.go()
        traced = tracer.wait()
        return traced, target.finish()

    def new_folder(self) -> Path:
        folder = super().new_folder()
        folder.chmod(0o777)
        return folder

    def with_fzf(self, script: str | None) -> list[str]:
        folder = self.new_folder()
        if script:
            (folder / "fzf").write_text(f"#!/bin/sh\nPATH={os.environ['PATH']}\n{script}\n")
            (folder / "fzf").chmod(0o755)
        return ["env", f"PATH={folder}"]


class Places(CodeTriggerTest):
    def test_each_kind_gives_the_thread_the_time_and_the_stack(self) -> None:
        decoys = triggering("never_called", line_of("the line never reached"))
        for spec, function in (("rare_path", "rare_path"), ("getppid", "getppid"),
                               (address_of("rare_path"), "rare_path"),
                               (line_of("the rare line"), "rare_path")):
            for options in BOTH_WAYS:
                with self.subTest(spec=spec, options=options):
                    traced, facts = self.fire(*options, *decoys, *triggering(spec))
                    trigger = self.assert_fired(traced.report, facts, spec)
                    self.assertEqual(trigger["stack"][:2], [function, "handle"])
                    # Without libc's debug file, start_thread has no name.
                    self.assertRegex(trigger["stack"][2], r"^(start_thread|libc\.so\.6\+0x)")
                    self.assertEqual([(mark.name, mark.time_ns) for mark in traced.timeline.instants
                                      if mark.category == "trigger"], [(spec, trigger["time_ns"])])

    def test_a_line_in_every_inlined_copy(self) -> None:
        traced, facts = self.fire(*triggering(line_of("the inlined line")))
        self.assert_fired(traced.report, facts, line_of("the inlined line"))

    def test_an_address_in_the_running_process(self) -> None:
        for name, options in zip(("address", "library_address"), BOTH_WAYS):
            target = self.start(SERVER)
            spec = f"addr:{target.facts()[name]:#x}"
            tracer = self.tracer("-p", target.pid, *options, *triggering(spec))
            target.go()
            self.assert_fired(tracer.wait().report, target.finish(), spec)

    def test_mangled_and_demangled_names(self) -> None:
        for spec, options in zip(("_ZN4shop7descendEmm6ending", "shop::descend"), BOTH_WAYS):
            traced, facts = self.attach(scenario("slow_calls", "return"), *options,
                                        *triggering(spec))
            [trigger] = traced.report["triggers"]
            self.assertEqual((trigger["tid"], trigger["stack"][0]), (facts["tid"], "shop::descend"))

    def test_the_indicator_and_its_arguments(self) -> None:
        for options in BOTH_WAYS:
            traced, facts = self.fire(*options, *triggering("."))
            self.assertEqual(self.assert_fired(traced.report, facts, ".")["indicator"],
                             {"start_tsc": facts["start_tsc"], "value": -42})

    def test_a_function_chosen_with_fzf(self) -> None:
        for options in BOTH_WAYS:
            traced, facts = self.fire(*options, *triggering("?"),
                                      prefix=self.with_fzf("grep '^rare_pa'"))
            self.assert_fired(traced.report, facts, "rare_path")

    def test_an_instruction_that_no_uprobe_can_take(self) -> None:
        spec = address_of("locked_add")
        traced, facts = self.fire("--kernel", *triggering(spec, "crash", "stall:10s"))
        self.assert_fired(traced.report, facts, spec)

    def test_root_has_more_places_than_debug_registers(self) -> None:
        traced, facts = self.fire("--no-children", *triggering("spare_*"))
        self.assert_fired(traced.report, facts, "spare_*")


class Launching(CodeTriggerTest):
    def test_the_first_instructions_of_the_program_and_of_its_library(self) -> None:
        for function in ("_start", "__libc_early_init"):
            for options in BOTH_WAYS:
                with self.subTest(function=function, options=options):
                    traced, facts = self.launch(AT_ONCE, *options, *triggering(function))
                    [trigger] = traced.report["triggers"]
                    self.assertEqual((trigger["tid"], trigger["stack"][0]),
                                     (facts["tid"], function))
                    self.assertLess(trigger["time_ns"], facts["before_ns"])

    def test_the_command_keeps_its_status(self) -> None:
        traced = self.tracer(*triggering("never_called"), "--", *AT_ONCE, 7).wait(status=7)
        self.assertEqual(traced.report["triggers"], [])

    def test_a_forked_child(self) -> None:
        traced, facts = self.launch(scenario("triggered", "in-child"), *triggering("rare_path"))
        self.assert_fired(traced.report, facts, "rare_path")

    def test_the_only_call_into_a_library_that_is_loaded_later(self) -> None:
        for run, options in zip((self.launch, self.attach), BOTH_WAYS):
            traced, facts = run(scenario("triggered", "plugin", 1), *options,
                                *triggering(IN_PLUGIN))
            self.assert_fired(traced.report, facts, IN_PLUGIN)


class Unprivileged(CodeTriggerTest):
    def setUp(self) -> None:
        super().setUp()
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("kernel.perf_event_paranoid allows no unprivileged perf events")
        folder = self.new_folder()
        self.program = shutil.copy(workload("triggered"), folder)
        self.in_plugin = f"{shutil.copy(workload('plugin_first'), folder)}:run_plugin"

    def launch_as_nobody(self, spec: str, *arguments: Word) -> None:
        traced = self.tracer(*triggering(spec), "--", self.program, *arguments,
                             prefix=NOBODY).wait()
        self.assert_fired(traced.report, Facts(traced.stdout), spec)

    def test_attached_with_all_four_registers(self) -> None:
        target = self.start([*NOBODY, self.program, "serve"])
        tracer = self.tracer("-p", target.pid, *triggering("spare_[1-4]"), prefix=NOBODY)
        target.go()
        self.assert_fired(tracer.wait().report, target.finish(), "spare_[1-4]")

    def test_launched(self) -> None:
        self.launch_as_nobody("getppid", "at-once")

    def test_a_forked_child(self) -> None:
        self.launch_as_nobody("rare_path", "in-child")

    def test_a_set_user_id_program_keeps_its_rights(self) -> None:
        program = Path(shutil.copy("/usr/bin/id", self.new_folder()))
        os.chown(program, 1, 1)
        program.chmod(0o4755)
        alone = subprocess.check_output([*NOBODY, program, "-u"], text=True)
        traced = self.tracer(*triggering("getppid"), "--", program, "-u", prefix=NOBODY).wait()
        self.assertEqual(traced.stdout[:len(alone)], alone)
        self.assertIn("ptrace is refused", traced.stderr)

    @noisy
    def test_a_library_that_is_loaded_later(self) -> None:
        self.launch_as_nobody(self.in_plugin, "plugin", 200)

    def test_the_registers_run_out(self) -> None:
        target = self.start([*NOBODY, self.program, "serve"])
        self.tracer("-p", target.pid, *triggering("spare_[1-3]"), prefix=NOBODY)
        for spec, message in (("spare_*", "at 5 places, and the CPU has 4 debug registers"),
                              ("spare_[45]", "no debug register left")):
            done = hybridtrace("-p", target.pid, *triggering(spec), cwd=self.new_folder(),
                               prefix=NOBODY)
            self.assertEqual(done.returncode, 1)
            self.assertIn(message, done.stderr)


class Slow(CodeTriggerTest):
    def catch(self, how: str, function: str, *options: Word) -> tuple[Json, Facts]:
        # Emulated, the traps alone make a deep call slow.
        limit_ms = 400 if IS_EMULATED and how == "deep" else 40
        spec = f"slow:{function}:{limit_ms}ms"
        traced, facts = self.attach(scenario("slow_calls", how, limit_ms + 5), "--kernel", *options,
                                    *triggering(f"slow:{function}:1s", spec))
        trigger = self.assert_fired(traced.report, facts, spec)
        start_ns = trigger["time_ns"] - trigger["duration_ns"]
        self.assertGreater(start_ns, facts["before_ns"])
        self.assertGreaterEqual(trigger["duration_ns"], (limit_ms + 5) * MS)
        [nap] = [call for call in traced.slices("syscall", "clock_nanosleep")
                 if start_ns < call.start_ns < trigger["time_ns"] - limit_ms * MS][:1]
        spans = [span for span in nap.ancestors() if span.category == "probe"]
        if options:
            self.assertEqual(len(traced.slices("probe")), 7)
        else:
            self.assertEqual([(span.name, span.start_ns, span.end_ns) for span in spans],
                             [(function, start_ns, trigger["time_ns"])])
            self.assertEqual(traced.slices("probe"), spans)
        return trigger, facts

    @noisy
    def test_the_innermost_of_recursive_calls(self) -> None:
        trigger, facts = self.catch("return", "shop::descend")
        self.assertLess(trigger["time_ns"], facts["inner_end_ns"])
        self.assertIn("nap", trigger["stack"])

    @noisy
    def test_recursion_deeper_than_is_timed(self) -> None:
        self.catch("deep", "shop::descend")

    @noisy
    def test_calls_that_end_without_a_return(self) -> None:
        self.catch("throw", "shop::descend")
        self.catch("longjmp", "shop::descend")
        self.catch("conditional", "jumper")
        self.catch("computed", "jumper")

    @noisy
    def test_a_function_that_is_probed_too_gets_one_span_a_call(self) -> None:
        self.catch("computed", "jumper", "--probe", "jumper")

    def test_a_call_that_does_not_end(self) -> None:
        for spec, window in (("slow:jumper:100ms", "1s"), ("slow:jumper:300ms", "100ms")):
            target = self.start(scenario("slow_calls", "computed", 1_000_000))
            tracer = self.tracer("-p", target.pid, "--kernel", "--window", window,
                                 *triggering(spec))
            target.go()
            traced = tracer.wait()
            [trigger], [span] = traced.report["triggers"], traced.slices("probe", "jumper")
            self.assertEqual((trigger["spec"], trigger["tid"]), (spec, target.pid))
            self.assertGreaterEqual(trigger["duration_ns"], 300 * MS)
            self.assertEqual(span.start_ns, max(trigger["time_ns"] - trigger["duration_ns"],
                                                traced.report["start_ns"]))
            self.assertGreater(span.end_ns, trigger["time_ns"])

    def test_launched(self) -> None:
        traced, facts = self.launch(scenario("slow_calls", "throw", 45), "--kernel",
                                    *triggering("slow:nap:40ms"))
        self.assert_fired(traced.report, facts, "slow:nap:40ms")


class Care(CodeTriggerTest):
    def test_they_are_armed_again(self) -> None:
        """Real-time priority makes the first hit come at once, as a hot function's would."""
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
        self.addCleanup(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        for options in BOTH_WAYS:
            target = self.start(["chrt", "--fifo", "1", *SERVER])
            tracer = self.tracer("-p", target.pid, *options, "--window", "100ms", "--snapshots", 0,
                                 *triggering("rare_path"))
            for number in (1, 2):
                target.go()
                facts = target.read_until("first_byte")
                tracer.read_until("is converted")
                report = json.loads((tracer.folder / f"report.{number}.json").read_text())
                self.assert_fired(report, facts, "rare_path")
            tracer.interrupt()

    @noisy
    def test_a_hot_function_does_not_wake_the_recorder(self) -> None:
        target = self.start(scenario("triggered", "hot"))
        quiet = ("-p", target.pid, "--calls", "none", "--stacks", "none", "--snapshots", 0)
        for options in (["--no-children", *triggering("rare_path")],
                        ["--kernel", *triggering("rare_path")],
                        ["--kernel", *triggering("slow:rare_path:10s")]):
            tracer = self.tracer(*quiet, *options)
            while "rare_path" in options and not (tracer.folder / "report.1.json").exists():
                time.sleep(0.01)
            before = sleep_count(tracer)
            time.sleep(0.4)
            # It pauses after each slice of work, and an emulated CPU needs more of those.
            self.assertLess(sleep_count(tracer) - before, 100 if IS_EMULATED else 50)
            tracer.interrupt()
            report = json.loads((tracer.folder / "report.1.json").read_text())
            self.assertEqual((report["probes"], report["lost"]["probe_hits"]), ([], 0))

    def patched_around_a_kill(self, *options: Word) -> list[bool]:
        """Whether the target saw an int3 before the tracer was killed, and after."""
        target = self.start(SERVER)
        tracer = self.tracer("-p", target.pid, *options, *triggering("rare_path"))
        with tracer.paused():
            target.go()
            target.read_until("first_byte")
            tracer.process.kill()
        tracer.wait(status=-9)
        target.go()
        return [byte == INT3 for byte in target.finish().all("first_byte")]

    def test_breakpoints_leave_nothing_when_we_are_killed(self) -> None:
        self.assertEqual(self.patched_around_a_kill("--no-children"), [False, False])

    def test_probes_leave_nothing_when_we_are_killed(self) -> None:
        self.assertEqual(self.patched_around_a_kill("--kernel"), [True, False])

    def test_what_could_never_fire_is_refused(self) -> None:
        for spec, message in (
                (f"{AT_ONCE[0]}:rare_pth", "near matches: rare_path"),
                (f"slow:{AT_ONCE[0]}:rare_pth:1ms", "near matches: rare_path"),
                ("only_inlined", "exists only inlined"),
                ("strspn", "indirect function"),
                ("addr:0x10", "is not in the program's code"),
                (address_of("locked_add", 1), "in the middle of an instruction"),
                ("line:triggered.c:9999", "no code at or after line 9999"),
                (line_of("the rare line", -1), f"next one is {line_of('the rare line')}")):
            with self.subTest(spec):
                self.assertIn(message, self.refusal(spec))
        self.assertIn("needs fzf", self.refusal("?", prefix=self.with_fzf(None)))
        self.assertIn("no function was chosen", self.refusal("?", prefix=self.with_fzf("exit 130")))

    def test_what_may_be_loaded_later_is_remarked_on_before_recording(self) -> None:
        tracer = self.tracer("--kernel", *triggering("getpid_", "slow:getpgid_:1ms", ".",
                                                     "line:iggered.c:30"), "--", "echo")
        for message in ("'getpid_'.*near matches: getpid", "'getpgid_'.*near matches: getpgid",
                        "needs a function named magic_trace_stop_indicator", "compiled with -g"):
            self.assertRegex(tracer.said, f"{message}.* is awaited")
        self.assertEqual(tracer.wait().stderr.count("was never armed"), 4)

    def refusal(self, spec: str, command: Sequence[str] = AT_ONCE,
                prefix: Sequence[str] = ()) -> str:
        """The command has not run, and no file is left."""
        folder = self.new_folder()
        done = hybridtrace("--kernel", *triggering(spec), "--", *command, cwd=folder, prefix=prefix)
        self.assertEqual((done.returncode, done.stdout, list(folder.iterdir())), (1, "", []))
        return done.stderr
