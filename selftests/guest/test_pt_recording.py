"""What the recorder gets out of the kernel's AUX rings, from the stand-in PMU, before decoding."""
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.standin import run_pt_guest
from selftests.lib.paths import HYBRIDTRACE, tool, workload
from selftests.lib.ptgen import ptgen

NAPPER = workload("late_napper")
FRESH, LOST_AFTER = 1, 2
PSB = b"\x02\x82" * 8
PT_BRANCH_TSC = 0x2401
PSB_PERIOD_SHIFT = 24
SMALL_RING_BYTES = 4096

# The stand-in writes timing packets whenever a traced thread gets a CPU, so each nap adds bytes.
# Without privileges the events are on threads, and those bytes reach the capture uncut.
SCRIPT = f"""
start_target() {{
    rm -f /tmp/orders /tmp/replies
    mkfifo /tmp/orders /tmp/replies
    $as {NAPPER} $1 </tmp/orders >/tmp/replies &
    target=$!
    exec 3>/tmp/orders 4</tmp/replies
    read reply <&4
}}
naps() {{ echo $1 >&3; read reply <&4; }}
trace() {{
    name=$1
    shift
    exec $as {HYBRIDTRACE} ${{scope:--p $target}} -o /tmp/$name.fxt --capture $name.capture \\
        "$@" >/dev/null 2>$name.log 3>&-
}}
attach() {{
    trace "$@" &
    recorder=$!
    until grep -qs '^hybridtrace: recording' $1.log; do kill -0 $recorder; sleep 0.05; done
}}
finish() {{ exec 3>&-; wait $recorder; wait $target; }}

chmod 777 .
echo 2 >/proc/sys/kernel/perf_event_paranoid
ulimit -l unlimited
nobody="/usr/bin/setpriv --reuid nobody --regid nogroup --clear-groups"
as=$nobody

start_target 1
attach whole --full
naps 300
(trace busy -d 10ms)
finish

for cpu in 0 1; do
    start_target $cpu
    attach truncated$cpu --full --snapshot-size {SMALL_RING_BYTES}
    kill -STOP $recorder
    naps 500
    kill -CONT $recorder
    for round in 1 2 3 4 5; do sleep 0.1; naps 10; done
    finish
done

start_target 1
attach wrapped --snapshot-size {SMALL_RING_BYTES}
naps 500
finish

as=
echo +pids >/sys/fs/cgroup/cgroup.subtree_control  # perf_event comes with the first controller
mkdir /sys/fs/cgroup/app
start_target 1
scope="--cgroup /sys/fs/cgroup/app"
attach visitor --full
scope=
naps 300
echo $target >/sys/fs/cgroup/app/cgroup.procs
sleep 2
naps 100
echo $target >/sys/fs/cgroup/cgroup.procs
sleep 2
naps 300
kill $recorder
finish

load_pmu psb_cyc=0 mtc=0
start_target 1
(trace refused -d 10ms --timer-resolution cyc=1) || echo $? >refused.status
attach old_cpu
finish

load_pmu
ulimit -l 64
as=$nobody
start_target 1
attach unprivileged
naps 10
finish

echo 300 >/proc/sys/kernel/perf_event_mlock_kb
ulimit -l 32
start_target 1
attach cramped --calls pt
finish
"""


@dataclass(frozen=True)
class Piece:
    flags: int
    data: bytes


