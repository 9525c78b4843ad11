"""`doctor` against the stand-in PMU, which replays its workload's branches.

`python3 -m selftests.guest.test_doctor FILE` keeps the bundle that root gets.
"""
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from selftests.guest.kernels import fetch_kernel, run_tool
from selftests.guest.standin import run_pt_guest
from selftests.lib import capture
from selftests.lib.doctor import PARTS, findings, parts_found, replay, unpack
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.ptgen import ptgen

WITHOUT_DISABLE = workload("without_perf_disable")
SYS_CLONE3 = 435
STRAY_ADDRESS = (0x5ec2e7add2e5).to_bytes(6, "little")  # see pmu/faults.c
INFO_CHUNK = 4
# The part that each fault of the PMU must spoil, and those that it must not.
FAULTS = {"branch": ("calls", ()), "address": ("calls", ()), "clock": ("calls", ()),
          "threads": ("threads", ("calls",)), "cpu": ("migration", ("calls", "threads")),
          "wrap": ("wrap", ("calls", "threads", "migration", "freeze"))}

# Whatever could be private is named SECRET. The program is stripped, as the static one is.
SCRIPT = f"""
doctor=/home/SECRET-folder/SECRET-program
mkdir /home /home/SECRET-folder /sys/fs/cgroup/SECRET-service
cp "$stripped" $doctor
echo 'SECRET-user:x:4242:4242::/home/SECRET-folder:/bin/sh' >>/etc/passwd
echo $$ >/sys/fs/cgroup/SECRET-service/cgroup.procs
hostname SECRET-host
export SECRET_NAME=SECRET-value
sysctl -q kernel.perf_event_paranoid=2
chmod 777 .
examine() {{
    name=$1
    shift
    "$@" >$name.out 2>$name.err && echo 0 >$name.status || echo $? >$name.status
}}

printf '#!/bin/sh\\nwhile :; do usleep 20000; done' >/tmp/SECRET-task
chmod +x /tmp/SECRET-task
/tmp/SECRET-task &
other=$!
examine root $doctor doctor --bundle SECRET-root.tar.gz
$doctor --capture ordinary -o /dev/null -- $doctor doctor-workload >/dev/null 2>&1
kill $other

load_pmu psb_cyc=0
examine user su SECRET-user -c "$doctor doctor --bundle SECRET-user.tar.gz"
load_pmu
for fault in {" ".join(FAULTS)}; do
    echo $fault >/sys/module/pt_standin/parameters/fault
    examine $fault su SECRET-user -c "$doctor doctor --bundle $fault.tar.gz"
done
load_pmu
examine unfrozen su SECRET-user -c "{WITHOUT_DISABLE} $doctor doctor"
"""


def run_doctors(results: Path) -> None:
    steps, stripped = results / "steps", results / "stripped"
    run_tool("strip", "-o", stripped, HYBRIDTRACE)
    # Stepping is several times faster where the stepper and the program share a CPU.
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    try:
        ptgen("record", "--from-syscall", str(SYS_CLONE3), steps, stripped, "doctor-workload", "pt")
    finally:
        os.sched_setaffinity(0, cpus)
    run_pt_guest(fetch_kernel("6.12"), steps, f"stripped={stripped}\n{SCRIPT}", results,
                 carry=[stripped, WITHOUT_DISABLE], timeout_s=600)


