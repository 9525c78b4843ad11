"""--request with a function or USDT marks, against the workload's own clock."""
import json
import shutil
import time

from selftests.lib.kernel import has_tracepoint
from selftests.lib.paths import workload
from selftests.lib.tracing import (EVENTS_ONLY, TIMEOUT_S, Facts, Json, LiveTest, Traced,
                                   Workload, hybridtrace, words)

FUNCTION = "take_order"
MARKS = "usdt:shop:order__start,order__done"
NAMES = {FUNCTION: ("function", "take_order"), MARKS: ("usdt", "shop:order__start,order__done")}
BOTH = ("--request", FUNCTION, "--request", MARKS)


def endpoint_of(report: Json, spec: str) -> Json:
    found: list[Json] = [each for each in report["requests"]
                         if (each["source"], each["name"]) == NAMES[spec]]
    assert len(found) == 1, report["requests"]
    return found[0]


def orders_of(facts: Facts, spec: str) -> list[Json]:
    """A failed order leaves the function by longjmp, and never reaches its end mark."""
    return [line for line in facts.lines
            if "is_done" in line and (line["is_done"] or spec == FUNCTION)]


def bounds(order: Json, request: Json) -> bool:
    end_ns = request["start_ns"] + request["duration_ns"]
    return bool(order["tid"] == request["tid"]
                and order["before_ns"] <= request["start_ns"] <= order["began_ns"]
                and order["ending_ns"] <= end_ns <= order["after_ns"])


class RequestBounds(LiveTest):
    def setUp(self) -> None:
        """No other process has the copy mapped."""
        super().setUp()
        self.program = str(shutil.copy(workload("bounded"), self.new_folder()))

    def assert_exact(self, traced: Traced, facts: Facts, spec: str) -> None:
        endpoint, orders = endpoint_of(traced.report, spec), orders_of(facts, spec)
        self.assertEqual(endpoint["count"], len(orders), traced.stderr)
        for request in endpoint["slowest"]:
            self.assertEqual(sum(bounds(order, request) for order in orders), 1, request)
            self.assertEqual(sum(step["duration_ns"] for step in request["path"]),
                             request["duration_ns"])
        for order in orders:
            if order["is_slow"]:
                self.assertTrue(any(bounds(order, each) for each in endpoint["slowest"]), order)

    def semaphores(self, process: Workload) -> int:
        process.go()
        return process.read_until("semaphores").all("semaphores")[-1]

    def test_every_process_of_a_family_and_its_capture(self) -> None:
        for run in (self.attach, self.launch):
            with self.subTest(run.__name__):
                traced, facts = run(words(self.program, "family", 2), "--kernel", "--top", 50,
                                    *BOTH)
                self.assertEqual(len(set(facts.all("tid"))), 4)
                self.assertEqual(len(traced.report["requests"]), 2)
                for spec in NAMES:
                    self.assert_exact(traced, facts, spec)
                self.assertIn(f"--request {MARKS} left out 1 that began", traced.stderr)
                self.assertEqual(traced.slices("probe"), [])
        again = hybridtrace("report", traced.capture, "--top", 50, "--json", "-", cwd=traced.folder)
        self.assertEqual(json.loads(again.stdout)["requests"], traced.report["requests"])

    def test_beside_a_probe_and_without_the_kernel(self) -> None:
        traced, facts = self.attach(words(self.program, "family", 0), "--top", 50, *BOTH,
                                    "--probe", FUNCTION)
        for spec in NAMES:
            self.assert_exact(traced, facts, spec)
        self.assertEqual(len(traced.slices("probe")), 2 * len(orders_of(facts, FUNCTION)))

    def test_marks_in_a_shared_file_are_set_in_targets_alone_and_removed(self) -> None:
        bystander, idle = (self.start(words(self.program, "idle")) for _ in range(2))
        family = self.start(words(self.program, "family", 0))
        more = [self.start(words(self.program, "idle")).pid for _ in range(4)]
        tracer = self.tracer("-p", ",".join(words(idle.pid, family.pid, *more)), *EVENTS_ONLY,
                             "--top", 50, "--request", MARKS)
        self.assertEqual((self.semaphores(idle), self.semaphores(bystander)), (2, 0))
        facts = family.finish()
        self.assert_exact(tracer.interrupt(), facts, MARKS)
        self.wait_until_lowered(idle)

    def wait_until_lowered(self, process: Workload) -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        while self.semaphores(process):
            self.assertLess(time.monotonic(), deadline_s)
            time.sleep(0.05)

    def test_a_slow_request_fires_the_trigger(self) -> None:
        for spec in NAMES:
            with self.subTest(spec):
                traced, facts = self.attach(words(self.program, "family", 0), *EVENTS_ONLY,
                                            "--request", spec, "--trigger", "request:55ms")
                trigger = traced.report["triggers"][0]
                self.assertEqual(trigger["spec"], "request:55ms")
                self.assertGreaterEqual(trigger["duration_ns"], 55_000_000)
                timed = {**trigger, "start_ns": trigger["time_ns"] - trigger["duration_ns"]}
                self.assertTrue(any(bounds(order, timed) for order in orders_of(facts, spec)))
                self.assertGreaterEqual(endpoint_of(traced.report, spec)["max_ns"],
                                        trigger["duration_ns"])

    def test_a_backend_that_is_no_target_is_followed(self) -> None:
        target = self.start(words(self.program, "with-backend"))
        tracer = self.tracer("-p", target.pid, "--no-children", "--kernel", "--request", MARKS)
        target.go()
        facts = target.read_until("served")
        report = tracer.interrupt().report
        [endpoint] = report["requests"]
        function = "wait_for_stock" if has_tracepoint("sk_data_ready") else None
        self.assertIn((facts["backend"], "timer", function),
                      [(step["pid"], step["cause"], step["function"])
                       for request in endpoint["slowest"] for step in request["path"]])

    def test_sockets_count_only_if_they_are_asked_for(self) -> None:
        for specs, sources in ((["none"], []), ([MARKS], ["usdt"]),
                               ([MARKS, "sockets"], ["socket", "usdt"])):
            with self.subTest(specs):
                traced, _ = self.launch(words(self.program, "with-backend"), *EVENTS_ONLY,
                                        *(f"--request={spec}" for spec in specs))
                self.assertEqual(sorted(each["source"] for each in traced.report["requests"]),
                                 sources)

    def test_what_can_give_no_request_is_refused(self) -> None:
        for options, status, message in (
                (["usdt:shop:order__strat,order__done"], 1,
                 "no USDT mark 'order__strat'; near matches: order__start"),
                (["usdt:shp:order__start,order__done"], 1,
                 "no USDT provider 'shp'; near matches: shop"),
                ([f"{self.program}:take_ordr"], 1, "near matches: take_order"),
                (["usdt:shop:order__start"], 2, "usdt:PROVIDER:START,END"),
                (["sockets"], 2, "--request sockets needs --kernel"),
                (["none", "--request", FUNCTION], 2, "--request none cannot go with another"),
                (["none", "--kernel", "--trigger", "request:5ms"], 2, "--request none")):
            with self.subTest(options):
                done = hybridtrace("--request", *options, "--", self.program, "family",
                                   cwd=self.new_folder())
                self.assertEqual((done.returncode, done.stdout), (status, ""))
                self.assertIn(message, done.stderr)
