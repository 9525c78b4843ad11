"""Small files that ask for much memory or time, read under a cap on both. See docs/safety.md."""
import gzip
import json
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from selftests.lib.capture import (CHUNK_EVENTS, CLOCK_CHUNK, EVENTS_CHUNK, MODULE_CHUNK, PT_CHUNK,
                                   Event, chunk, event_chunks, varint, whole, zstd)
from selftests.lib.paths import HYBRIDTRACE, ROOT

MIB = 1 << 20
# Far more than any case needs, and far less than it would take without its limit.
CPU_SECONDS = 20
TASK, FORK, MAPPING, STACK, PROBE = 6, 7, 14, 15, 22
TARGET = Event(TASK, (7, 0, 7, 0, 1))
GOLDEN_RATIO = 0x9e3779b97f4a7c15
LINE = b"a 7 1.000000100: 1 cpu-clock: 1010 main+0x10 (/a)\n"


def identity(module: int) -> bytes:
    return chunk(MODULE_CHUNK, b"\0" + varint(module) + b"\2\0\0\0")


def mappings(pages: range) -> bytes:
    return event_chunks(Event(MAPPING, (7, 0, page << 12, 4096)) for page in pages)


def perf_pipe(records: bytes) -> bytes:
    """With one event, cpu-clock, whose samples have a tid and a time."""
    attr = struct.pack("<IIQQQ96x", 1, 128, 0, 1, 6)
    return b"PERFILE2" + struct.pack("<QIHH", 16, 64, 0, 8 + len(attr)) + attr + records


def perf_sample(tid: int, time_ns: int, padding_bytes: int = 0) -> bytes:
    return struct.pack(f"<IHHIIQ{padding_bytes}x", 9, 0, 24 + padding_bytes, tid, tid, time_ns)


def perf_compressed(packed: bytes) -> bytes:
    parts = (packed[start:start + 60_000] for start in range(0, len(packed), 60_000))
    return b"".join(struct.pack("<IHH", 81, 0, 8 + len(part)) + part for part in parts)


