"""The corpus's perf script text in the real Perfetto, and its perf.data rewritten for perf."""
import struct
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple

from selftests.lib import perf_tool
from selftests.lib.paths import SHARED
from selftests.shared import perfetto

CORPUS = SHARED / "corpus"
required = unittest.skipUnless(CORPUS.exists(), f"{CORPUS} is missing: set SHARED")


class Listed(NamedTuple):
    """What the corpus's README says of a file."""
    first_ns: int
    last_ns: int
    calls: int = 0
    samples: int = 0
    errors: int = 0
    overflows: int = 0
    has_cbr: bool = False
    period_ns: int = 0  # of a file that ends with a tick, which lasts so long


HELLO = Listed(174427_938460376, 174427_938616444, calls=717)
TEXTS = {
    "hello_world_userspace.perf.gz": HELLO,
    "hello_world_no_event_column.perf.gz": HELLO,
    "hello_musl.perf": Listed(2419667_643226389, 2419667_643253389, calls=34),
    "page_fault.perf": Listed(2472089_651284813, 2472089_651286186, 131, errors=1, overflows=1),
    "btree_rebalance_decode_error.perf":
        Listed(62709_735347701, 62709_735348121, calls=10, errors=2, overflows=2),
    "simple_gogo.perf": Listed(3363099_849998148, 3363099_850069422, calls=11),
    "ocaml_exceptions.perf": Listed(426567_068172167, 426567_068172191, calls=21),
    "demo_with_branch_misses.perf.gz":
        Listed(431345_473157382, 431345_585817063, calls=1164, samples=1723, has_cbr=True),
    "c_demo_sampling.perf.gz":
        Listed(339457_445933440, 339457_578230703, samples=530, period_ns=250_000),
    "intel_pt-4.14.no-binaries.perf.gz":
        Listed(641_256820833, 641_258036789, samples=15, errors=114, has_cbr=True),
}
# The last branches have no later time to end at, so a slice's end there is an estimate.
END_SLACK_NS = 2

PIPE_HEADER_BYTES = 16
PORTABLE_ATTR_BYTES = 128
COMPRESSED, COMPRESSED2, FINISHED_ROUND = 81, 83, 68
# Of perf's own messages, which got into the file.
TRAILING_BYTES = {"sleep.compressed2.pipe.data": 143}


def in_old_format(original: bytes) -> bytes:
    """The same contents in the terms of perf 6.1, which lacks long attrs and record type 83."""
    data = bytearray(original)
    header_bytes, = struct.unpack_from("<Q", data, 8)
    at, end = header_bytes, len(data)
    if header_bytes != PIPE_HEADER_BYTES:
        entry_bytes, attrs, attrs_bytes, at, data_bytes = struct.unpack_from("<5Q", data, 16)
        end = at + data_bytes
        if entry_bytes > PORTABLE_ATTR_BYTES + 16:
            table = bytearray()
            for start in range(attrs, attrs + attrs_bytes, entry_bytes):
                entry = data[start:start + entry_bytes]
                assert not any(entry[PORTABLE_ATTR_BYTES:-16])
                struct.pack_into("<I", entry, 4, PORTABLE_ATTR_BYTES)
                table += entry[:PORTABLE_ATTR_BYTES] + entry[-16:]
            data[attrs:attrs + len(table)] = table
            struct.pack_into("<3Q", data, 16, PORTABLE_ATTR_BYTES + 16, attrs, len(table))
    while at < end:
        kind, misc, size = struct.unpack_from("<IHH", data, at)
        if kind in (66, 71):  # tracing data and PT, whose files have no type 83
            break
        if kind == COMPRESSED2:
            packed, = struct.unpack_from("<Q", data, at + 8)
            filler = struct.pack("<IHH", FINISHED_ROUND, 0, size - 8 - packed)
            data[at:at + size] = (struct.pack("<IHH", COMPRESSED, misc, 8 + packed)
                                  + data[at + 16:at + 16 + packed] + filler).ljust(size, b"\0")
        at += size
    return bytes(data)


@required
class Corpus(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check_text(self, path: Path, listed: Listed) -> None:
        converted = perf_tool.convert(path, self.folder / "trace.fxt.gz")
        self.assertEqual(converted.warnings, [])
        counts = converted.counts
        self.assertEqual((counts["calls"], counts["samples"], counts["decode_errors"],
                          converted.report["lost"]["pt_gaps"]),
                         (listed.calls, listed.samples, listed.errors, listed.overflows))
        [(first_ns, last_ns, gaps, calls)], [(frequencies,)] = perfetto.query(
            converted.output,
            "select min(ts), max(ts + dur), sum(category = 'gap'), sum(category = 'call')"
            " from slice where category != 'verdict'",
            "select count(*) from counter")
        self.assertEqual((first_ns, gaps, bool(frequencies)),
                         (listed.first_ns, listed.errors, listed.has_cbr))
        assert isinstance(last_ns, int) and isinstance(calls, int)
        self.assertAlmostEqual(last_ns, listed.last_ns + listed.period_ns,
                               delta=END_SLACK_NS + listed.period_ns // 100)
        self.assertGreaterEqual(calls, listed.calls)

    @perfetto.required
    def test_each_text_is_as_listed(self) -> None:
        self.assertEqual({path.name for path in (CORPUS / "perf-script").iterdir()}, set(TEXTS))
        for name, listed in TEXTS.items():
            with self.subTest(name):
                self.check_text(CORPUS / "perf-script" / name, listed)

    def test_the_event_column_changes_nothing(self) -> None:
        with_it, without = (
            perf_tool.convert(CORPUS / "perf-script" / f"hello_world_{name}.perf.gz",
                              self.folder / "trace.fxt").output.read_bytes()
            for name in ("userspace", "no_event_column"))
        self.assertTrue(with_it == without)

    def test_each_rewritten_file_prints_the_same(self) -> None:
        paths = sorted((CORPUS / "perf-data").iterdir())
        self.assertGreaterEqual(len(paths), 13)
        original, copy = self.folder / "original", self.folder / "copy.data"
        options = ("--ns", "--symfs", self.folder, "--itrace=bep", "--show-task-events",
                   "--show-mmap-events", "--show-switch-events", "--show-lost-events")
        for path in paths:
            with self.subTest(path.name):
                perf_tool.convert(path, copy)
                records = path.read_bytes()
                records = records[:len(records) - TRAILING_BYTES.get(path.name, 0)]
                original.write_bytes(in_old_format(records))
                wanted = perf_tool.script(original, *options)
                self.assertGreater(wanted.count("\n"), 5)
                self.assertEqual(perf_tool.script(copy, *options).splitlines(), wanted.splitlines())
