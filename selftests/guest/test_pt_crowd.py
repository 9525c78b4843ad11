"""PT of a process with many threads, on many CPUs, beside a process that is no target."""
import json
import re
import subprocess
import tempfile
import unittest
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.standin import run_pt_guest
from selftests.lib import perf_tool
from selftests.lib.paths import HYBRIDTRACE, tool, workload
from selftests.lib.ptgen import between_marks, decode, function_names, ptgen, read_truth

PROGRAM = workload("pt_crowd")
LISTENER = workload("mmap_listener")
PARTS = 4
PERF_EVENT_IOC_DISABLE = 0x2401
CODE_BYTES = 1 << 20  # more than the program has

# `start NAME THREADS`, `attach OPTIONS`, `play`, and then `finish`, or `interrupt` if there is no
# trigger. The files of a case begin with its name.
SCRIPT = f"""
ftrace=/sys/kernel/tracing
standin=/sys/module/pt_standin/parameters
echo 'cmd == {PERF_EVENT_IOC_DISABLE}' >$ftrace/events/syscalls/sys_enter_ioctl/filter
for event in enter_ioctl enter_perf_event_open exit_perf_event_open
do echo 1 >$ftrace/events/syscalls/sys_$event/enable; done
echo +pids >/sys/fs/cgroup/cgroup.subtree_control  # perf_event comes with the first controller
mkdir /sys/fs/cgroup/app
mkfifo /tmp/orders /tmp/replies /tmp/bystander
move() {{ echo $1 >/sys/fs/cgroup/$2/cgroup.procs; }}
start() {{
    name=$1
    $as {PROGRAM} $2 </tmp/orders >/tmp/replies &
    exec 3>/tmp/orders 4</tmp/replies
    read target <&4
    echo $target >$name.target
}}
attach() {{
    echo >$ftrace/trace
    echo 0 >$standin/events
    $as {HYBRIDTRACE} "$@" --capture $name.capture -o /dev/null --json $name.json \\
        >$name.log 2>&1 3>&- &
    tracer=$!
    until grep -qs '^hybridtrace: recording' $name.log
    do kill -0 $tracer || {{ cat $name.log; false; }}; sleep 0.2; done
    ls -l /proc/$tracer/fd | grep -c perf_event >$name.descriptors
}}
play() {{
    {PROGRAM} bystander >/tmp/bystander 3>&- &
    bystander=$!
    move $bystander $1
    read address </tmp/bystander
    echo $address >$name.bystander
    printf x >&3
    read child <&4
    echo $child >$name.child
    kill $bystander
}}
finish() {{
    wait $tracer || {{ cat $name.log; false; }}
    cat $ftrace/trace >$name.ftrace
    cat $standin/events >$name.events
    exec 3>&-
    wait $target
}}
interrupt() {{ kill $tracer; finish; }}
watch_copies() {{
    echo 1 >$ftrace/options/record-tgid
    echo 'p:copy perf_event_output_forward' >$ftrace/kprobe_events
    echo 1 >$ftrace/events/kprobes/enable
}}
unprivileged() {{
    chmod 777 .
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    ulimit -l unlimited
    as="/usr/bin/setpriv --reuid nobody --regid nogroup --clear-groups"
}}
"""


def addresses_in(stream: bytes) -> Iterator[int]:
    """Of the TIP, TIP.PGE and FUP packets from the first PSB on. Fails on an unknown packet."""
    extended_sizes = {0x82: 16, 0x23: 2, 0x73: 7, 0x03: 4}
    at, last = stream.find(b"\x02\x82" * 8), 0
    while 0 <= at < len(stream):
        byte = stream[at]
        if byte == 0x02:
            size = extended_sizes[stream[at + 1]]
        elif byte & 3 == 3:  # CYC
            size, more = 1, byte & 4
            while more:
                size, more = size + 1, stream[at + size] & 1
        elif byte & 0x1f in (0x01, 0x0d, 0x11, 0x1d):
            width = {0: 0, 1: 2, 2: 4, 3: 6, 6: 8}[byte >> 5]
            size = 1 + width
            last = last >> 8 * width << 8 * width | int.from_bytes(stream[at + 1:at + size],
                                                                   "little")
            if width:
                yield last
        else:
            size = {0x19: 8, 0x59: 2, 0x99: 2}[byte] if byte & 1 else 1
        at += size


