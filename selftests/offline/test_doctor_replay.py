"""The kept bundles of `doctor`, and what its judge says of one that was tampered with."""
import gzip
import re
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

from selftests.lib import capture
from selftests.lib.doctor import BUNDLES, PARTS, findings, pack, parts_found, replay, unpack
from selftests.lib.pt_file import PSB

GENERATED = BUNDLES / "generated-6.12.tar.gz"


class KeptBundles(unittest.TestCase):
    def test_none_is_wrong_with_either_decoder(self) -> None:
        bundles = sorted(BUNDLES.glob("*.tar.gz"))
        self.assertIn(GENERATED, bundles)
        for bundle in bundles:
            # What was wrong when it was made has been fixed since, or it would not be here.
            then = re.findall(r"(?m)^PT (\w+): (?:ok|WRONG)", unpack(bundle)["report.txt"].decode())
            for decoder in "auto", "libipt":
                with self.subTest(bundle=bundle.name, decoder=decoder):
                    done = replay(bundle, "--decoder", decoder)
                    self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
                    self.assertLessEqual(set(then) & set(PARTS),
                                         set(parts_found("ok", done.stdout)), done.stdout)


class Tampered(unittest.TestCase):
    def setUp(self) -> None:
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "bundle.tar")
        self.files = unpack(GENERATED)

    def edit(self, part: str, pattern: str, change: str | Callable[[re.Match[str]], str],
             count: int = 1) -> None:
        answer = self.files[f"{part}.answer"].decode()
        self.assertRegex(answer, pattern)
        self.files[f"{part}.answer"] = re.sub(pattern, change, answer, count=count).encode()

    def assert_wrong(self, part: str, reason: str) -> None:
        done = replay(pack(self.files, self.path))
        self.assertEqual((done.returncode, parts_found("WRONG", done.stdout)), (1, [part]))
        self.assertRegex(findings(done.stdout)[f"PT {part}"], reason)

    def assert_refused(self, content: bytes, reason: str) -> None:
        self.path.write_bytes(content)
        done = replay(self.path)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, reason)
        self.assertNotIn("PT self-test", done.stdout)

    def test_another_tool_may_pack_it_again_with_other_line_ends(self) -> None:
        self.edit("calls", "\n", "\r\n", count=0)
        self.assertEqual(replay(pack(self.files, self.path)).stdout, replay(GENERATED).stdout)

    def test_a_call_at_another_depth(self) -> None:
        self.edit("calls", "call 60 known_recursion", "call 59 known_recursion")
        self.assert_wrong("calls", "shows known_recursion")

    def test_calls_of_another_thread(self) -> None:
        self.edit("threads", r"thread 10[23]", lambda m: f"thread {205 - int(m[0][-3:])}", count=0)
        self.assert_wrong("threads", "thread 103 shows")

    def test_calls_at_another_time(self) -> None:
        self.edit("calls", r"time (\d+)", lambda m: f"time {int(m[1]) + 10**9}", count=0)
        self.assert_wrong("calls", "too early")

    def test_a_syscall_in_another_call(self) -> None:
        self.edit("migration", r"(syscall 2 sched_yield\n)(call 2 known_leaf\n)", r"\2\1")
        self.assert_wrong("migration", "shows sched_yield")

    def test_a_thread_that_is_missing(self) -> None:
        self.files["threads.answer"] += b"thread 104\nrequired\ncall 0 known_action\n"
        self.assert_wrong("threads", "thread 104 lacks its calls .* no gap")

    def change_ring(self, change: Callable[[bytes], list[bytes]]) -> None:
        """Replaces a long piece of PT in `wrap`. Each further one does not continue the last."""
        self.path.write_bytes(self.files["wrap.htrace"])
        *_, piece = (payload for kind, _, payload in capture.read_chunks(self.path)
                     if kind == capture.PT_CHUNK and len(payload) > 16000)
        first, *others = change(piece[16:])
        pieces = [piece[:16] + first, *(piece[:14] + b"\1\0" + other for other in others)]
        self.files["wrap.htrace"] = self.files["wrap.htrace"].replace(
            capture.chunk(capture.PT_CHUNK, piece),
            b"".join(capture.chunk(capture.PT_CHUNK, new) for new in pieces))

    def test_a_wrapped_ring_that_lacks_its_newest_bytes(self) -> None:
        self.change_ring(lambda pt: [pt[:-6000]])
        self.assert_wrong("wrap", "thread 10. (lacks|shows)")

    def test_a_short_gap_is_counted(self) -> None:
        self.change_ring(lambda pt: [pt[:pt.rindex(PSB) - 300], pt[pt.rindex(PSB):]])
        done = replay(pack(self.files, self.path))
        self.assertRegex(findings(done.stdout)["PT wrap"], r"^ok .* \d+ are in other gaps")

    def test_a_long_gap(self) -> None:
        self.change_ring(lambda pt: [pt[:pt.rindex(PSB) - 8000], pt[pt.rindex(PSB):]])
        self.assert_wrong("wrap", "lacks its calls .* the gap: no PT data")

    def test_a_trigger_in_another_place(self) -> None:
        self.edit("freeze", "trigger\n", "")
        self.edit("freeze", "required\n", "trigger\nrequired\n")
        self.assert_wrong("freeze", "at another time")

    def test_addresses_that_had_to_be_blanked(self) -> None:
        self.files["calls.answer"] += b"foreign 3\n"
        self.assert_wrong("calls", "3 addresses that are not the workload's")

    def test_a_ring_that_did_not_wrap_or_should_not_have_proves_nothing(self) -> None:
        self.files["calls.answer"] += b"wraps\n"
        self.edit("wrap", "wraps\n", "")
        done = replay(pack(self.files, self.path))
        self.assertEqual((done.returncode, parts_found("no", done.stdout)), (0, ["calls", "wrap"]))

    def test_what_is_no_bundle_is_refused_with_the_cause(self) -> None:
        whole = GENERATED.read_bytes()
        self.assert_refused(whole[:-100], "cut off or damaged")
        self.assert_refused(gzip.decompress(whole)[:30000], "no whole tar archive")
        self.assert_refused(b"", "no whole tar archive")
        self.assert_refused(b"some text\n" * 200, "no whole tar archive")
        self.assert_refused(pack({"report.txt": b""}, self.path).read_bytes(), "no recording of PT")
        for name, content, reason in (("calls.answer", b"thread 1\njump 2\n", "line 2 .* later"),
                                      ("calls.answer", b"thread 1\ncall 0 \x1b[2J\n", "line 2"),
                                      ("calls.htrace", b"\0" * 100, "calls.htrace")):
            self.assert_refused(pack({**self.files, name: content}, self.path).read_bytes(), reason)
        del self.files["wrap.htrace"]
        self.assert_refused(pack(self.files, self.path).read_bytes(), "wrap.htrace is missing")