class Limits(unittest.TestCase):
    def convert(self, content: bytes, status: int, message: str = "^", cap_mib: int = 512,
                output: str = "trace.fxt.gz") -> str:
        """Gives the JSON."""
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "input").write_bytes(content)
            done = subprocess.run(
                ["prlimit", f"--as={cap_mib * MIB}", f"--cpu={CPU_SECONDS}", HYBRIDTRACE, "convert",
                 "input", "-j", "1", "--json", "-", "-o", output],
                cwd=scratch, capture_output=True, text=True)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertRegex(done.stderr, message)
            left = sorted(file.name for file in Path(scratch).iterdir())
            self.assertEqual(left, ["input"] if status else ["input", output])
            return done.stdout

    def assert_loss_shows(self, content: bytes, kind: str, count: int) -> None:
        """In the JSON, the text and the timeline."""
        report = json.loads(self.convert(content, 0))
        self.assertEqual(report["lost"][kind], count)
        self.assertEqual([(gap["lost"], gap["count"]) for gap in report["gaps"]], [(kind, count)])
        with tempfile.TemporaryDirectory() as scratch:
            timeline = Path(scratch) / "trace.fxt"
            done = subprocess.run([HYBRIDTRACE, "convert", "-", "-o", timeline], input=content,
                                  capture_output=True, check=True)
            self.assertIn(f"Lost: {count:,} ", done.stdout.decode())
            self.assertIn(b"lost data", timeline.read_bytes())

    def test_a_real_capture_is_within_the_caps(self) -> None:
        self.convert((ROOT / "tests/fixtures/format-1.capture").read_bytes(), 0)

    def test_a_capture_with_too_many_events_is_refused(self) -> None:
        events = event_chunks([TARGET] * CHUNK_EVENTS)
        self.convert(whole(events * 500), 1, "16,384,000 events, which is over the limit")

    def test_a_capture_with_too_much_code_is_refused(self) -> None:
        code = zstd(b"\3\1\0") + zstd(bytes(MIB)) * 1000
        self.convert(whole(identity(1) + chunk(MODULE_CHUNK, code, raw_bytes=3 + 1000 * MIB)), 1,
                     "would unpack to .*over the limit")

    def test_a_chunk_with_too_many_events_is_a_loss(self) -> None:
        crowded = chunk(EVENTS_CHUNK, bytes(16), count=CHUNK_EVENTS + 1, time_ns=2)
        self.assert_loss_shows(whole(event_chunks([TARGET]) + crowded), "kernel_events",
                               CHUNK_EVENTS + 1)

    def test_forks_that_multiply_mappings_end_at_the_limit_or_the_cap(self) -> None:
        forks = event_chunks(Event(FORK, (tid, 0, tid, 7)) for tid in range(8, 30000))
        capture = whole(mappings(range(1, 1 << 15)) + forks)
        self.convert(capture, 1, "out of memory; raise the memory limit", 256, "perf.data")
        self.convert(capture, 1, "more than 16 million mappings.*; record", 2048, "perf.data")
        self.convert(capture, 0, cap_mib=256)  # without Intel PT, a timeline needs none of them

    def test_as_many_mappings_as_linux_allows_are_read_in_their_usual_order(self) -> None:
        capture = whole(mappings(range(65530, 0, -1)) + event_chunks([TARGET]))
        self.assertEqual(len(json.loads(self.convert(capture, 0, output="perf.data"))["threads"]),
                         1)

    def test_a_crowd_of_threads_ends_at_the_cap(self) -> None:
        self.convert(whole(event_chunks(Event(TASK, (tid,)) for tid in range(1, 200_000))), 1,
                     "out of memory; raise the memory limit", cap_mib=96)

    def test_sparse_module_ids_cost_no_more_than_dense_ones(self) -> None:
        self.convert(whole(b"".join(map(identity, range(2, 200_000, 2)))), 0)

    def test_symbols_may_come_in_any_order(self) -> None:
        records = (b"\1\1" + varint(start) + b"\1\0f\0\0\0" for start in range(100_000, 0, -1))
        self.convert(whole(identity(1) + b"".join(chunk(MODULE_CHUNK, r) for r in records)), 0)

    def test_samples_may_come_in_any_order(self) -> None:
        stacks = (Event(STACK, (8, 0, 0, 0, 0, age_ns)) for age_ns in range(300_000))
        self.convert(whole(event_chunks([TARGET]) + event_chunks(stacks, time_ns=10**6)), 0)

    def test_exits_from_probes_without_an_entry_are_a_loss_beyond_the_limit(self) -> None:
        exits = (Event(PROBE, (8, 0, 1, sp)) for sp in range(1, 300_001))
        self.assert_loss_shows(whole(event_chunks([TARGET]) + event_chunks(exits, time_ns=2)),
                               "probe_hits", 300_000 - 1024)

    def test_addresses_that_are_made_to_collide_do_not(self) -> None:
        """Under hash_u64, the fixed hash, all of these have the same low 32 bits."""
        inverse = pow(GOLDEN_RATIO, -1, 1 << 64)
        frames = [struct.pack("<QQ", 0, (n << 32 | n) * inverse % (1 << 64))
                  for n in range(200_000)]
        stacks = (Event(STACK, (7, 0), b"".join(frames[start:start + 20]))
                  for start in range(0, len(frames), 20))
        report = json.loads(self.convert(whole(event_chunks([TARGET, *stacks])), 0))
        self.assertEqual(report["counts"]["samples"], 10_000)

    def calls_of_pt_that_keeps_entering(self, instructions: bytes) -> int:
        code = identity(1) + chunk(MODULE_CHUNK, b"\3\1\0" + instructions)
        scene = event_chunks([TARGET, Event(MAPPING, (7, 0, 0x400000, 32768, 0, 1))])
        clock = b"".join(chunk(CLOCK_CHUNK, struct.pack("<QQ", n, n)) for n in (1, 1 << 30))
        psb = b"\2\x82" * 8 + b"\x19\x64\0\0\0\0\0\0" + b"\x99\1" + b"\2\x23"
        packets = psb + b"\x71\0\0\x40\0\0\0" + b"\x2d\0\0" * 20_000  # TIP.PGE, then TIPs
        piece = chunk(PT_CHUNK, struct.pack("<QIHH", 900, 7, 65535, 1) + packets)
        counts = json.loads(self.convert(whole(code + scene + clock + piece), 0))["counts"]
        self.assertGreater(counts["decode_errors"], 0)
        return int(counts["calls"])

    def test_pt_that_keeps_entering_an_endless_loop_is_given_up(self) -> None:
        calls_itself = b"\xe8\xfb\xff\xff\xff"
        self.assertEqual(self.calls_of_pt_that_keeps_entering(calls_itself), 8)

    def test_pt_that_keeps_entering_a_long_chain_of_calls_is_given_up(self) -> None:
        calls_past_a_nop = b"\xe8\1\0\0\0\x90"
        self.assertAlmostEqual(self.calls_of_pt_that_keeps_entering(calls_past_a_nop * 5000),
                               8 * 4096, delta=16)

    def test_perf_data_that_unpacks_without_end_is_refused(self) -> None:
        packed = zstd(struct.pack("<IHH65520x", 68, 0, 65528) * 4096)
        self.convert(perf_pipe(perf_sample(7, 1) + perf_compressed(packed * 20)), 1,
                     "unpacks to over 10,000 times its size.*; convert")

    def test_perf_data_that_needs_too_wide_a_window_is_refused(self) -> None:
        packed = subprocess.check_output(["zstd", "-q", "--long=28"], input=perf_sample(7, 1))
        self.convert(perf_pipe(perf_compressed(packed)), 1, "window of over 128 MiB.*again")

    def test_perf_data_with_too_many_threads_is_refused(self) -> None:
        samples = b"".join(perf_sample(tid, 1) for tid in range(1, 1_000_100))
        self.convert(perf_pipe(samples), 1, "more than a million threads.*; record", cap_mib=4096)

    def test_perf_data_is_refused_only_if_it_is_too_far_out_of_order(self) -> None:
        count = 17 * 1024  # over 1 GiB, in no rounds
        bulk = zstd(perf_sample(7, 100, 65504) * 1024) * 17
        for last_ns, status in (100, 0), (99, 1):
            last = zstd(perf_sample(7, last_ns))
            padding = struct.pack("<IHH65520x", 82, 0, 65528) * 2  # to stay within the ratio
            report = self.convert(perf_pipe(padding + perf_compressed(bulk + last)), status,
                                  "out of order.*; convert" if status else "^", cap_mib=2048)
            if not status:
                self.assertEqual(json.loads(report)["counts"]["samples"], count + 1)

    def test_perf_data_that_claims_more_events_than_it_holds_is_refused(self) -> None:
        header = b"PERFILE2" + struct.pack("<8Q32x", 104, 144, 104, 144 << 50, 104, 0, 0, 0)
        self.convert(header + bytes(1000), 1, "input")

    def test_text_that_unpacks_without_end_is_refused(self) -> None:
        self.convert(gzip.compress(LINE) + gzip.compress(b"x" * 16 * MIB) * 100, 1, "zcat")

    def test_text_with_too_many_kinds_of_event_is_refused(self) -> None:
        lines = b"".join(LINE.replace(b"cpu-clock", b"e%d" % n) for n in range(10_100))
        self.convert(lines, 1, "10,000 kinds of event.*; split it before line 10001")

    def test_a_line_or_an_event_name_that_is_too_long_is_a_loss(self) -> None:
        for short, size_bytes in (b"main", MIB), (b"cpu-clock", 1025):
            self.assert_loss_shows(LINE + LINE.replace(short, b"x" * size_bytes) + LINE,
                                   "samples", 1)
