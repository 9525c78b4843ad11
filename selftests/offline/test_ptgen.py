"""The PT generator against what its workloads are known to do, and against libipt's decoder."""
import itertools
import signal
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from selftests.lib.paths import workload
from selftests.lib.ptgen import Branch, between_marks, function_names, ptgen, read_truth

SYS_GETPPID = 110
SYS_RESTART_SYSCALL = 219
PSB = b"\x02\x82" * 8
TURNS = 60


class Ptgen(unittest.TestCase):
    directory: Path
    threads: Path
    detours: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.directory = Path(scratch.name)
        cls.threads, cls.detours = cls.directory / "threads", cls.directory / "detours"
        ptgen("record", cls.threads, workload("pt_threads"), str(TURNS), "1")
        ptgen("record", "--from-syscall", str(SYS_GETPPID), cls.detours, workload("pt_detours"))

    def decode(self, log: Path, stream: bytes, *options: str) -> list[Branch]:
        lines = map(str.split, ptgen("decode", *options, log, stdin=stream).decode().splitlines())
        return [Branch(int(tsc), kind, int(source, 16), int(target, 16), 0)
                for tsc, kind, source, target in lines]

    def assert_same_flow(self, decoded: list[Branch], truth: list[Branch]) -> None:
        expected = [(b.kind, b.source, b.target) if b.kind in ("call", "return")
                    else ("syscall", b.source, 0) for b in truth if b.kind != "signal"]
        self.assertGreater(len(expected), 100)
        self.assertEqual([(b.kind, b.source, b.target) for b in decoded], expected)

    def test_libipt_decodes_every_encoding_to_the_truth(self) -> None:
        choices = ("", "--noretcomp"), ("", "--cyc 1", "--cyc 5"), ("", "--mtc 0")
        for log in (self.threads, self.detours):
            for thread, truth in enumerate(read_truth(log)):
                for choice in itertools.product(*choices):
                    options = " ".join(choice).split()
                    with self.subTest(log=log.name, thread=thread, options=options):
                        stream = ptgen("encode", "--thread", str(thread), *options, log)
                        self.assert_same_flow(self.decode(log, stream, *options), truth)

    def test_timing_packets_date_syscalls_to_their_resolution(self) -> None:
        truth = [b for b in read_truth(self.threads)[0] if b.kind in ("syscall", "mark")]
        for choice, resolution_tsc in {"": 1, "--cyc 1": 1, "--mtc 3": 256 << 3,
                                       "--cyc 1 --mtc 0": 1}.items():
            options = choice.split()
            with self.subTest(options=options):
                stream = ptgen("encode", *options, self.threads)
                decoded = [b for b in self.decode(self.threads, stream, *options)
                           if b.kind == "syscall"]
                lags = {true.tsc - seen.tsc for true, seen in zip(truth, decoded, strict=True)}
                self.assertLessEqual(lags, set(range(resolution_tsc)))

    def test_decoding_can_start_at_any_psb(self) -> None:
        options = ("--cyc", "1", "--mtc", "0")
        stream = ptgen("encode", *options, self.threads)
        whole = [(b.source, b.target) for b in self.decode(self.threads, stream, *options)]
        segments = stream.split(PSB)[1:]
        self.assertGreater(len(segments), 2)
        for index, segment in enumerate(segments[:-1]):
            self.assertAlmostEqual(len(PSB + segment), 2048, delta=32)
            rest = PSB + PSB.join(segments[index:])
            tail = [(b.source, b.target) for b in self.decode(self.threads, rest, *options)]
            self.assertEqual(tail, whole[-len(tail):])
        self.assertEqual(ptgen("encode", *options, "--psb", "9", self.threads).count(PSB), 1)

    def test_return_compression_shortens_the_stream(self) -> None:
        self.assertLess(len(ptgen("encode", self.detours)) + 200,
                        len(ptgen("encode", "--noretcomp", self.detours)))

    def test_each_thread_has_its_own_calls(self) -> None:
        names = function_names(self.threads, workload("pt_threads"))
        threads = [between_marks(branches) for branches in read_truth(self.threads)]
        self.assertEqual(len(threads), 2)
        for branches in threads:
            calls = Counter((names[b.target], b.depth - branches[0].depth)
                            for b in branches if b.kind == "call")
            for call in (("take_turn", 0), ("send_ball", 1), ("think", 1), ("await_ball", 1)):
                self.assertEqual(calls[call], TURNS)

    def test_depth_survives_longjmp_and_signals(self) -> None:
        names = function_names(self.detours, workload("pt_detours"))
        [truth] = read_truth(self.detours)

        def depths(kind: str, name: str) -> list[int]:
            return [b.depth for b in truth if b.kind == kind and names.get(b.target) == name]

        self.assertEqual(depths("call", "landmark"), [0] * 6)
        self.assertEqual(depths("call", "dive")[:107], [*range(101), *range(6)])
        _, under_fault = depths("signal", "on_signal")
        self.assertEqual(under_fault, 1)
        self.assertIn(SYS_RESTART_SYSCALL, [b.target for b in truth if b.kind == "syscall"])

    def test_the_log_keeps_the_vdso(self) -> None:
        [vdso] = [range(int(line.split()[0], 16), int(line.split()[1], 16))
                  for line in ptgen("maps", self.detours).decode().splitlines()
                  if line.endswith("[vdso]")]
        decoded = self.decode(self.detours, ptgen("encode", self.detours))
        self.assertTrue(any(b.kind == "return" and b.source in vdso for b in decoded))

    def test_an_excerpt_of_an_endless_program_decodes(self) -> None:
        log = self.directory / "limited"
        ptgen("record", "--from-syscall", str(SYS_GETPPID), "--max-steps", "20000", log,
              sys.executable, "-Sc", "import posix\nposix.getppid()\nwhile 1: sorted(str(id))")
        self.assert_same_flow(self.decode(log, ptgen("encode", log)), read_truth(log)[0])

    def test_mistakes_are_explained(self) -> None:
        log, cut = self.directory / "unused", self.directory / "cut"
        cut.write_bytes(self.detours.read_bytes()[:-1])
        cases: list[tuple[list[str | Path], str]] = [
            (["record", log, "/no/such/program"], "No such file"),
            (["record", "--from-syscall", "999", log, "true"], "never came"),
            (["record", "--from-syscall", "999", log, "env", "true"], "called exec"),
            (["record", "--from-syscall", "999", log, "sh", "-c", "kill $$"],
             f"failed .wait status {signal.SIGTERM:#x}"),
            (["truth", cut], "not a whole step log"),
            (["encode", "--thread", "2", self.threads], "no thread 2"),
            (["encode", "--psb", "16", self.threads], "usage"),
            (["script", self.detours], "no thread made a script mark")]
        for arguments, message in cases:
            with self.subTest(arguments), self.assertRaisesRegex(RuntimeError, message):
                ptgen(*arguments)
