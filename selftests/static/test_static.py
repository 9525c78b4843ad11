"""The binary of `make static`, which must need no file of the machine that it runs on."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from selftests.guest.kernels import fetch_kernel
from selftests.guest.machine import run_guest
from selftests.lib import doctor, fxt
from selftests.lib.paths import BUILD, HYBRIDTRACE, ROOT, workload
from selftests.lib.ptgen import ptgen
from selftests.lib.tracing import TIMEOUT_S, Facts, LiveTest, Word, words

STATIC = BUILD / "static/hybridtrace"
TRACE_LONE = "/hybridtrace --kernel -o trace.fxt -- /lone"
# Runs a command in the folder root/, which has no more than its own /proc and /sys.
ENTER = "mount -t proc proc root/proc && mount -o rbind /sys root/sys && chroot root"


class Static(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.folder = self.new_folder()
        self.root = self.folder / "root"
        for name in ("proc", "sys"):
            (self.root / name).mkdir(parents=True)
        for program in (STATIC, workload("lone")):
            shutil.copy(program, self.root)

    def output_of(self, *command: Word, status: int = 0, **variables: str) -> str:
        done = subprocess.run(words(*command), cwd=self.folder, env=os.environ | variables,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT_S)
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

    def in_empty_root(self, command: str, status: int = 0) -> str:
        return self.output_of("unshare", "-mpf", "sh", "-c", f"{ENTER} {command}", status=status)

    def assert_traced_lone(self, folder: Path, output: str) -> None:
        timeline = fxt.read(folder / "trace.fxt")
        self.assertEqual(len(timeline.select("syscall", "getppid")), Facts(output)["calls"])
        self.assertTrue(timeline.select("sample", "doze"), output)

    def test_it_traces_in_an_empty_root(self) -> None:
        self.assert_traced_lone(self.root, self.in_empty_root(TRACE_LONE))
        self.assertRegex(self.in_empty_root("/hybridtrace doctor"), "BPF self-test +ok")

    def test_it_traces_in_an_empty_root_on_5_10(self) -> None:
        script = f"""mkdir -p root/proc root/sys && cp /carried/* root/ && ulimit -l unlimited
                     {ENTER} {TRACE_LONE}
                     mv root/trace.fxt . && mount -t tmpfs none root"""
        outcome = run_guest(fetch_kernel("5.10"), script, self.folder / "out", timeout_s=600,
                            files={f"/carried/{program.name}": program.read_bytes()
                                   for program in (STATIC, workload("lone"))})
        self.assert_traced_lone(self.folder / "out", outcome.output)

    def test_it_replays_a_bundle_of_doctor_in_an_empty_root(self) -> None:
        shutil.copy(doctor.BUNDLES / "generated-6.12.tar.gz", self.root / "bundle")
        for decoder in "auto", "libipt":
            output = self.in_empty_root(f"/hybridtrace doctor --replay bundle --decoder {decoder}")
            self.assertEqual(doctor.parts_found("ok", output), list(doctor.PARTS), output)

    def test_it_reads_utf_16_in_an_empty_root(self) -> None:
        text = (ROOT / "tests/fuzz/seeds/perf_text/samples").read_text()
        for encoding in ("utf-8", "utf-16"):
            (self.root / "text").write_text(text, encoding=encoding)
            self.in_empty_root(f"/hybridtrace convert text -o {encoding}.fxt")
        self.assertTrue(fxt.read(self.root / "utf-16.fxt").select("sample"))
        self.assertTrue((self.root / "utf-16.fxt").read_bytes()
                        == (self.root / "utf-8.fxt").read_bytes())

    def test_its_own_libipt_and_zydis_decode_as_the_machines_do(self) -> None:
        ptgen("record", "--from-syscall", "110", self.folder / "log", workload("pt_detours"))
        (self.folder / "perf.data").write_bytes(ptgen("perf-data", self.folder / "log"))
        timelines = set()
        for program in (HYBRIDTRACE, STATIC):
            for decoder in ("auto", "libipt"):
                self.output_of(program, "convert", "perf.data", "--decoder", decoder,
                               "-o", "pt.fxt")
                timelines.add((self.folder / "pt.fxt").read_bytes())
        self.assertTrue(fxt.read(self.folder / "pt.fxt").select("call"))
        self.assertEqual(len(timelines), 1)

    def test_a_user_gets_the_ids_and_groups_that_the_machine_knows(self) -> None:
        (self.folder / "group").write_text("nogroup:x:65534:\nfirst:x:4001:nobody\n"
                                           "second:x:4002:root,nobody\nthird:x:4003:root\n")
        output = self.output_of("unshare", "-m", "sh", "-c",
                                'mount --bind group /etc/group && exec "$@"', "sh",
                                STATIC, "--user", "nobody", "--", "cat", "/proc/self/status")
        self.assertRegex(output, r"Uid:(\s65534){4}\nGid:(\s65534){4}\n")
        self.assertRegex(output, r"Groups:\s4001 4002 65534 \n")
        self.assertIn("there is no user named no-such-user",
                      self.output_of(STATIC, "--user", "no-such-user", "--", "true", status=1))
        self.assertIn("--user needs the command getent",
                      self.in_empty_root("/hybridtrace --user nobody -- /lone", status=1))

    def test_a_stripped_program_gets_its_names_from_debuginfod(self) -> None:
        [build_id] = re.findall(r"Build ID: (\w+)", self.output_of("readelf", "-n", "root/lone"))
        server = self.folder / "server"
        (server / "buildid" / build_id).mkdir(parents=True)
        shutil.copy(workload("lone"), server / "buildid" / build_id / "debuginfo")
        self.output_of("strip", "root/lone")
        command = TRACE_LONE.replace("/", "root/").split()
        self.output_of(*command, DEBUGINFOD_URLS="")
        self.assertFalse(fxt.read(self.folder / "trace.fxt").select("sample", "doze"))
        output = self.output_of(*command, DEBUGINFOD_URLS=f"file://{server}",
                                DEBUGINFOD_CACHE_PATH=str(self.folder / "cache"))
        self.assert_traced_lone(self.folder, output)
