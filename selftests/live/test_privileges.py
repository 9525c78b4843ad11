"""With capabilities in place of root, and with the tracer or the target in a namespace."""
import shutil
from collections.abc import Sequence
from pathlib import Path

from selftests.lib import cgroup, samples
from selftests.lib.paths import workload
from selftests.lib.tracing import (EVENTS_ONLY, NOBODY, Facts, LiveTest, Traced, Tracer, Word,
                                   noisy, scenario, words)
from selftests.live.test_stalls import OPTIONS, StallTest, blames

DAY_NS = 86_400 * 1_000_000_000
A_DAY_AHEAD = ("unshare", "--time", "--monotonic", "86400", "--fork", "--kill-child")
UNNAMED_KERNEL = "kernel functions are unnamed"


def holding(*extra: str) -> list[str]:
    """Runs what follows as nobody, with CAP_BPF, CAP_PERFMON and these."""
    listed = ",".join(f"+{name}" for name in ("bpf", "perfmon", *extra))
    return [*NOBODY, f"--inh-caps={listed}", f"--ambient-caps={listed}"]


def child_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


class Capabilities(StallTest):
    def new_folder(self) -> Path:
        folder = super().new_folder()
        folder.chmod(0o777)
        return folder

    def readable(self, program: str, *arguments: Word) -> list[str]:
        """A scenario that nobody can read too, wherever the checkout is."""
        return words(shutil.copy(workload(program), self.new_folder()), *arguments)

    def trace(self, command: Sequence[str], *options: Word,
              extra: Sequence[str] = ()) -> tuple[Traced, Facts]:
        target = self.start(command)
        tracer = self.tracer("-p", target.pid, *options, prefix=holding(*extra))
        facts = target.finish()
        facts.lines.append({"target_pid": target.pid})
        return tracer.wait(), facts

    @noisy
    def test_throttling_is_explained_and_only_the_kernel_is_unnamed(self) -> None:
        group = self.enterContext(cgroup.quota(40_000))
        traced, facts = self.trace([*group.prefix(), *NOBODY,
                                    *self.readable("stalls", "throttled")], *OPTIONS)
        self.assert_explains(traced, facts, "throttled", "serve_requests",
                             lambda s: blames(s, facts.all("hog_pid"), "crunch_numbers"))
        self.assertEqual(traced.stderr.count(UNNAMED_KERNEL), 1, traced.stderr)
        self.assertNotIn("CAP_SYS_PTRACE", traced.stderr)

    def test_another_users_process_loses_only_its_names(self) -> None:
        traced, _ = self.trace(self.readable("syscalls", "loop", 1000), "--kernel")
        self.assertEqual(len(traced.slices("syscall", "getppid")), 1000)
        self.assertEqual(traced.stderr.count("CAP_SYS_PTRACE"), 1, traced.stderr)

    def test_two_more_capabilities_bring_all_names(self) -> None:
        traced, _ = self.trace(self.readable("stacks", "woken"), "--kernel",
                               extra=("sys_ptrace", "syslog"))
        [wake] = [s for s in samples.read(traced.capture, "wake") if "send_news" in s.user]
        self.assertIn("ksys_write", wake.kernel)
        self.assertNotIn("CAP_", traced.stderr)

    def assert_probes_count(self, prefix: Sequence[str]) -> None:
        traced = self.tracer("--kernel", "--probe", "counted", "--",
                             *self.readable("probed", "calls", 100), prefix=prefix).wait()
        self.assertEqual(len(traced.slices("probe", "counted")), 100)
        self.assertEqual(len(traced.slices("syscall", "getppid")), 100)

    def test_probes_count_a_launched_commands_calls(self) -> None:
        self.assert_probes_count(holding())

    def test_probes_with_the_capability_that_older_kernels_ask_for(self) -> None:
        self.assert_probes_count(holding("sys_admin"))

    def test_a_trigger_on_a_function(self) -> None:
        traced, facts = self.trace([*NOBODY, *self.readable("probed", "calls", 2)], "--kernel",
                                   "--trigger", "counted")
        [trigger] = traced.report["triggers"]
        self.assertEqual((trigger["tid"], trigger["stack"][0]), (facts["target_pid"], "counted"))


class Namespaces(LiveTest):
    def assert_on_the_targets_clock(self, traced: Traced, facts: Facts, ahead_ns: int) -> None:
        """Of the scenario "plugins", whose turns only samples with the right times tell apart."""
        ticks = samples.read(traced.capture, "tick")
        seen = [{name for s in ticks if start_ns <= s.time_ns + ahead_ns <= end_ns
                 for name in s.user if name.startswith("in_") and name.endswith("_plugin")}
                for start_ns, end_ns in zip(facts.all("start_ns"), facts.all("end_ns"))]
        self.assertEqual(seen, [{"in_first_plugin"}, {"in_second_plugin"}])

    def test_the_tracer_alone_in_a_time_namespace(self) -> None:
        for mode in samples.MODES:
            with self.subTest(mode=mode):
                target = self.start(scenario("stacks", "plugins", 2))
                tracer = self.tracer("-p", target.pid, *mode, prefix=A_DAY_AHEAD)
                facts = target.finish()
                self.assert_on_the_targets_clock(tracer.wait(), facts, -DAY_NS)

    def test_the_target_alone_in_a_time_namespace(self) -> None:
        for mode in samples.MODES:
            with self.subTest(mode=mode):
                outer = self.start([*A_DAY_AHEAD, *scenario("stacks", "plugins", 2)])
                tracer = self.tracer("-p", child_of(outer.pid), *mode)
                facts = outer.finish()
                self.assert_on_the_targets_clock(tracer.wait(), facts, DAY_NS)

    def test_a_trigger_and_its_window_in_a_time_namespace(self) -> None:
        target = self.start(scenario("probed", "calls", 1))
        tracer = self.tracer("-p", target.pid, *EVENTS_ONLY, "--trigger", "getppid",
                             prefix=A_DAY_AHEAD)
        target.finish()
        traced = tracer.wait()
        [trigger], [call] = traced.report["triggers"], traced.slices("syscall", "getppid")
        self.assertGreater(trigger["time_ns"], DAY_NS)
        self.assertTrue(traced.report["start_ns"] < trigger["time_ns"] < call.start_ns)

    def test_the_tracer_in_a_mount_namespace_without_the_targets_files(self) -> None:
        program = Path(shutil.copy(workload("stacks"), self.new_folder()))
        hide = words("unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"',
                     program.parent)
        for mode in samples.MODES:
            with self.subTest(mode=mode):
                target = self.start(words(program, "spin", 100))
                tracer = self.tracer("-p", target.pid, *mode, prefix=hide)
                target.finish()
                self.assertEqual({s.user[-1] for s in samples.read(tracer.wait().capture, "tick")
                                  if "compute" in s.user}, {"_start"})

    def test_the_tracer_joins_the_targets_pid_namespace(self) -> None:
        outer = self.start(["unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-c",
                            '"$@"; read _', "sh", *scenario("syscalls", "loop", 10)])
        folder = self.new_folder()
        enter = words("nsenter", "-m", "-p", f"--wd={folder}", "-t", child_of(outer.pid))
        tracer = Tracer(folder, "-p", 2, *EVENTS_ONLY, prefix=enter)
        self.addCleanup(tracer.kill)
        outer.go()
        self.assertEqual([call.tid for call in tracer.wait().slices("syscall", "getppid")],
                         [2] * 10)
