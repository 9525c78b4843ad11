"""Captures of earlier versions open whole, with the report that they had. Keys may be added."""
import json
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from selftests.lib import fxt
from selftests.lib.paths import HYBRIDTRACE, ROOT

CAPTURE = ROOT / "tests/fixtures/format-1.capture"


def without_new_keys(value: Any, kept: Any) -> Any:
    if isinstance(value, dict) and isinstance(kept, dict):
        return {key: without_new_keys(value[key], kept[key]) for key in value if key in kept}
    if isinstance(value, list) and isinstance(kept, list) and len(value) == len(kept):
        return list(map(without_new_keys, value, kept))
    return value


class FormatOne(unittest.TestCase):
    maxDiff = None

    def run_on_capture(self, command: str, *options: str | Path) -> Any:
        done = subprocess.run([HYBRIDTRACE, command, CAPTURE, "--json", "-", *options],
                              capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotRegex(done.stderr, "damaged|cut off|skipped|missing")
        return json.loads(done.stdout)

    def test_the_report_is_the_same(self) -> None:
        kept = json.loads(CAPTURE.with_suffix(".json").read_text())
        self.assertEqual(without_new_keys(self.run_on_capture("report"), kept), kept)

    def test_no_output_depends_on_the_key_of_the_hash_tables(self) -> None:
        """Each run draws another."""
        for name in "trace.fxt", "trace.data":
            outputs = set()
            for _ in range(3):
                with tempfile.TemporaryDirectory() as scratch:
                    report = self.run_on_capture("convert", "-o", Path(scratch) / name)
                    outputs.add((json.dumps(report), (Path(scratch) / name).read_bytes()))
            self.assertEqual(len(outputs), 1, name)

    def test_it_shows_what_the_program_did(self) -> None:
        """As selftests/workloads/bare_stall.c has it."""
        with tempfile.TemporaryDirectory() as scratch:
            report = self.run_on_capture("convert", "-o", Path(scratch) / "trace.fxt")
            calls = [call.name for call in fxt.read(Path(scratch) / "trace.fxt").select("call")]
        self.assertEqual([calls.count(name) for name in ("serve", "nap", "parse", "wake_hog")],
                         [3, 3, 3 + 4 + 5, 1])
        stall = report["stalls"][0]
        self.assertEqual(stall["cause"], "rt_preemption")
        self.assertGreater(stall["duration_ns"], 40_000_000)
        self.assertEqual(stall["stack"][:3], ["wake_hog", "serve", "play"])
        self.assertEqual(stall["culprits"][0]["stack"][:2], ["spin", "hog"])
