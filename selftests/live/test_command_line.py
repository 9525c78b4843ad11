"""The commands as scripts see them: outputs, messages and exit statuses."""
import gzip
import json
import os
import pty
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.paths import HYBRIDTRACE
from selftests.lib.tracing import (EVENTS_ONLY, NOBODY, READY_LINE, TIMEOUT_S, LiveTest, Word,
                                   hybridtrace, noisy, scenario, words)


class Refusals(LiveTest):
    def assert_refused(self, status: int, cause: str, *arguments: Word,
                       prefix: Sequence[str] = ()) -> None:
        folder = self.new_folder()
        folder.chmod(0o777)
        done = hybridtrace(*arguments, cwd=folder, prefix=prefix)
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        [message] = done.stderr.splitlines()
        self.assertIn(cause, message)
        self.assertEqual(list(folder.iterdir()), [])

    def test_usage_errors_exit_with_2(self) -> None:
        self.assert_refused(2, "one of -p PID, --cgroup NAME, --all and -- COMMAND")
        self.assert_refused(2, "one of -p PID", "-p", 1, "--all")
        self.assert_refused(2, "--no-children applies only", "--all", "--no-children")
        self.assert_refused(2, "one of -p PID", "-p", 1, "--", "true")
        self.assert_refused(2, "unknown option --kern", "--kern", "--", "true")
        self.assert_refused(2, "put -- before it", "true")
        self.assert_refused(2, "--pid cannot be 'redis'", "-p", "redis")
        self.assert_refused(2, "--duration needs a value", "-p", 1, "-d")
        self.assert_refused(2, "a time above zero", "-p", 1, "-d", "soon")
        self.assert_refused(2, "auto|pt|samples|none", "-p", 1, "--calls=some")
        self.assert_refused(2, "--kernel does not apply to convert", "convert", "x", "--kernel")
        self.assert_refused(2, "report needs an input", "report")

    def test_a_slip_gets_what_was_meant(self) -> None:
        for slip in ("--kernal", "-kernel", "--kern"):
            self.assert_refused(2, "did you mean --kernel?", slip, "--", "true")
        self.assert_refused(2, "did you mean --json?", "-json", "a", "--", "true")
        self.assert_refused(2, "did you mean --output?", "-output=a", "--", "true")
        self.assert_refused(2, "unknown option -k (", "-k", "--", "true")
        self.assert_refused(2, "'report'; it comes first", "--top", 3, "report", "x")
        self.assert_refused(2, "with its quotes", "-p", 4194302, 4194303)
        self.assert_refused(2, "--perf-map FILE", "run", "-perf-map-file", "a", "true")
        for slip in ("stal:10ms", "stall=10ms", "10ms", "cache.c:212"):
            self.assert_refused(2, "stall:TIME", "--kernel", "--trigger", slip, "--", "true")

    def test_a_slip_does_not_become_the_name_of_a_file(self) -> None:
        for option in ("-o", "--json", "--folded", "--pprof", "--capture"):
            self.assert_refused(2, "needs a value: FILE", option, "--kernel", "--", "true")
            self.assert_refused(2, "needs a value: FILE", option, "--", "true")
        for option in ("-o", "--capture"):
            self.assert_refused(2, "the name of a file", option, "-", "--", "true")
        self.assert_refused(2, "use --json", "-o", "report.json", "--", "true")

    def test_a_threshold_needs_its_unit(self) -> None:
        for option in ("--min-stall", "--min-call"):
            self.assert_refused(2, "with its unit", option, 5, "--", "true")
        for spec in ("stall:10", "syscall:read:0.5", "slow:a::b:2"):
            self.assert_refused(2, f"as in {spec}ms", "--kernel", "--trigger", spec, "--", "true")
        traced = self.tracer("--min-call", 0, "-d", 90, "--", "true").wait()
        self.assertIn("for 90.0 s", traced.stderr)

    def test_a_missing_process(self) -> None:
        self.assert_refused(1, "no process 4194303", "-p", 4194303, "--kernel")

    def test_a_missing_command(self) -> None:
        self.assert_refused(1, "not an executable file", "--kernel", "--", "no-such-command")

    def test_an_unwritable_output_stops_the_command_from_running(self) -> None:
        for option in ("-o", "--json", "--folded", "--pprof", "--capture"):
            self.assert_refused(1, "missing/file", option, "missing/file", "--", "touch", "ran")

    def test_two_outputs_with_one_name(self) -> None:
        self.assert_refused(1, "named twice", "-o", "a", "--capture", "a", "--", "true")
        self.assert_refused(1, "named twice", "-o", "a", "--capture", "./a", "--", "true")
        self.assert_refused(1, "named twice", "--folded", "a", "--pprof", "a", "--", "true")
        self.assert_refused(1, "would both go", "--json", "-", "--folded", "-", "--", "true")

    def test_an_output_that_is_the_input(self) -> None:
        folder = self.new_folder()
        (folder / "trace.fxt.gz").write_text("kept")
        done = hybridtrace("convert", "trace.fxt.gz", cwd=folder)
        self.assertEqual((done.returncode, (folder / "trace.fxt.gz").read_text()), (1, "kept"))
        self.assertRegex(done.stderr, "trace.fxt.gz is the input.* with -o")

    def test_a_missing_symfs(self) -> None:
        self.assert_refused(1, "--symfs none is not a folder", "--symfs", "none", "--", "true")

    def test_missing_privileges(self) -> None:
        self.assert_refused(1, "needs root, or CAP_BPF and CAP_PERFMON", "--kernel", "--", "true",
                            prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])

    def test_missing_btf(self) -> None:
        hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && "$@"', "sh"]
        self.assert_refused(1, "CONFIG_DEBUG_INFO_BTF", "--kernel", "--", "true", prefix=hide)