class Doctor(unittest.TestCase):
    results: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.results = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run_doctors(cls.results)

    def output(self, name: str, status: int) -> str:
        output, errors, found = ((self.results / f"{name}.{kind}").read_text()
                                 for kind in ("out", "err", "status"))
        self.assertEqual(int(found), status, output + errors)
        return output

    def captures(self, bundle: str) -> list[Path]:
        files = unpack(self.results / f"{bundle}.tar.gz")
        paths = [self.results / f"{part}.htrace" for part in PARTS]
        for path in paths:
            path.write_bytes(files[path.name])
        return paths

    def test_as_root_every_part_is_right_and_two_have_their_syscalls(self) -> None:
        output = self.output("root", 0)
        self.assertEqual(parts_found("ok", output), list(PARTS), output)
        found = findings(output)
        self.assertRegex(found["PT timing"], "^ok psb_cyc=1")
        self.assertRegex(found["kcore"], "^ok")
        self.assertRegex(found["PT threads"], "of 4 threads")
        self.assertRegex(found["PT migration"], r"calls and \d+ syscalls")
        self.assertRegex(found["PT wrap"], "older ones were overwritten")
        self.assertRegex(found["PT freeze"], r"calls and \d+ syscalls")
        # An emulated CPU may take too long for `ok`.
        self.assertRegex(found["PT delay"], r"^(ok|no) PT was frozen [\d.]+ [um]?s after")

    def test_without_privileges_or_cycle_counts_every_part_is_right(self) -> None:
        output = self.output("user", 0)
        self.assertEqual(parts_found("ok", output), list(PARTS), output)
        self.assertRegex(findings(output)["PT timing"], "^no psb_cyc=0")

    def test_each_fault_of_the_pmu_is_named_by_its_part(self) -> None:
        for fault, (spoilt, spared) in FAULTS.items():
            with self.subTest(fault):
                output = self.output(fault, 1)
                self.assertIn(spoilt, parts_found("WRONG", output), output)
                self.assertRegex(findings(output)["PT self-test"], f"^WRONG wrong: {spoilt}")
                self.assertLessEqual(set(spared), set(parts_found("ok", output)), output)

    def test_a_freeze_that_stops_nothing_is_wrong_and_leaves_a_bundle_unasked(self) -> None:
        self.assertRegex(findings(self.output("unfrozen", 1))["PT freeze"], "^WRONG PT went on")
        self.assertIn("wrote hybridtrace-doctor.tar", (self.results / "unfrozen.err").read_text())
        self.assertEqual(replay(self.results / "hybridtrace-doctor.tar.gz").returncode, 1)

    def test_a_replay_on_another_machine_says_the_same(self) -> None:
        for name, bundle, status in (("root", "SECRET-root", 0), ("user", "SECRET-user", 0),
                                     *((fault, fault, 1) for fault in FAULTS)):
            with self.subTest(name):
                done = replay(self.results / f"{bundle}.tar.gz")
                self.assertEqual((done.returncode, done.stderr), (status, ""))
                self.assertTrue(done.stdout.startswith("PT calls"), done.stdout)
                self.assertTrue(self.output(name, status).endswith(done.stdout), done.stdout)

    def test_a_bundle_is_small_and_has_no_planted_secret(self) -> None:
        ordinary = capture.unpacked(self.results / "ordinary")
        for secret in b"SECRET-host", b"SECRET-folder/SECRET-program", b"cloud-amd64", b"libc.so":
            self.assertIn(secret, ordinary, "the search would miss it")
        for name in "SECRET-root", "SECRET-user", "address":
            bundle = self.results / f"{name}.tar.gz"
            self.assertLess(bundle.stat().st_size, 256 << 10)
            whole = subprocess.check_output(["gzip", "-dc", bundle]) + b"".join(
                map(capture.unpacked, self.captures(name)))
            for secret in b"SECRET", b"cloud-amd64", b"libc.so", b"/home", STRAY_ADDRESS:
                self.assertNotIn(secret, whole, name)

    def test_a_bundle_has_no_other_task_no_stack_and_no_other_code(self) -> None:
        for path in self.captures("SECRET-root"):
            events = capture.read_events(path)
            self.assertLessEqual({event.field(0, 32) for event in events}, {0, *range(100, 104)})
            self.assertLessEqual({event.kind for event in events},
                                 {0, 1, 2, 4, 5, 6, 7, 9, 11, 12, 13, 14, 23})
            for event in events:
                if event.kind == 0:  # a syscall's arguments
                    self.assertEqual([event.field(n, 64) for n in range(2, 6)], [0] * 4)
                if event.kind == 2:  # the task that a switch is to
                    self.assertIn(event.field(2, 32), {0, *range(100, 104)})
            chunks = [(kind, payload) for kind, _, payload in capture.read_chunks(path)]
            self.assertNotIn(INFO_CHUNK, dict(chunks))
            self.assertLess(sum(len(payload) for kind, payload in chunks
                                if kind == capture.MODULE_CHUNK), 1024)
            report = json.loads(run_tool(HYBRIDTRACE, "report", path, "--json", "-"))
            self.assertEqual({thread["name"] for thread in report["threads"]}, {"workload"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run_doctors(Path(folder))
        shutil.copy(Path(folder, "SECRET-root.tar.gz"), sys.argv[1])