class PtRecording(unittest.TestCase):
    series = "6.12"
    results: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.results = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        steps = cls.results / "steps"
        ptgen("record", steps, workload("pt_threads"), "1", "1")
        run_pt_guest(fetch_kernel(cls.series), steps, SCRIPT, cls.results,
                     carry=[HYBRIDTRACE, NAPPER, "/usr/bin/setpriv"])

    def listing(self, name: str) -> list[str]:
        with (self.results / f"{name}.capture").open("rb") as capture:
            text = subprocess.check_output([tool("ptpieces")], stdin=capture, text=True)
        return text.splitlines()

    def pieces(self, name: str, cpu: int) -> list[Piece]:
        rows = (line.split(" ") for line in self.listing(name)[1:])
        return [Piece(int(flags), bytes.fromhex(data))
                for number, flags, data in rows if int(number) == cpu]

    def log(self, name: str) -> str:
        return (self.results / f"{name}.log").read_text()

    def test_a_thread_created_after_the_attach_is_streamed_without_loss(self) -> None:
        # Only the new thread ever runs on CPU 1. A TSC packet takes 8 bytes.
        first, *rest = self.pieces("whole", 1)
        self.assertEqual(first.flags, FRESH)
        self.assertTrue(first.data.startswith(PSB))
        self.assertEqual([piece.flags for piece in rest], [0] * len(rest))
        self.assertGreater(sum(len(piece.data) for piece in (first, *rest)), 300 * 8 // 2)

    def test_a_process_is_traced_only_while_it_is_in_the_cgroup(self) -> None:
        of_100_naps, of_300_naps = (sum(len(piece.data) for piece in self.pieces(name, 1))
                                    for name in ("visitor", "whole"))
        self.assertGreater(of_100_naps, 100 * 8 // 2)
        self.assertLess(of_100_naps, of_300_naps * 2 // 3)

    def test_a_full_ring_is_marked_and_the_trace_goes_on(self) -> None:
        # The kernel leaves a truncated event enabled on CPU 0. Elsewhere it disables it, but only
        # when the thread has run again, long after the ring was emptied.
        for cpu in (0, 1):
            with self.subTest(cpu=cpu):
                pieces = self.pieces(f"truncated{cpu}", cpu)
                loss = next(i for i, piece in enumerate(pieces) if piece.flags & LOST_AFTER)
                self.assertEqual(sum(len(piece.data) for piece in pieces[:loss + 1]),
                                 SMALL_RING_BYTES - 1)
                self.assertTrue(pieces[loss + 1].flags & FRESH)
                self.assertGreater(sum(len(piece.data) for piece in pieces[loss + 1:]), 10 * 8)

    def test_a_wrapped_snapshot_is_the_whole_ring_and_an_unwrapped_one_is_not(self) -> None:
        self.assertEqual(sum(len(piece.data) for piece in self.pieces("wrapped", 1)),
                         SMALL_RING_BYTES)
        (quiet,) = self.pieces("wrapped", 0)
        self.assertTrue(quiet.data.startswith(PSB))
        self.assertLess(len(quiet.data), SMALL_RING_BYTES)

    def test_a_second_tracer_is_told_that_pt_is_busy_and_records_the_rest(self) -> None:
        self.assertIn("in use by another tracer", self.log("busy"))
        self.assertEqual(self.listing("busy"), ["0"])

    def test_a_timer_setting_that_the_cpu_lacks_is_refused_before_recording(self) -> None:
        self.assertEqual((self.results / "refused.status").read_text(), "1\n")
        self.assertIn("does not accept cyc=1", self.log("refused"))
        self.assertNotIn("hybridtrace: recording", self.log("refused"))

    def test_an_old_cpu_falls_back_to_the_low_resolution(self) -> None:
        self.assertIn("using --timer-resolution low", self.log("old_cpu"))
        self.assertEqual(int(self.listing("old_cpu")[0]), PT_BRANCH_TSC)

    def test_little_locked_memory_gives_smaller_rings_and_says_so(self) -> None:
        self.assertRegex(self.log("unprivileged"), r"Intel PT hold \d+K, not 4096K.*ulimit -l")
        self.assertTrue(self.pieces("unprivileged", 1))

    def test_pt_gets_its_share_of_locked_memory_before_the_samplers(self) -> None:
        self.assertIn("Intel PT hold 256K", self.log("unprivileged"))

    def test_a_ring_that_came_out_smaller_gets_more_frequent_psbs(self) -> None:
        self.assertIn("Intel PT hold 32K", self.log("cramped"))
        self.assertEqual(int(self.listing("cramped")[0]) >> PSB_PERIOD_SHIFT, 1)


class PtRecordingOnAnOlderKernel(PtRecording):
    series = "6.1"
