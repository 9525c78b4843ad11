"""Whatever befalls the tracer, its target or its outputs: see docs/safety.md."""
import fcntl
import json
import os
import resource
import select
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from unittest import mock

from selftests.lib import fxt
from selftests.lib.capture import read_events
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.kernel import CAN_PROBE, COUNTS_THE_LAST_LOSS
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.tracing import (EVENTS_ONLY, READY_LINE, TIMEOUT_S, Facts, Json, LiveTest,
                                   Traced, Word, Workload, hybridtrace, noisy, scenario,
                                   wait_for_state, words)

MS = 1_000_000
SURVIVOR = scenario("faults", "survivor")
PROBED = (*EVENTS_ONLY, "--probe", "beat")
PROBED_MARKS = (int(CAN_PROBE), 0, 0)
# By hardware breakpoint. One in a library makes a launch step through the loader, with ptrace.
WATCHED = ("--trigger", "never_called", "--trigger", "getpgid")
# Under these prefixes all of root's perf events, or its samplers', are on threads.
WITHOUT_PERFMON = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
FLIGHT = ("--window", "10s")
SNAPSHOTS = (*FLIGHT, "--snapshots", "0")
EARLIER = b"an earlier output"


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline_s = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline_s, f"waited in vain for {what}"
        time.sleep(0.002)


def traces_on(target: Workload, letter: str = "?") -> tuple[int, ...]:
    """The probes, breakpoints and signals that a survivor counts. It must be running to answer."""
    target.go(letter)
    facts = target.read_until("signals")
    return tuple(facts.all(name)[-1] for name in ("probes", "breakpoints", "signals"))


