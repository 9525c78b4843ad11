"""Probes and triggers on code reach every target, and spare everyone else."""
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from selftests.lib.cgroup import Cgroup, cpu_root
from selftests.lib.kernel import HAS_UPROBE_MULTI
from selftests.lib.paths import workload
from selftests.lib.tracing import (EVENTS_ONLY, TIMEOUT_S, Facts, LiveTest, Traced, Word, Workload,
                                   words)

INT3 = 0xCC
PROBE = ("--probe", "family_call")
BOTH_WAYS = ((), EVENTS_ONLY)


class FamilyTest(LiveTest):
    def setUp(self) -> None:
        """No other process has the copy mapped."""
        super().setUp()
        folder = self.new_folder()
        self.program = str(shutil.copy(workload("family"), folder))
        self.plugin = str(shutil.copy(workload("plugin_first"), folder))

    def family(self, *arguments: Word) -> list[str]:
        return words(self.program, *arguments)

    def assert_counted(self, traced: Traced, facts: Facts) -> None:
        calls: Counter[int] = Counter()
        for tid, count in zip(facts.all("caller"), facts.all("calls")):
            calls[tid] += count
        self.assertTrue(calls)
        self.assertEqual({tid: len(traced.slices("probe", "family_call", tid)) for tid in calls},
                         dict(calls), traced.stderr)
        self.assertEqual(len(traced.slices("probe")), calls.total())

    def assert_exact(self, traced: Traced, facts: Facts) -> None:
        self.assert_counted(traced, facts)
        self.assertNotRegex(traced.stderr, "may be miss|never")

    def is_patched(self, server: Workload, letter: str = "x") -> bool:
        server.go(letter)
        return server.read_until("first_byte").all("first_byte")[-1] == INT3

    def wait_until_unpatched(self, server: Workload) -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        while self.is_patched(server):
            self.assertLess(time.monotonic(), deadline_s)
            time.sleep(0.02)


class Counting(FamilyTest):
    def test_n_calls_in_forked_and_execed_children_give_n_spans(self) -> None:
        for run in (self.attach, self.launch):
            for options in BOTH_WAYS:
                with self.subTest(run=run.__name__, options=options):
                    traced, facts = run(self.family("children", 20), *options, *PROBE)
                    self.assertEqual(len(facts.all("caller")), 18)
                    self.assert_exact(traced, facts)

    def test_behind_a_shell_and_a_start_script(self) -> None:
        script = self.new_folder() / "start"
        script.write_text(f"#!/bin/sh\n{self.program} call 3\nenv A=1 {self.program} call 4\n")
        script.chmod(0o755)
        for command in (["sh", "-c", f"{self.program} call 3; {self.program} call 4"],
                        [str(script)]):
            with self.subTest(command):
                self.assert_exact(*self.launch(command, *PROBE))

    def test_in_a_cgroup_and_on_the_machine(self) -> None:
        group = self.enterContext(Cgroup(cpu_root()).child(Path(self.program).parent.name))
        for scope in (words("--cgroup", group.path), ["--all"]):
            for options in BOTH_WAYS:
                with self.subTest(scope=scope, options=options):
                    target = self.start([*group.prefix(), *self.family("children", 20)])
                    tracer = self.tracer(*scope, *options, *PROBE)
                    facts = target.finish()
                    self.assert_exact(tracer.interrupt(), facts)

    def test_a_program_that_enters_the_cgroup_and_one_that_stays_out(self) -> None:
        group = self.enterContext(Cgroup(cpu_root()).child(Path(self.program).parent.name))
        for options in BOTH_WAYS:
            with self.subTest(options):
                tracer = self.tracer("--cgroup", group.path, *options,
                                     "--probe", f"{self.program}:family_call")
                subprocess.check_output(self.family("call", 5))
                printed = subprocess.check_output([*group.prefix(), *self.family("call", 7)],
                                                  text=True)
                self.assert_exact(tracer.interrupt(), Facts(printed))

    def test_after_the_main_thread_has_exited(self) -> None:
        for scenario in ("headless", "beheaded"):
            for options in ((), ("--no-children",)):
                with self.subTest(scenario=scenario, options=options):
                    target = self.start(self.family(scenario, 10))
                    tracer = self.tracer("-p", target.pid, *options, *PROBE)
                    if scenario == "beheaded":
                        target.go()
                        target.read_until("ready")
                    facts = target.finish()
                    traced = tracer.wait()
                    # Without uprobe_multi, its calls race the breakpoints' move to their thread.
                    may_miss = scenario == "beheaded" and options and not HAS_UPROBE_MULTI
                    if not (may_miss and "may be missing from 1 process" in traced.stderr):
                        self.assert_counted(traced, facts)