def is_subsequence(some: tuple[str, ...], whole: tuple[str, ...]) -> bool:
    rest = iter(whole)
    return all(name in rest for name in some)


class Crowd(unittest.TestCase):
    """Boots once and runs `cases`."""
    series: str
    cpus: int
    cases: str
    directory: Path
    parts: list[tuple[str, ...]]  # the calls of each

    @classmethod
    def setUpClass(cls) -> None:
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        step_log = cls.directory / "steps"
        ptgen("record", step_log, PROGRAM, "parts")
        names = function_names(step_log, PROGRAM)
        cls.parts = [tuple(names[branch.target] for branch in between_marks(branches)
                           if branch.kind == "call")
                     for branches in read_truth(step_log)[1:1 + PARTS]]
        run_pt_guest(fetch_kernel(cls.series), step_log, SCRIPT + cls.cases, cls.directory,
                     carry=[HYBRIDTRACE, PROGRAM, LISTENER, "/usr/bin/setpriv", "/usr/bin/unshare"],
                     cpus=cls.cpus, timeout_s=600)

    def text(self, name: str) -> str:
        return (self.directory / name).read_text()

    def number(self, name: str) -> int:
        return int(self.text(name), 0)

    def decoded(self, name: str,
                may_break: bool = False) -> tuple[dict[int, tuple[str, ...]], set[int]]:
        """Each thread's calls, and the threads that have a gap."""
        decoded = decode(self.directory / f"{name}.capture", "auto")
        calls: dict[int, list[str]] = {}
        for tid, *_, function in decoded.of_kind("call"):
            calls.setdefault(int(tid), []).append(function)
        self.assertTrue(may_break or not decoded.counts["breaks"], decoded.of_kind("gap"))
        return ({tid: tuple(names) for tid, names in calls.items()},
                {int(line[0]) for line in decoded.of_kind("gap")})

    def streams(self, name: str) -> dict[int, bytes]:
        """The capture's PT, for each CPU."""
        with (self.directory / f"{name}.capture").open("rb") as capture:
            listing = subprocess.check_output([tool("ptpieces")], stdin=capture, text=True)
        streams: dict[int, bytes] = {}
        for cpu, _, data in (line.split(" ") for line in listing.splitlines()[1:]):
            streams[int(cpu)] = streams.get(int(cpu), b"") + bytes.fromhex(data)
        return streams

    def bystanders_packets(self, name: str) -> int:
        """Each run of the program has its own random address."""
        code = self.number(f"{name}.bystander")
        return sum(abs(address - code) < CODE_BYTES
                   for stream in self.streams(name).values() for address in addresses_in(stream))

    def assert_no_bystander(self, name: str) -> None:
        self.assertEqual(self.bystanders_packets(name), 0)
        # And wherever else a whole address might lie, as before the first PSB.
        high_bytes = (self.number(f"{name}.bystander") >> 16).to_bytes(4, "little")
        self.assertNotIn(high_bytes, b"".join(self.streams(name).values()))

    def assert_exact(self, name: str, threads: int) -> None:
        calls, _ = self.decoded(name)
        self.assertEqual(calls.pop(self.number(f"{name}.child")), self.parts[0])
        shown = Counter(calls.values())
        self.assertEqual([shown[part] for part in self.parts], [threads // PARTS] * PARTS)
        self.assertEqual(len(calls), threads)
        self.assert_no_bystander(name)

    def assert_true_or_marked(self, name: str, may_break: bool = False) -> None:
        """No thread has another's calls, and one that lacks some of its own has a gap."""
        calls, have_gaps = self.decoded(name, may_break)
        for tid, shown in calls.items():
            self.assertTrue(any(is_subsequence(shown, part) for part in self.parts), shown)
            self.assertTrue(shown in self.parts or tid in have_gaps, shown)
        self.assert_no_bystander(name)

    def disabled_fds(self, name: str) -> list[int]:
        return [int(fd, 16)
                for fd in re.findall(r"sys_ioctl\(fd: (\w+)", self.text(f"{name}.ftrace"))]

    def cpus_of_fds(self, name: str) -> dict[int, int]:
        """Of the perf events that were opened on a CPU, the latest for each descriptor."""
        opened = re.findall(r"sys_perf_event_open\(.*cpu: (\w+),.*\n.*sys_perf_event_open -> (\w+)",
                            self.text(f"{name}.ftrace"))
        return {int(fd, 16): int(cpu, 16) for cpu, fd in opened if int(cpu, 16) < self.cpus}

    def assert_costs_by_cpu(self, name: str, sets: int) -> None:
        """`sets` is the number of perf events that the recording needs on each CPU."""
        self.assertEqual(self.number(f"{name}.events"), self.cpus)
        self.assertEqual(self.number(f"{name}.descriptors"), sets * self.cpus)
        # PT is frozen, and then disabled again before it is copied.
        self.assertLessEqual(len(self.disabled_fds(name)), (sets + 1) * self.cpus)
        cpus = self.cpus_of_fds(name)
        self.assertEqual(sorted(cpus[fd] for fd in self.disabled_fds(name)[:self.cpus]),
                         list(range(self.cpus)))


class OnEightCpus(Crowd):
    series = "6.12"
    cpus = 8
    cases = """
        start kernel 200
        attach -p $target --kernel --syscalls waits --window 600s \\
            --request all_have_played --trigger request:1ms
        play .
        finish

        start alone 200
        attach -p $target
        watch_copies
        play .
        interrupt
        echo 0 >$ftrace/events/kprobes/enable

        unprivileged
        start unprivileged 8
        attach -p $target --calls pt --window 600s --trigger all_have_played
        play .
        finish
    """

    def test_the_calls_before_a_trigger_are_all_there_in_a_forked_child_too(self) -> None:
        self.assert_exact("kernel", 200)
        self.assertEqual(self.decoded("kernel")[1], set())

    def test_descriptors_and_ioctls_at_a_freeze_go_by_the_number_of_cpus(self) -> None:
        self.assert_costs_by_cpu("kernel", sets=5)  # PT, mappings, and three timers of BPF

    def test_a_slow_request_freezes_pt(self) -> None:
        [trigger] = json.loads(self.text("kernel.json"))["triggers"]
        self.assertEqual(trigger["spec"], "request:1ms")
        self.assertGreater(trigger["freeze_delay_ns"], 0)

    def test_the_same_without_kernel_events(self) -> None:
        self.assert_exact("alone", 200)
        self.assertEqual(self.decoded("alone")[1], set())
        self.assert_costs_by_cpu("alone", sets=4)  # switches, ticks, waits, PT

    def test_the_kernel_copies_only_the_targets_stacks_and_the_child_is_one(self) -> None:
        copied = re.findall(r"\( *(\d+)\) \[\d+\] .* copy: ", self.text("alone.ftrace"))
        self.assertEqual(set(map(int, copied)),
                         {self.number("alone.target"), self.number("alone.child")})

    def test_only_the_targets_switches_are_kept(self) -> None:
        export = self.directory / "alone.data"
        perf_tool.convert(self.directory / "alone.capture", export)
        switches = perf_tool.script(export, "--no-itrace", "--show-switch-events", "-F", "tid")
        self.assertEqual(len({line.split()[0] for line in switches.splitlines()}), 202)

    def test_an_export_has_the_targets_calls_for_perf_and_nothing_of_the_bystander(self) -> None:
        export = self.directory / "kernel.data"
        perf_tool.convert(self.directory / "kernel.capture", export)
        high_bytes = (self.number("kernel.bystander") >> 16).to_bytes(4, "little")
        self.assertNotIn(high_bytes, export.read_bytes())
        text = perf_tool.script(export, "--itrace=cre", "-F", "tid,flags,ip,addr,sym")
        self.assertNotIn("trace error", text)
        calls: dict[int, tuple[str, ...]] = {}
        for words in (line.split() for line in text.splitlines() if " call " in line):
            calls[int(words[0])] = (*calls.get(int(words[0]), ()), words[-1])
        self.assertTrue(calls == self.decoded("kernel")[0])

    def test_without_privileges_the_triggers_cpu_is_frozen_first(self) -> None:
        self.assert_exact("unprivileged", 8)
        cpus = self.cpus_of_fds("unprivileged")
        per_set = 5 * self.cpus  # the main thread, and half of the others
        of_pt = sorted(cpus)[-per_set:]
        frozen = [cpus[fd] for fd in self.disabled_fds("unprivileged") if fd in of_pt][:per_set]
        self.assertEqual(frozen[:5], [self.cpus - 1] * 5)
        self.assertEqual(Counter(frozen), {cpu: 5 for cpu in range(self.cpus)})


class Layouts(Crowd):
    series = "6.12"
    cpus = 2
    cases = f"""
        start cgroup 16
        move $target app
        attach --cgroup /sys/fs/cgroup/app --calls pt
        play .
        interrupt

        start moved 16
        move $target app
        attach -p $target --calls pt --stacks none --full
        echo 0 >$standin/started
        move $target .
        until [ $(cat $standin/started) -ge 2 ]; do sleep 0.1; done
        play .
        interrupt

        start all 16
        attach --all --calls pt --stacks none
        play .
        interrupt

        {PROGRAM} bystander >/tmp/bystander &
        bystander=$!
        read address </tmp/bystander
        echo $address >confined.bystander
        watch_copies
        /usr/bin/unshare -mpf --mount-proc {HYBRIDTRACE} --capture confined.capture -o /dev/null \\
            -- sh -c 'for i in 1 2 3 4 5; do /bin/usleep 50000; done' >confined.log 2>&1
        cat $ftrace/trace >confined.ftrace
        kill $bystander

        load_pmu psb_cyc=0 mtc=0 sparse_time=1
        start untimed 16
        attach -p $target --calls pt --stacks none --kernel
        {LISTENER}
        play .
        interrupt
    """

    def test_a_cgroup(self) -> None:
        self.assert_exact("cgroup", 16)
        self.assert_costs_by_cpu("cgroup", sets=3)

    def test_a_process_that_leaves_the_cgroup_around_it_is_still_traced(self) -> None:
        self.assert_exact("moved", 16)

    def test_with_all_the_bystander_is_a_target_and_its_packets_are_found(self) -> None:
        self.assert_costs_by_cpu("all", sets=2)
        self.assertGreater(self.bystanders_packets("all"), 50)
        self.assertLessEqual(set(self.parts), set(self.decoded("all")[0].values()))

    def test_no_stack_is_copied_and_no_pt_taken_outside_our_pid_namespace(self) -> None:
        copied = re.findall(r"(\S+)-\d+ .* copy: ", self.text("confined.ftrace"))
        self.assertIn("usleep", copied)
        self.assertNotIn(PROGRAM.name, copied)
        self.assertIn("Intel PT", self.text("confined.log"))
        self.assert_no_bystander("confined")

    def test_without_mtc_and_cyc_each_thread_has_its_own_calls(self) -> None:
        self.assert_exact("untimed", 16)


class OnAnOlderKernel(Crowd):
    series = "6.1"
    cpus = 2
    cases = f"""
        start wrapped 128
        move $target app
        attach -p $target --calls pt --stacks none --snapshot-size 16K
        {LISTENER}
        play app
        interrupt

        start lost 16
        attach -p $target --calls pt --stacks none
        kill -STOP $tracer
        {PROGRAM} flood
        play .
        kill -CONT $tracer
        interrupt

        load_pmu psb_cyc=0 mtc=0 sparse_time=1
        start untimed 64
        attach -p $target --calls pt --stacks none --kernel
        play .
        interrupt
    """

    def test_a_wrapped_ring_in_a_cgroup_that_the_bystander_shares(self) -> None:
        self.assert_true_or_marked("wrapped")
        self.assertTrue(self.decoded("wrapped")[1])

    def test_where_switches_were_lost_nothing_is_kept(self) -> None:
        # A thread whose fork was lost with them has no known code.
        self.assert_true_or_marked("lost", may_break=True)
        streams = self.streams("lost")
        self.assertEqual(list(addresses_in(streams[0])), [])
        self.assertTrue(list(addresses_in(streams[1])))

    def test_without_mtc_and_cyc_no_thread_gets_anothers_calls(self) -> None:
        self.assert_true_or_marked("untimed")
