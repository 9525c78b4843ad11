"""-p, --cgroup and --all on the oldest kernel, and in the first PID namespace."""
import json
import tempfile
import unittest
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.machine import run_guest
from selftests.lib.paths import HYBRIDTRACE, workload

SERVICE = workload("service")
# The service works in a child once the tracer is ready, and its pids go to NAME.facts.
SCRIPT = f"""
ulimit -l unlimited
mkdir -p /tmp/v1 && mount -t cgroup -o none,name=plain none /tmp/v1
mkdir -p /tmp/v1/app/inner /sys/fs/cgroup/app/inner
mkfifo /tmp/orders
record() {{
    name=$1
    shift
    {SERVICE} rounds </tmp/orders >$name.facts &
    service=$!
    exec 3>/tmp/orders
    echo $service >/tmp/v1/app/inner/cgroup.procs
    echo $service >/sys/fs/cgroup/app/inner/cgroup.procs
    echo $service >$name.pid
    [ $name != tree ] || set -- -p $service
    {HYBRIDTRACE} "$@" -o /dev/null --json $name.json >$name.log 2>&1 3>&- &
    tracer=$!
    until grep -qs '^hybridtrace: recording' $name.log
    do kill -0 $tracer || {{ cat $name.log; false; }}; sleep 0.2; done
    echo $tracer >$name.tracer
    ls /proc/$tracer/fd | wc -l >$name.descriptors
    ls -l /proc/$tracer/fd >$name.files
    printf c >&3
    exec 3>&-
    wait $service
    kill $tracer
    wait $tracer
}}
record v1 --cgroup /tmp/v1/app --kernel
record v2 --cgroup /sys/fs/cgroup/app --kernel
record tree
record all-kernel --all --kernel
for i in $(seq 30); do sleep 1000 & done
record all --all
"""


class Targets(unittest.TestCase):
    def test_each_scope_covers_its_processes_and_no_others(self) -> None:
        results = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run_guest(fetch_kernel("5.10"), SCRIPT, results, carry=[HYBRIDTRACE, SERVICE],
                  timeout_s=300)
        for name in "v1", "v2", "tree", "all-kernel", "all":
            with self.subTest(name):
                report = json.loads((results / f"{name}.json").read_text())
                facts = map(json.loads, (results / f"{name}.facts").read_text().splitlines())
                [child] = [fact["child_pid"] for fact in facts if "child_pid" in fact]
                service = {int((results / f"{name}.pid").read_text()), child}
                pids = {thread["pid"] for thread in report["threads"]}
                if name.startswith("all"):
                    self.assertLessEqual({1, *service}, pids)
                    kthreadd, tracer = 2, int((results / f"{name}.tracer").read_text())
                    self.assertFalse(pids & {kthreadd, tracer})
                else:
                    self.assertEqual(pids, service)
                self.assertGreater(report["counts"]["samples"], 0)
        self.assertLess(int((results / "all.descriptors").read_text()), 30,
                        "events for each CPU, and none for each process")
        self.assertIn("bpf-prog", (results / "tree.files").read_text(), "the filter of samples")
