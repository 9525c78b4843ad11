"""Programs that are built or loaded in unusual ways still get whole stacks with names."""
import shutil
import subprocess
from pathlib import Path

from selftests.lib import samples
from selftests.lib.paths import ROOT, workload
from selftests.lib.tracing import TIMEOUT_S, LiveTest, Traced, hybridtrace, wait_for_state, words

FIXTURES = ROOT / "tests/symbols/fixtures"
ROUNDS = 12
OPTIONS = ("--kernel", "--sample-rate", 4000)
# As Fedora's find-debuginfo does it: the functions that .dynsym lacks, compressed.
ADD_MINI_DEBUG = """objcopy --only-keep-debug chain mini && strip -g mini && xz mini &&
    strip chain && objcopy --add-section .gnu_debugdata=mini.xz chain"""


class BinaryTest(LiveTest):
    def build(self, compiler: str, then: str = "true") -> Path:
        if not shutil.which(compiler.split()[0]):
            self.skipTest(f"{compiler.split()[0]} is not installed")
        folder = self.new_folder()
        subprocess.run(f"{compiler} -O2 -pthread {FIXTURES}/chain.c -o chain && {then}", shell=True,
                       cwd=folder, check=True, timeout=TIMEOUT_S)
        return folder / "chain"

    def with_remapped_text(self) -> list[str]:
        chain = self.build("gcc", f"gcc -D_GNU_SOURCE -shared -fPIC {FIXTURES}/remap_text.c -o so")
        return words("env", f"LD_PRELOAD={chain.parent}/so", chain, ROUNDS)


class Binaries(BinaryTest):
    def assert_whole(self, traced: Traced, *callers: str) -> None:
        """Each stack of `burn` and `nap` goes through `callers`, to the entry."""
        taken = samples.read(traced.capture)
        for leaf in "burn", "nap":
            found = [sample for sample in taken if leaf in sample.user]
            self.assertTrue(found, {tuple(sample.user) for sample in taken})
            wanted = [leaf, "middle", "outer", *callers]
            for sample in found:
                self.assertEqual([name for name in sample.user if name in wanted], wanted)
                self.assertFalse(sample.partial, sample.user)
        self.assertFalse([s.user for s in taken if "nap" in s.user and "memset" in s.user])

    def test_musl(self) -> None:
        for linking in "", "-static":
            chain = self.build(f"musl-gcc {linking}")
            for how, callers in (("thread", ["in_thread"]),
                                 ("handler", ["in_handler", "raise", "main"])):
                with self.subTest(linking=linking, how=how):
                    self.assert_whole(self.launch(words(chain, ROUNDS, how), *OPTIONS)[0], *callers)

    def test_gnu_debugdata(self) -> None:
        chain = self.build("gcc -g", ADD_MINI_DEBUG)
        self.assert_whole(self.launch(words(chain, ROUNDS), *OPTIONS)[0], "main")

    def test_debug_frame_alone_and_no_tables_at_all(self) -> None:
        for flags in "-g", "-fno-ipa-stack-alignment":
            with self.subTest(flags=flags):
                chain = self.build(f"gcc {flags} -fno-asynchronous-unwind-tables")
                self.assert_whole(self.launch(words(chain, ROUNDS), *OPTIONS)[0], "in_thread")

    def test_text_that_is_remapped_before_or_after_the_start(self) -> None:
        command = self.with_remapped_text()
        self.assert_whole(self.launch(command, *OPTIONS)[0], "main")
        self.assert_whole(self.attach([*command, "await"], *OPTIONS)[0], "main")

    def test_a_hot_module_without_names_gets_one_line(self) -> None:
        for then, count in ("strip chain", 1), ("true", 0):
            traced, _ = self.launch(words(self.build("gcc", then), 40), *OPTIONS)
            lines = [line for line in traced.report["verdict"]["unseen"] if "names in" in line]
            self.assertEqual(len(lines), count, traced.stdout)
            for line in lines:
                self.assertRegex(line, r"names in chain \(\d+% of samples\); install")

    def test_inlined_frames_are_in_the_timeline_and_outlive_the_program(self) -> None:
        for name in "inlined_cxx", "inlined_rust":
            with self.subTest(name=name):
                copy = Path(shutil.copy(workload(name), self.new_folder()))
                traced, _ = self.launch(["sh", "-c", f"(echo; sleep 0.3) | {copy}"], "--kernel")
                drawn = " ".join({s.name for s in traced.slices("sample")})
                self.assertIn("::compact_table", drawn)
                self.assertIn("::look_up_row", drawn)
                copy.unlink()
                again = hybridtrace("report", traced.capture, cwd=traced.folder)
                self.assertRegex(again.stdout, "(?s)look_up_row.*compact_table")


class ProbedBinaries(BinaryTest):
    def assert_probed(self, traced: Traced) -> None:
        self.assertEqual(len(traced.slices("probe", "middle")), ROUNDS, traced.stderr)

    def test_gnu_debugdata(self) -> None:
        chain = self.build("gcc -g", ADD_MINI_DEBUG)
        self.assert_probed(self.launch(words(chain, ROUNDS), "--probe", "middle")[0])

    def test_a_process_whose_leader_has_exited(self) -> None:
        target = self.start(words(self.build("gcc"), ROUNDS, "leader-exits"))
        wait_for_state(target.pid, "Z")
        tracer = self.tracer("-p", target.pid, "--probe", "middle")
        target.finish()
        self.assert_probed(tracer.wait())

    def test_remapped_text_is_said_to_take_no_probes(self) -> None:
        traced, _ = self.attach([*self.with_remapped_text(), "await"], "--probe", "middle")
        self.assertIn("anonymous memory", traced.stderr)