class Awaiting(FamilyTest):
    def test_a_function_in_a_library_that_is_loaded_later(self) -> None:
        for option in (("--probe", "run_plugin"), ("--trigger", "run_plugin"),
                       ("--kernel", "--trigger", "slow:run_plugin:1ns")):
            with self.subTest(option):
                target = self.start(self.family("plugin", 10))
                tracer = self.tracer("-p", target.pid, *option)
                self.assertIn("is awaited", tracer.said)
                target.go()
                tracer.read_until(f"process {target.pid} had {self.plugin} for")
                target.finish()
                traced = tracer.wait()
                self.assertNotIn("never", traced.stderr)
                if "--probe" in option:
                    self.assertEqual(len(traced.slices("probe", "run_plugin")), 10)
                else:
                    self.assertEqual([hit["spec"] for hit in traced.report["triggers"]],
                                     [option[-1]])

    def test_what_was_never_armed_or_never_hit_says_so(self) -> None:
        traced, _ = self.launch(
            self.family("call", 1), "--kernel", *PROBE, "--probe", "family_idle",
            "--probe", "famly_call", *(word for spec in (
                "family_idle", "absent", "slow:family_idle:1s", "slow:absent:1s",
                "slow:family_call:100s") for word in ("--trigger", spec)))
        self.assertCountEqual(
            [line.removeprefix("hybridtrace: ") for line in traced.stderr.splitlines()
             if " never " in line],
            [f"--probe family_idle was armed in {self.program}, and never hit",
             "--probe famly_call was never armed: no target loaded such a function",
             f"--trigger family_idle was armed in {self.program}, and never fired",
             "--trigger absent was never armed: no target loaded such code",
             f"--trigger slow:family_idle:1s was armed in {self.program}, and never hit",
             "--trigger slow:absent:1s was never armed: no target loaded such a function",
             "--trigger slow:family_call:100s never fired: it was called, and no call took that "
             "long"])


class Triggers(FamilyTest):
    def test_the_only_call_is_in_a_child_just_after_its_exec(self) -> None:
        for options in (("--trigger", "family_call"),
                        ("--kernel", "--trigger", "slow:family_call:1ns")):
            for run, command in ((self.attach, self.family("only-in-exec", 1)),
                                 (self.launch, ["sh", "-c", f"{self.program} call 1; true"])):
                with self.subTest(options=options, run=run.__name__):
                    traced, facts = run(command, *options)
                    self.assertEqual([hit["tid"] for hit in traced.report["triggers"]],
                                     [facts["caller"]])


class Bystanders(FamilyTest):
    def test_one_that_shares_the_file_is_spared_and_the_user_is_told_the_price(self) -> None:
        other, target = (self.start(self.family("serve", 5)) for _ in range(2))
        tracer = self.tracer("-p", target.pid, *PROBE)
        self.assertEqual([self.is_patched(other), self.is_patched(target, "f")], [False, True])
        child = target.facts()["caller"]
        target.go()
        target.finish()
        traced = tracer.wait()
        self.assertEqual(len(traced.slices("probe", tid=target.pid)), 5)
        self.assertEqual(len(traced.slices("probe")), 5 + len(traced.slices("probe", tid=child)))
        self.assertIn(f"calls in {self.program} may be missing from 1 process", traced.stderr)

    def test_one_that_comes_later_is_not_recorded_and_soon_spared(self) -> None:
        target = self.start(self.family("serve", 300))
        tracer = self.tracer("-p", target.pid, *PROBE)
        other = self.start(self.family("serve", 6000))
        deadline_s = time.monotonic() + TIMEOUT_S
        while self.is_patched(target) and self.is_patched(other):
            self.assertLess(time.monotonic(), deadline_s)
        self.assertTrue(self.is_patched(target))
        facts = target.finish()
        traced = tracer.wait()
        self.assertIn("other processes have begun to trap", traced.stderr)
        self.assert_counted(traced, facts)

    def test_a_child_that_is_no_target_loses_the_breakpoints_that_it_inherited(self) -> None:
        target = self.start(self.family("serve-in-child", 1))
        tracer = self.tracer("-p", target.pid, "--no-children", *PROBE)
        target.go()
        target.read_until("ready")
        self.wait_until_unpatched(target)
        target.finish()
        self.assertEqual(tracer.wait().slices("probe"), [])

    def test_a_file_that_is_written_over_runs_without_breakpoints(self) -> None:
        traced, _ = self.launch(
            ["sh", "-c", f"cp /bin/echo {self.program} && {self.program} unharmed"], *PROBE)
        self.assertIn("unharmed", traced.stdout)
        self.assertIn("is being written over", traced.stderr)
