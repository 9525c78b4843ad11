"""Go's pprof reads our profile, and finds in it the report's totals and what was planted."""
import re
import subprocess
from collections import Counter
from pathlib import Path

from selftests.lib.tracing import LiveTest, hybridtrace
from selftests.runtimes import go_shop

PROGRAM = r"""
import fcntl, sys, threading, time
def crunch():
    until = time.thread_time() + 0.3
    while time.thread_time() < until:
        sum(range(2000))
def blocked():
    with open(f"/proc/self/task/{waiter.native_id}/syscall") as call:
        return call.read().startswith("73 ")  # flock
def await_lock():
    with open(sys.argv[1], "w") as second:
        fcntl.flock(second, fcntl.LOCK_EX)
with open("/proc/self/comm", "wb") as name:
    name.write(b"a;b\n\xff\x1b[2J")
print('{"ready": 1}', flush=True)
sys.stdin.read(1)
with open(sys.argv[1], "w") as first:
    fcntl.flock(first, fcntl.LOCK_EX)
    waiter = threading.Thread(target=await_lock)
    waiter.start()
    while not blocked():
        time.sleep(0.01)
    crunch()
waiter.join()
print('{"done": 1}', flush=True)
sys.stdin.read(1)
"""


def pprof(profile: Path, kind: str, *options: str) -> str:
    done = subprocess.run(
        [go_shop.DEBIAN, "tool", "pprof", f"-sample_index={kind}", "-unit=ns", "-nodefraction=0",
         *options, profile], capture_output=True, text=True, check=True)
    assert not done.stderr, done.stderr
    return done.stdout


def flat_ns(top: str) -> int:
    return sum(int(each) for each in re.findall(r"^ *(\d+)ns +[\d.]+%", top, re.M))


def cumulative_ns(top: str, function: str) -> int:
    return sum(int(each) for each in re.findall(rf"% +(\d+)ns +[\d.]+% +{function}$", top, re.M))


class PprofTest(LiveTest):
    def test_the_totals_are_the_report_s(self) -> None:
        target = self.start(["/usr/bin/python3", "-c", PROGRAM, str(self.new_folder() / "lock")])
        tracer = self.tracer("-p", target.pid, "--kernel",
                             "--pprof", "profile.pb.gz", "--folded", "folded")
        target.go()
        target.read_until("done")
        traced = tracer.interrupt()
        profile, threads = traced.folder / "profile.pb.gz", traced.report["threads"]
        self.assertEqual(len(threads), 2)
        for thread in threads:
            found = {kind: flat_ns(pprof(profile, kind, "-top", f"-tagfocus=tid=^{thread['tid']}$"))
                     for kind in ("cpu", "waiting", "idle")}
            self.assertEqual((found["cpu"], found["waiting"] + found["idle"]),
                             (thread["running_ns"], thread["runnable_ns"] + thread["blocked_ns"]))

        folded = (traced.folder / "folded").read_text()
        sums: Counter[str] = Counter()
        for line in folded.splitlines():
            state, thread_name, *_ = line.split(";")
            self.assertRegex(thread_name, r"^a\\x3bb\\x0a\\xff\\x1b\[2J \(\d+\)$")
            sums[state] += int(line.rpartition(" ")[2])
        totals = traced.report["profile"]
        self.assertEqual((sums["cpu"], sums["waiting"] + sums["idle"], sums["idle"]),
                         (totals["cpu_ns"], totals["waiting_ns"], totals["idle_ns"]))
        self.assertEqual(totals["cpu_ns"], sum(thread["running_ns"] for thread in threads))
        self.assertIn(r"a;b\x0a\xff\x1b[2J", pprof(profile, "cpu", "-tags"))

        self.assertGreater(cumulative_ns(pprof(profile, "cpu", "-top"), "crunch"), 150e6)
        self.assertRegex(traced.stdout, r"Hottest functions.*\n.*\n(.*\n)?.* crunch\n")
        waits = pprof(profile, "waiting", "-top", "-tagfocus=cause=lock_wait")
        self.assertGreater(cumulative_ns(waits, "await_lock"), 150e6)

        again = hybridtrace("report", "capture", "--folded", "-", cwd=traced.folder)
        self.assertEqual(again.stdout, folded)