def descriptor_count(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def children_of(pid: int) -> list[int]:
    listed = subprocess.run(words("pgrep", "-P", pid), capture_output=True, text=True)
    return [int(child) for child in listed.stdout.split()]


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class FaultTest(LiveTest):
    def setUp(self) -> None:
        """A tracer that fails or is killed leaves its temporary capture."""
        super().setUp()
        self.temporary = self.new_folder()
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=str(self.temporary)))

    def spawn(self, *arguments: Word, cwd: Path | None = None,
              prefix: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        """A hybridtrace that may not have come far."""
        process = self.enterContext(subprocess.Popen(
            words(*prefix, HYBRIDTRACE, *arguments), cwd=cwd or self.new_folder(),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        self.addCleanup(process.kill)
        return process

    def moments(self, *arguments: Word) -> list[int]:
        """Stages of set-up, as numbers of open descriptors: unlike times, load leaves them be."""
        tracer = self.tracer(*arguments)
        armed = descriptor_count(tracer.process.pid)
        tracer.kill()
        return [4 + (armed - 4) * quarter // 4 for quarter in range(4)]

    def spawn_until(self, moment: int, *arguments: Word) -> subprocess.Popen[bytes]:
        process = self.spawn(*arguments)
        wait_until(lambda: descriptor_count(process.pid) >= moment, f"{moment} descriptors")
        return process

    def report_of(self, capture: Path) -> Json:
        done = hybridtrace("report", capture, "--json", "-", cwd=capture.parent)
        self.assertEqual(done.returncode, 0, done.stderr)
        report: Json = json.loads(done.stdout)
        return report


class TracerDies(FaultTest):
    def assert_clean(self, target: Workload) -> None:
        wait_until(lambda: traces_on(target)[:2] == (0, 0), "probes and breakpoints to go")
        self.assertEqual(traces_on(target), (0, 0, 0))

    def stop_and_kill(self, tracer_pid: int, target: Workload, marks: tuple[int, ...]) -> None:
        os.kill(tracer_pid, signal.SIGSTOP)
        wait_for_state(tracer_pid, "T")
        self.assertEqual(traces_on(target, "f"), marks)
        os.kill(tracer_pid, signal.SIGKILL)
        self.assert_clean(target)

    def test_an_attached_target_runs_on_untouched(self) -> None:
        target = self.start(SURVIVOR)
        for options, marks in ((PROBED, PROBED_MARKS), (WATCHED, (0, 2, 0))):
            with self.subTest(options=options):
                tracer = self.tracer("-p", target.pid, *options)
                self.stop_and_kill(tracer.process.pid, target, marks)
        target.finish()

    def test_a_launched_target_runs_on_untouched(self) -> None:
        for options, marks in ((PROBED, PROBED_MARKS), (WATCHED, (0, 2, 0))):
            with self.subTest(options=options):
                target = self.start(words("sh", "-c", 'exec "$@" 2>/dev/null', "sh", HYBRIDTRACE,
                                          "-o", "/dev/null", *options, "--", *SURVIVOR))
                self.assertEqual(descriptor_count(target.facts()["pid"]), 3)
                self.stop_and_kill(target.pid, target, marks)

    def test_probes_that_are_removed_in_the_background_go_without_close_range(self) -> None:
        targets = [self.start(SURVIVOR) for _ in range(9)]
        pids = ",".join(str(target.pid) for target in targets)
        for mode in ((), FLIGHT):
            traced = self.tracer("-p", pids, *PROBED, *mode,
                                 prefix=words(workload("without_close_range"))).interrupt()
            self.assertIn("in the background", traced.stderr)
            for target in targets:
                self.assert_clean(target)

    def test_a_probe_does_not_leave_the_trap_flag_in_the_target(self) -> None:
        command = scenario("faults", "flags")
        traced, _ = self.launch(command, *EVENTS_ONLY, "--probe", "*s_flags")
        self.assertIn("saves_flags", traced.stderr)
        self.assertEqual([call.name for call in traced.slices("probe")], ["uses_flags"])
        traced, _ = self.launch(command, "--kernel", "--trigger", "saves_flags")
        self.assertEqual(len(traced.report["triggers"]), 1)

    def test_killed_while_attaching(self) -> None:
        target = self.start(SURVIVOR)
        for options in (PROBED, WATCHED):
            arguments = words("-p", target.pid, *options)
            for moment in self.moments(*arguments):
                process = self.spawn_until(moment, *arguments)
                process.kill()
                process.wait()
                self.assert_clean(target)
        target.finish()

    def test_killed_while_launching_the_command_runs_whole_or_not_at_all(self) -> None:
        arguments = (*WATCHED, "--", *SURVIVOR)
        for moment in (5, 8, 12):
            output, _ = self.kill(self.spawn_until(moment, *arguments))
            self.assertEqual(b"ready" in output, b"longest_beat_ns" in output)
        for delay_s in (0, 0.0005, 0.001, 0.002, 0.004):
            process = self.spawn(*arguments)
            assert process.stderr
            while READY_LINE.encode() not in (line := process.stderr.readline()):
                self.assertTrue(line)
            time.sleep(delay_s)
            output, _ = self.kill(process)
            self.assertEqual(b"ready" in output, b"longest_beat_ns" in output)

    def kill(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        """Returns once the command, which shares the pipes, has ended too."""
        process.kill()
        return process.communicate(timeout=TIMEOUT_S)

    @noisy
    def test_the_capture_opens_and_is_short_by_a_second_at_most(self) -> None:
        target = self.start(SURVIVOR)
        tracers = [self.tracer("-p", target.pid, *mode) for mode in (("--kernel",), ())]
        time.sleep(1.4)
        for tracer in tracers:
            killed_ns = time.monotonic_ns()
            tracer.kill()
            self.assertEqual(os.listdir(tracer.folder), ["capture"])
            done = hybridtrace("convert", "capture", "-o", "trace.fxt", cwd=tracer.folder)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("Lost: the end of the file", done.stdout)
            self.assertTrue(self.report_of(tracer.folder / "capture")["is_cut_off"])
            switches = fxt.read(tracer.folder / "trace.fxt").switches
            last_ns = max(switch.time_ns for switch in switches if switch.next_tid == target.pid)
            self.assertLess(killed_ns - last_ns, 1000 * MS)

    def test_an_earlier_capture_is_kept_beside_the_cut_one(self) -> None:
        target, folder = self.start(SURVIVOR), self.new_folder()
        (folder / "capture").write_bytes(EARLIER)
        tracer = self.tracer("-p", target.pid, "--capture", folder / "capture")
        tracer.kill()
        self.report_of(folder / "capture")
        self.assertEqual([path.read_bytes() for path in folder.glob("capture.earlier-*")],
                         [EARLIER])

    def test_a_flight_recorder_leaves_its_finished_snapshots_and_nothing_else(self) -> None:
        tracer = self.tracer("-p", self.start(SURVIVOR).pid, *SNAPSHOTS)
        tracer.process.send_signal(signal.SIGUSR2)
        tracer.read_until("wrote")
        tracer.kill()
        self.assertEqual(sorted(os.listdir(tracer.folder)),
                         ["capture.1", "report.1.json", "trace.1.fxt"])
        self.report_of(tracer.folder / "capture.1")


class TargetDies(FaultTest):
    def test_in_any_way_under_every_kind_of_tracer(self) -> None:
        deaths: dict[str, Callable[[Workload], object]] = {
            "killed": lambda target: target.process.kill(),
            "fault": lambda target: target.go("s"),
            "killed while stopped": self.stop_and_kill,
        }
        for how, die in deaths.items():
            target = self.start(SURVIVOR)
            modes = [(), WATCHED, SNAPSHOTS, ("--kernel", "--probe", "beat")]
            tracers = [self.tracer("-p", target.pid, *mode) for mode in modes]
            traces_on(target)
            die(target)
            for mode, tracer in zip(modes, tracers):
                with self.subTest(how=how, mode=mode):
                    tracer.wait()
                    [report] = tracer.folder.glob("report*.json")
                    [thread] = json.loads(report.read_text())["threads"]
                    self.assertEqual(thread["tid"], target.pid)
                    self.assertGreater(thread["running_ns"], 0)

    def stop_and_kill(self, target: Workload) -> None:
        target.process.send_signal(signal.SIGSTOP)
        wait_for_state(target.pid, "T")
        target.process.kill()

    def assert_finished(self, process: subprocess.Popen[bytes], status: int) -> None:
        said = process.communicate(timeout=TIMEOUT_S)[1].decode()
        if process.returncode == 1:
            self.assertRegex(said.splitlines()[-1], "exited|there is no process")
        else:
            self.assertEqual(process.returncode, status, said)
            self.assertIn("wrote trace.fxt.gz", said)

    def test_during_set_up(self) -> None:
        for options in (("--kernel", "--probe", "beat"), WATCHED):
            for moment in self.moments("-p", self.start(SURVIVOR).pid, *options):
                with self.subTest(options=options, moment=moment):
                    target = self.start(SURVIVOR)
                    process = self.spawn_until(moment, "-p", target.pid, *options)
                    target.kill()
                    self.assert_finished(process, 0)

    def test_before_it_is_released(self) -> None:
        for options in ((), PROBED, WATCHED):
            with self.subTest(options=options):
                process = self.spawn(*options, "--", *SURVIVOR)
                wait_until(lambda: children_of(process.pid), "the command's process")
                with suppress(ProcessLookupError):
                    os.kill(children_of(process.pid)[0], signal.SIGKILL)
                self.assert_finished(process, 128 + signal.SIGKILL)

    def test_its_status_survives_an_ignored_sigchld(self) -> None:
        self.tracer("--", "sh", "-c", "exit 7", prefix=["env", "--ignore-signal=CHLD"]).wait(7)


class OutputFails(FaultTest):
    BUSY = scenario("faults", "switches", 5000)

    def small_disk(self, free_pages: int) -> Path:
        """Holds the earlier outputs "out" and "out.1", a page each."""
        folder = self.new_folder()
        subprocess.run(words("mount", "-t", "tmpfs", "-o", f"nr_blocks={2 + free_pages}", "none",
                             folder), check=True)
        self.addCleanup(subprocess.check_call, words("umount", "-l", folder))
        for name in ("out", "out.1"):
            (folder / name).write_bytes(EARLIER)
        return folder

    def assert_fails(self, cause: str, *arguments: Word, prefix: Sequence[str] = ()) -> None:
        done = hybridtrace(*arguments, cwd=self.new_folder(), prefix=prefix)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr.splitlines()[-1], f"^hybridtrace: cannot write .*{cause}")

    def test_a_full_disk_leaves_the_earlier_output(self) -> None:
        for option, free_pages in (("--capture", 0), ("--capture", 1), ("-o", 1), ("--json", 0)):
            for mode, earlier in (((), "out.1"), (SNAPSHOTS, "out.1.old")):
                with self.subTest(option=option, free_pages=free_pages, mode=mode):
                    disk = self.small_disk(free_pages)
                    self.assert_fails("/out.*No space left", option, disk / "out", *mode, "--",
                                      *self.BUSY)
                    left = contents(disk)
                    self.assertEqual((left.pop("out"), left.pop(earlier)), (EARLIER, EARLIER))
                    cut_captures = free_pages if option == "--capture" else 0
                    self.assertEqual(len(left), cut_captures)

    def test_a_capture_that_fills_the_disk_ends_the_recording_and_opens(self) -> None:
        disk, target = self.small_disk(2), self.start(SURVIVOR)
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--capture", disk / "new")
        while tracer.process.poll() is None:
            traces_on(target, "f")
        self.assertIn("No space left", tracer.wait(status=1).stderr)
        self.report_of(disk / "new")

    def test_one_that_cannot_replace_an_earlier_capture_stays_beside_it(self) -> None:
        disk = self.small_disk(2)
        done = hybridtrace("--capture", disk / "out", "--", *self.BUSY, cwd=self.new_folder())
        [cut] = disk.glob("out.cut-*")
        self.assertIn(f"the recording stays in {cut};", done.stderr)
        self.assertTrue(self.report_of(cut)["is_cut_off"])
        self.assertEqual((done.returncode, (disk / "out").read_bytes()), (1, EARLIER))

    def test_a_full_temporary_folder_ends_the_recording_and_keeps_what_there_is(self) -> None:
        disk, folder, target = self.small_disk(50), self.new_folder(), self.start(SURVIVOR)
        process = self.spawn("-p", target.pid, *EVENTS_ONLY, "--json", "report.json", cwd=folder,
                             prefix=["env", f"TMPDIR={disk}"])
        while process.poll() is None:
            traces_on(target, "f")
        said = process.communicate()[1].decode()
        [capture] = disk.glob("*.capture")
        self.assertEqual(process.returncode, 1, said)
        self.assertIn(f"the recording stays in {capture};", said)
        self.assertRegex(said.splitlines()[-1], "cannot write .*No space left")
        report = json.loads((folder / "report.json").read_text())
        self.assertTrue(report["is_cut_off"] and report["counts"]["kernel_events"])
        self.assertEqual(self.report_of(capture), report)
        self.assertTrue((folder / "trace.fxt.gz").exists())

    def test_the_report_and_the_recording_outlast_an_output_that_cannot_be_written(self) -> None:
        for mode in ((), FLIGHT):
            for failing, other in (("-o", "--json"), ("--json", "-o")):
                with self.subTest(mode=mode, failing=failing):
                    folder = self.new_folder()
                    done = hybridtrace(failing, self.small_disk(0) / "new", other, "other", *mode,
                                       "--", *self.BUSY, cwd=folder)
                    [capture] = self.temporary.iterdir()
                    self.assertIn(f"the recording stays in {capture};", done.stderr)
                    self.assertEqual((done.returncode, os.listdir(folder)), (1, ["other"]))
                    text = hybridtrace("report", capture, cwd=folder).stdout
                    self.assertTrue(text and done.stdout.endswith(text))
                    capture.unlink()

    def test_a_temporary_capture_goes_once_it_is_converted(self) -> None:
        for mode in ((), SNAPSHOTS):
            done = hybridtrace(*mode, "--", "true", cwd=self.new_folder())
            self.assertIn(f"the capture is {self.temporary}/", done.stderr)
            self.assertEqual((done.returncode, os.listdir(self.temporary)), (0, []))

    def test_a_file_size_limit(self) -> None:
        self.assert_fails("File too large", "--", *self.BUSY, prefix=["prlimit", "--fsize=4096"])

    def test_perf_data_on_a_full_disk(self) -> None:
        disk = self.small_disk(1)
        (disk / "out").rename(disk / "out.data")
        self.assert_fails("No space left", "-o", disk / "out.data", "--", *self.BUSY)
        self.assertEqual(contents(disk), {"out.data": EARLIER, "out.1": EARLIER})

    def test_a_command_that_cannot_be_executed_leaves_the_earlier_capture(self) -> None:
        folder = self.new_folder()
        (folder / "capture").write_bytes(EARLIER)
        (folder / "script").write_text("#!/no/such/interpreter\n")
        (folder / "script").chmod(0o755)
        before = contents(folder)
        done = hybridtrace("--capture", "capture", "--", "./script", cwd=folder)
        self.assertEqual((done.returncode, contents(folder)), (1, before), done.stderr)

    def test_a_closed_pipe_or_a_full_stdout(self) -> None:
        reading_end, closed = os.pipe()
        os.close(reading_end)
        self.addCleanup(os.close, closed)
        full = self.enterContext(open("/dev/full", "wb")).fileno()
        outputs = [(), ("--json", "-"), ("--json", "/dev/stdout"), ("-o", "/dev/stdout"), SNAPSHOTS,
                   ("--help",)]
        for fd, cause in ((closed, "Broken pipe"), (full, "No space left")):
            for options in outputs:
                with self.subTest(cause=cause, options=options):
                    done = subprocess.run(words(HYBRIDTRACE, *options, "--", "true"), stdout=fd,
                                          stderr=subprocess.PIPE, text=True, cwd=self.new_folder(),
                                          timeout=TIMEOUT_S)
                    self.assertEqual(done.returncode, 1, done.stderr)
                    self.assertRegex(done.stderr.splitlines()[-1], f"cannot write .*{cause}")

    def test_closed_standard_descriptors_do_not_become_our_files(self) -> None:
        folder = self.new_folder()
        done = hybridtrace("--capture", "capture", "-o", "trace.fxt", "--", "sh", "-c",
                           "test ! -e /proc/$$/fd/2", cwd=folder,
                           prefix=["sh", "-c", 'exec "$@" <&- 2>&-', "sh"])
        self.assertEqual(done.returncode, 0)
        self.assertTrue(self.report_of(folder / "capture")["threads"])
        self.assert_fails("standard output", "convert", folder / "capture",
                          prefix=["sh", "-c", 'exec "$@" <&- >&-', "sh"])


class Interrupted(FaultTest):
    def endless_output(self) -> tuple[Path, int]:
        """A FIFO that is never read makes a conversion as long as we like."""
        path = self.new_folder() / "fifo.fxt"
        os.mkfifo(path)
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        return path, reader

    def await_conversion(self, reader: int) -> None:
        self.assertTrue(select.select([reader], [], [], TIMEOUT_S)[0])

    def test_a_second_ctrl_c_ends_a_conversion(self) -> None:
        for mode, capture in (((), "capture"), (FLIGHT, "capture"), (SNAPSHOTS, "capture.1")):
            with self.subTest(mode=mode):
                fifo, reader = self.endless_output()
                if mode == SNAPSHOTS:
                    fifo.rename(fifo.with_name("fifo.1.fxt"))
                target = self.start(scenario("faults", "switches", 5000))
                tracer = self.tracer("-p", target.pid, *mode, "-o", fifo)
                target.go()
                target.read_until("ready")
                tracer.process.send_signal(signal.SIGUSR2 if mode == SNAPSHOTS else signal.SIGINT)
                self.await_conversion(reader)
                if mode == SNAPSHOTS:
                    tracer.process.send_signal(signal.SIGINT)
                time.sleep(0.8)
                self.assertIsNone(tracer.process.poll())
                tracer.process.send_signal(signal.SIGINT)
                tracer.wait(status=-signal.SIGINT)
                self.assertEqual(os.listdir(tracer.folder), [capture])
                self.report_of(tracer.folder / capture)

    def test_the_recording_outlives_a_conversion_that_is_ended(self) -> None:
        """SIGKILL is what the kernel sends when memory runs out."""
        for mode in ((), FLIGHT):
            for number in (signal.SIGKILL, signal.SIGINT):
                with self.subTest(mode=mode, signal=number):
                    fifo, reader = self.endless_output()
                    process = self.spawn(*mode, "-o", fifo, "--", *OutputFails.BUSY)
                    assert process.stdin
                    process.stdin.close()
                    self.await_conversion(reader)
                    while process.poll() is None:
                        process.send_signal(number)
                        time.sleep(0.1)
                    self.assertEqual(process.returncode, -number)
                    report = self.report_of_capture_left_by(process)
                    self.assertTrue(report["counts"]["switches"] and not report["is_cut_off"])

    def test_it_outlives_a_tracer_that_is_refused_memory(self) -> None:
        target = self.start(SURVIVOR)
        process = self.spawn("-p", target.pid, *EVENTS_ONLY)
        while not any(path.stat().st_size > 100_000 for path in self.temporary.glob("*.capture")):
            self.assertIsNone(process.poll())
            traces_on(target, "f")
        resource.prlimit(process.pid, resource.RLIMIT_AS, (1, 1))
        process.terminate()
        self.assertEqual(process.wait(TIMEOUT_S), 1)
        self.assertTrue(self.report_of_capture_left_by(process)["threads"])

    def report_of_capture_left_by(self, process: subprocess.Popen[bytes]) -> Json:
        assert process.stderr
        [capture] = self.temporary.iterdir()
        self.assertIn(f"the capture is {capture} ", process.stderr.read().decode())
        report = self.report_of(capture)
        capture.unlink()
        return report

    @noisy
    def test_a_signal_that_comes_twice_at_once_counts_once(self) -> None:
        tracer = self.tracer("-p", self.start(SURVIVOR).pid)
        for _ in range(10):
            tracer.process.terminate()
            time.sleep(0.001)
            if (tracer.folder / "trace.fxt").exists():
                break
        self.assertTrue(tracer.wait().report["threads"])

    def test_convert_removes_a_temporary_file_that_needed_a_name(self) -> None:
        """As on NFS. Here it is for want of /proc."""
        traced, _ = self.launch(scenario("faults", "switches", 5000))
        folder, (fifo, reader) = self.new_folder(), self.endless_output()
        hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
        process = self.spawn("convert", traced.capture, "-o", fifo, "--json", "report.json",
                             cwd=folder, prefix=hide)
        self.await_conversion(reader)
        self.assertEqual(len(os.listdir(folder)), 1)
        process.terminate()
        self.assertEqual((process.wait(TIMEOUT_S), os.listdir(folder)), (-signal.SIGTERM, []))


class Starved(FaultTest):
    def switch_count(self, pid: int) -> int:
        """The kernel's, once every thread is asleep."""
        tasks = list(Path(f"/proc/{pid}/task").iterdir())
        for task in tasks:
            wait_until(lambda: (task / "syscall").read_text().startswith("0 "), "a read")
        return sum(int(line.split()[1]) for task in tasks
                   for line in (task / "status").read_text().splitlines() if "ctxt_sw" in line)

    def assert_drawn(self, traced: Traced, kind: str) -> int:
        lost: int = traced.report["lost"][kind]
        self.assertGreater(lost, 0)
        self.assertEqual(sum(gap["count"] for gap in traced.report["gaps"] if gap["lost"] == kind),
                         lost)
        drawn = [gap.args.get("count") for gap in traced.slices("gap")]
        self.assertEqual(sum(count for count in drawn if isinstance(count, int)),
                         sum(traced.report["lost"].values()))
        return lost

    def test_lost_switches_are_counted_exactly(self) -> None:
        for mode in ((), FLIGHT):
            with self.subTest(mode=mode):
                target = self.start(scenario("faults", "switches", 12_000))
                before = self.switch_count(target.pid)
                tracer = self.tracer("-p", target.pid, "--calls", "none", "--stacks", "none", *mode,
                                     prefix=WITHOUT_PERFMON)
                with tracer.paused():
                    target.go()
                    target.read_until("ready")
                    records = 2 * (self.switch_count(target.pid) - before)
                traced = tracer.interrupt()
                lost = self.assert_drawn(traced, "perf_records")
                if not COUNTS_THE_LAST_LOSS:
                    self.assertEqual(traced.stderr.count("needs Linux 6.0"), 1)
                    continue
                # A switch out and a switch in each; the ring may fill between the two.
                self.assertAlmostEqual(2 * traced.report["counts"]["switches"] + lost, records,
                                       delta=1)

    def events_across_floods(self, traced: Traced, tid: int) -> tuple[Counter[int], int]:
        """On CPU 0, from a survivor's first flood to its last: events by kind, and those lost."""
        entry, loss, getpid = 0, 11, 39
        events = [event for event in read_events(traced.capture) if event.field(1, 16) == 0]
        marks = [index for index, event in enumerate(events) if event.kind == entry
                 and (event.field(0, 32), event.field(6, 32)) == (tid, getpid)]
        events = events[marks[0]:marks[-1]]
        return (Counter(event.kind for event in events),
                sum(event.field(3, 64) for event in events if event.kind == loss))

    @noisy
    def test_lost_kernel_events_are_those_that_a_second_tracer_has(self) -> None:
        exact_kinds, interrupt_bursts = (0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 16, 19, 21), 20
        target = self.start(["taskset", "-c", "0", *SURVIVOR])
        witness = self.tracer("-p", target.pid, *EVENTS_ONLY)
        starved = self.tracer("-p", target.pid, *EVENTS_ONLY, "--buffer-size", "512K")
        with starved.paused():
            for _ in range(4):
                traces_on(target, "f")
        time.sleep(0.2 * SLOWDOWN)
        traces_on(target, "f")
        (seen, lost), (truth, none) = (self.events_across_floods(tracer.interrupt(), target.pid)
                                       for tracer in (starved, witness))
        self.assertEqual(none, 0)
        self.assertGreater(lost, 5000)
        # Each tracer times interrupts itself, so their bursts, if there are any, can differ.
        missed_bursts = lost - sum(truth[kind] - seen[kind] for kind in exact_kinds)
        self.assertIn(missed_bursts, range(2 * truth[interrupt_bursts] + 1))

    def test_a_loss_belongs_to_one_snapshot(self) -> None:
        target = self.start(scenario("faults", "switches", 12_000))
        tracer = self.tracer("-p", target.pid, "--window", "10s", "--snapshots", 2)
        with tracer.paused():
            target.go()
            target.read_until("ready")
            self.switch_count(target.pid)
            tracer.process.send_signal(signal.SIGUSR2)
        tracer.read_until("is converted")
        with tracer.paused():
            target.finish()
            tracer.process.send_signal(signal.SIGUSR2)
        tracer.wait()
        lost = [json.loads(path.read_text())["lost"]["perf_records"]
                for path in sorted(tracer.folder.glob("report.*.json"))]
        self.assertEqual([count > 0 for count in lost], [True, False])

    def test_lost_probe_hits_are_counted_exactly_in_a_snapshot(self) -> None:
        target = self.start(scenario("probed", "flood", 1000))
        tracer = self.tracer("-p", target.pid, "--buffer-size", "4K", "--probe", "counted", *FLIGHT)
        with tracer.paused():
            target.go()
            target.read_until("flooded")
        traced = tracer.interrupt()
        lost = self.assert_drawn(traced, "probe_hits")
        self.assertEqual(len(traced.slices("probe", "counted")), 1000 - lost // 2)

    def test_no_stall_is_invented_across_a_gap(self) -> None:
        for mode in ((), FLIGHT):
            with self.subTest(mode=mode):
                target = self.start(SURVIVOR)
                tracer = self.tracer("-p", target.pid, "--kernel", "--buffer-size", "4K", *mode)
                for _ in range(2):
                    with tracer.paused():
                        traces_on(target, "f")
                        time.sleep(0.3)
                    time.sleep(0.1)
                traced = tracer.interrupt()
                truth_ns = target.finish()["longest_beat_ns"]
                self.assert_drawn(traced, "kernel_events")
                report = traced.report
                self.assertGreater(traced.thread(target.pid)["unknown_ns"], 300 * MS)
                waits = [stall for stall in report["stalls"] if stall["cause"] != "unknown"]
                for wait in waits + report["run_queue_waits"] + report["unusual_waits"]:
                    self.assertLessEqual(wait["duration_ns"], truth_ns, wait)
                for call in report["slowest_syscalls"]:
                    self.assertLessEqual(call["duration_ns"], 2 * truth_ns, call)


class Crowds(FaultTest):
    THREADS = 2000

    def test_two_thousand_threads_with_a_low_descriptor_limit(self) -> None:
        target = self.start(scenario("faults", "crowd", self.THREADS))
        tids = sorted(map(int, os.listdir(f"/proc/{target.pid}/task")))
        low, lowest = ["prlimit", "--nofile=256"], ["prlimit", "--nofile=16:"]
        refused = hybridtrace("-p", target.pid, cwd=self.new_folder(),
                              prefix=[*low, *WITHOUT_PERFMON])
        self.assertEqual(refused.returncode, 1)
        self.assertIn("raise `ulimit -Hn`, or add --kernel", refused.stderr)

        tracers = [self.tracer("-p", target.pid, "--kernel", prefix=low),
                   self.tracer("-p", target.pid, "--kernel", "--window", 10 * SLOWDOWN,
                               prefix=lowest),
                   self.tracer("-p", target.pid, prefix=low),
                   self.tracer("-p", target.pid, prefix=[*lowest, *WITHOUT_PERFMON])]
        target.finish()
        results = [tracer.wait() for tracer in tracers]
        for traced in results:
            self.assertEqual([thread["tid"] for thread in traced.report["threads"]], tids)
            self.assertTrue(all(thread["running_ns"] for thread in traced.report["threads"]),
                            traced.stderr + traced.stdout)
        for traced in results[:2]:
            self.assertEqual(sorted(call.tid for call in traced.slices("syscall", "getppid")),
                             [tid for tid in tids if tid != target.pid])

    def test_threads_that_a_tiny_ring_cannot_list_are_counted_as_lost(self) -> None:
        target = self.start(scenario("faults", "crowd", 1000))
        report = self.tracer("-p", target.pid, *EVENTS_ONLY, "--buffer-size", "4K",
                             "-d", "1ms").wait().report
        self.assertLess(len(report["threads"]), 1001)
        self.assertGreaterEqual(len(report["threads"]) + report["lost"]["kernel_events"], 1001)

    def test_more_threads_than_can_be_watched(self) -> None:
        target = self.start(scenario("faults", "crowd", 16_400))
        traced = self.tracer("-p", target.pid, *EVENTS_ONLY, "-d", "1ms").wait()
        self.assertIn("over 16384 threads", traced.stderr)
        self.assertEqual(len(traced.report["threads"]), 16_401)

    def test_too_few_descriptors_cost_the_stacks_at_waits_and_not_the_names(self) -> None:
        target = self.start(scenario("faults", "crowd", 100))
        enough = descriptor_count(self.tracer("-p", target.pid, prefix=WITHOUT_BPF).process.pid)
        tracer = self.tracer("-p", target.pid, "--sample-rate", 20_000,
                             prefix=["prlimit", f"--nofile={enough}", *WITHOUT_BPF])
        target.finish()
        traced = tracer.wait()
        self.assertIn("raise `ulimit -Hn`", traced.stderr)
        self.assertTrue(traced.slices("sample", "crowd"))

    def test_a_launched_command_keeps_its_descriptor_limit(self) -> None:
        tracer = self.tracer("--", "sh", "-c", "ulimit -n", prefix=["prlimit", "--nofile=77:"])
        self.assertEqual(tracer.wait().stdout.split()[0], "77")

    def test_a_storm_of_forks_and_execs(self) -> None:
        for mode in (("--kernel",), (), ("--kernel", "--window", "60s")):
            traced = self.tracer(*mode, "--", *scenario("faults", "storm", 150),
                                 prefix=["prlimit", "--nofile=256"]).wait()
            children = Facts(traced.stdout).all("child_pid")
            self.assertEqual(Counter(thread["name"] for thread in traced.report["threads"]),
                             {"faults": 1, "exe": 150})
            if mode:
                self.assertCountEqual([call.pid for call in traced.slices("syscall", "getppid")],
                                      children)

    def test_a_reused_tid_without_bpf_and_in_a_snapshot(self) -> None:
        target = self.start(scenario("threads", "reused-tid", 31_000))
        tracers = [self.tracer("-p", target.pid, *mode)
                   for mode in ((), FLIGHT, ("--kernel", *FLIGHT))]
        self.assertEqual(target.finish().all("tid"), [31_000, 31_000])
        for tracer in tracers:
            threads = tracer.wait().report["threads"]
            self.assertEqual([thread["name"] for thread in threads if thread["tid"] == 31_000],
                             ["first", "second"])

    def test_the_heir_to_a_targets_pid_is_no_target(self) -> None:
        first, second = (self.start(scenario("syscalls", "loop", 3)) for _ in range(2))
        tracers = [self.tracer("-p", f"{first.pid},{second.pid}", *mode)
                   for mode in (EVENTS_ONLY, ())]
        first.finish()
        with tracers[0].paused(), tracers[1].paused():  # a new thread of theirs would take the id
            Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
            heir = self.start(SURVIVOR)
        self.assertEqual(heir.pid, first.pid)
        heir.finish()
        second.finish()
        for tracer in tracers:
            self.assertEqual([thread["name"] for thread in tracer.wait().report["threads"]],
                             ["syscalls"] * 2)

    def test_two_tracers_see_the_same_and_one_outlives_the_other(self) -> None:
        target = self.start(SURVIVOR)
        tracers = [self.tracer("-p", target.pid, *PROBED) for _ in range(2)]
        traces_on(target, "f")
        first = tracers[0].interrupt()
        self.assertEqual(traces_on(target, "f"), PROBED_MARKS)
        second = tracers[1].interrupt()
        self.assertEqual(traces_on(target), (0, 0, 0))
        # The survivor asks for its pid only at its start, and in floods.
        self.assertEqual([len(traced.slices("syscall", "getpid")) for traced in (first, second)],
                         [5000, 10_000])
        for traced in (first, second):
            self.assertEqual(bool(traced.slices("probe", "beat")), CAN_PROBE)
            self.assertEqual(traced.stderr.count("no probes"), int(not CAN_PROBE))
