"""What a timeline shows first: the verdict, its finding by thread, and the affected threads."""
import json
import subprocess
from typing import Any

from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE
from selftests.offline.test_timeline_paths import BACKEND, SERVER
from selftests.offline.test_windows import HOLDER, WAITER, Case, drawn


def by_track(trace: fxt.Trace) -> dict[str, list[fxt.Slice]]:
    tracks: dict[str, list[fxt.Slice]] = {}
    for each in trace.verdict:
        tracks.setdefault(trace.thread_names[each.tid], []).append(each)
    return dict(sorted(tracks.items()))


class Verdict(Case):
    def run_convert(self, *words: object) -> tuple[Any, fxt.Trace]:
        done = subprocess.run([HYBRIDTRACE, "convert", *map(str, words), "--json", "-"],
                              cwd=self.folder, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), fxt.read(self.folder / "trace.fxt.gz")

    def test_a_slow_request_has_a_track_for_each_thread(self) -> None:
        report, trace = self.run_convert(self.generate("proxy", 3000))
        tracks = by_track(trace)
        self.assertEqual({trace.tracks[s.tid].group for s in trace.verdict},
                         {"What was slow, and why"})
        sentences, [request, *_], [sleep, *_], [details] = tracks.values()
        self.assertEqual(" ".join(s.name for s in sentences), report["verdict"]["text"])
        self.assertEqual({(s.start_ns, s.end_ns) for s in sentences},
                         {(report["start_ns"], report["start_ns"] + report["duration_ns"])})
        self.assertEqual((request.args["tid"], request.start_ns, request.duration_ns),
                         (SERVER, report["verdict"]["start_ns"], report["verdict"]["duration_ns"]))
        self.assertIn(f"3. backend ({BACKEND})", tracks)
        self.assertRegex(sleep.name, rf"timer.*: backend \({BACKEND}\)")
        self.assertEqual(details.args["duration_ns"], request.duration_ns)
        self.assertEqual([s for s in trace.slices + trace.verdict if (s.start_ns, s.end_ns) ==
                          (details.start_ns, details.end_ns)], [details])
        self.assertEqual(trace.raised[:4],
                         [(SERVER, 0), (SERVER, SERVER), (BACKEND, 0), (BACKEND, BACKEND)])
        self.assertEqual({trace.tracks[path.whole.tid].beside_tid for path in trace.paths},
                         {SERVER})

    def test_a_stall_lies_beside_its_thread_and_its_culprit_is_next(self) -> None:
        report, trace = self.run_convert(self.generate("server", 30_000))
        self.assertEqual(report["verdict"]["kind"], "stall")
        _, [stall], [holder], _ = by_track(trace).values()
        self.assertEqual((stall.args["tid"], holder.args["tid"]), (WAITER, HOLDER))
        self.assertEqual([tid for _, tid in trace.raised if tid][:2], [WAITER, HOLDER])
        self.assertTrue(trace.select("stall"))
        for each in trace.select("stall"):
            self.assertEqual(trace.tracks[each.tid].beside_tid, each.args["tid"])

    def test_a_finding_that_is_cut_away_leaves_the_sentences(self) -> None:
        trace = self.run_convert(self.generate("proxy", 3000), "--to", "1us")[1]
        self.assertEqual(list(by_track(trace)), ["1. verdict"])

    def test_native_records_hold_the_same_findings(self) -> None:
        for kind in "proxy", "server":
            capture = self.generate(kind, 10_000)
            usual = self.run_convert(capture)[1]
            native = self.run_convert(capture, "--sched-records", "native")[1]
            self.assertEqual(native.tracks, {})
            for trace in usual, native:
                trace.switches, trace.wakings = [], []
            self.assertTrue(drawn(native) == drawn(usual))
            self.assertEqual(len(native.flows), len(usual.flows))

    def test_kernel_entry_frames_are_left_out_unless_innermost(self) -> None:
        entry = ["entry_SYSCALL_64_after_hwframe", "do_syscall_64", "x64_sys_call"]
        for kernel, shown in (([*entry, "__x64_sys_read", "ksys_read", "vfs_read"],
                               ["ksys_read", "vfs_read"]),
                              ([*entry, "__x64_sys_getpid"], ["__x64_sys_getpid"]),
                              (["asm_exc_page_fault", "exc_page_fault"], ["exc_page_fault"])):
            (self.folder / "text").write_text(
                "app 7 100.001000: 1000000 cpu-clock: \n" +
                "".join(f"\tffffffff8100{i}000 {name}+0x0 ([kernel.kallsyms])\n"
                        for i, name in enumerate(reversed(kernel))) +
                "\t401000 do_syscall_x+0x0 (/app)\n\t402000 main+0x0 (/app)\n\n")
            self.assertEqual([s.name for s in self.run_convert("text")[1].select("sample")],
                             ["main", "do_syscall_x", *shown])