class Recording(LiveTest):
    def test_the_default_is_a_gzip_timeline_and_a_text_report(self) -> None:
        folder = self.new_folder()
        done = hybridtrace("--kernel", "--", "true", cwd=folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(os.listdir(folder), ["trace.fxt.gz"])
        timeline = fxt.parse(gzip.decompress((folder / "trace.fxt.gz").read_bytes()))
        names = [call.name for call in timeline.select("syscall")]
        self.assertEqual((names[0], names[-1]), ("execve", "exit_group"))
        self.assertIn("true", done.stdout)
        self.assertEqual(done.stderr.count(READY_LINE), 1)
        if not Path("/sys/bus/event_source/devices/intel_pt").exists():
            self.assertEqual(done.stderr.count("no Intel PT"), 1)

    def test_samples_remain_where_the_kernel_rejects_the_pt_event(self) -> None:
        # The type is that of breakpoints, and one of no kind is EINVAL.
        devices = "/sys/bus/event_source/devices"
        pretend = (f"mount -t tmpfs none {devices} && mkdir {devices}/intel_pt && "
                   f'echo 5 > {devices}/intel_pt/type && exec "$@"')
        traced = self.tracer("--", "true",
                             prefix=["unshare", "-m", "sh", "-c", pretend, "sh"]).wait()
        self.assertIn("cannot record Intel PT: the kernel rejects the perf event (Invalid "
                      "argument); calls come from samples", traced.stderr)

    def test_a_launched_commands_status_is_ours(self) -> None:
        self.tracer("--kernel", "--", "sh", "-c", "exit 7").wait(status=7)
        self.tracer("--kernel", "--", "sh", "-c", "kill -KILL $$").wait(status=128 + 9)

    def test_a_command_that_outlasts_the_duration_is_awaited(self) -> None:
        wait_for_report = "until [ -e report.json ]; do sleep 0.05; done; exit 5"
        self.tracer("--kernel", "-d", "50ms", "--", "sh", "-c", wait_for_report).wait(status=5)

    def test_signals_end_the_recording_and_spare_the_target(self) -> None:
        target = self.start(scenario("syscalls", "loop", 1))
        for ending in (signal.SIGINT, signal.SIGTERM):
            tracer = self.tracer("-p", target.pid, "--kernel")
            tracer.process.send_signal(ending)
            self.assertEqual(tracer.wait().thread(target.pid)["name"], "syscalls")
        target.finish()

    def test_several_processes_are_traced_until_the_last_exits(self) -> None:
        first, second = (self.start(scenario("syscalls", "loop", count)) for count in (3, 5))
        tracer = self.tracer("-p", f"{first.pid},{second.pid}", *EVENTS_ONLY)
        first.finish()
        second.finish()
        traced = tracer.wait()
        self.assertEqual([call.pid for call in traced.slices("syscall", "getppid")],
                         [first.pid] * 3 + [second.pid] * 5)
        done = hybridtrace("report", "capture", "-p", f"{second.pid},1", "--json", "-",
                           cwd=traced.folder)
        self.assertEqual([thread["pid"] for thread in json.loads(done.stdout)["threads"]],
                         [second.pid])
        self.assertIn("process 1 was no target", done.stderr)

    @noisy
    def test_winding_down_does_not_lengthen_the_last_wait(self) -> None:
        target = self.start(scenario("faults", "survivor"))
        report = self.tracer("-p", target.pid, "--kernel", "--probe", "beat", "--probe", "never_*",
                             "--min-stall", "10us", "-d", "200ms").wait().report
        self.assertLess(report["duration_ns"], (200 + 20 * SLOWDOWN) * 1_000_000)

    def test_progress_shows_on_a_terminal_alone(self) -> None:
        target = self.start(scenario("syscalls", "loop", 1))
        arguments = words("-p", target.pid, *EVENTS_ONLY, "-d", "1s")
        reading_end, terminal = pty.openpty()
        self.addCleanup(os.close, reading_end)
        self.addCleanup(os.close, terminal)
        subprocess.run([HYBRIDTRACE, *arguments], cwd=self.new_folder(), stderr=terminal,
                       stdout=subprocess.DEVNULL, env={"TERM": "xterm"}, timeout=TIMEOUT_S)
        self.assertRegex(os.read(reading_end, 65536), rb"\r\x1b\[Krecording: \d+%")
        self.assertNotIn("\x1b", hybridtrace(*arguments, cwd=self.new_folder()).stderr)

    def test_a_capture_gives_the_same_results_without_privileges(self) -> None:
        traced, _ = self.attach(scenario("threads", "ping-pong", 200), "--kernel")
        folder = self.new_folder()
        folder.chmod(0o777)
        program = shutil.copy(HYBRIDTRACE, folder)
        shutil.copy(traced.capture, folder / "capture").chmod(0o644)

        def run(*arguments: str) -> str:
            return subprocess.run([*NOBODY, program, *arguments], cwd=folder, check=True,
                                  capture_output=True, text=True, timeout=TIMEOUT_S).stdout

        self.assertEqual(run("convert", "capture", "-o", "again.fxt"), traced.stdout)
        self.assertEqual((folder / "again.fxt").read_bytes(),
                         (traced.folder / "trace.fxt").read_bytes())
        self.assertEqual(json.loads(run("report", "capture", "--json", "-")), traced.report)


class EarlierOutputs(LiveTest):
    def test_a_timeline_under_the_default_name_is_moved_aside_once(self) -> None:
        folder = self.new_folder()
        timelines = []
        for _ in range(3):
            self.assertEqual(hybridtrace("--", "true", cwd=folder).returncode, 0)
            timelines.append((folder / "trace.fxt.gz").read_bytes())
        self.assertEqual(hybridtrace("report", "missing", cwd=folder).returncode, 1)
        self.assertEqual(hybridtrace("convert", "/dev/null", cwd=folder).returncode, 1)
        self.assertEqual({path.name: path.read_bytes() for path in folder.iterdir()},
                         {"trace.fxt.gz.old": timelines[1], "trace.fxt.gz": timelines[2]})

    def test_one_that_was_named_is_replaced(self) -> None:
        folder = self.new_folder()
        for _ in range(2):
            hybridtrace("-o", "trace.fxt.gz", "--", "true", cwd=folder)
        self.assertEqual(os.listdir(folder), ["trace.fxt.gz"])
