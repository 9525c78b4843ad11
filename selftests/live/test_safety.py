"""Root beside other users' names, links and FIFOs: see docs/safety.md."""
import json
import os
import pwd
import shutil
import subprocess
import unicodedata
from pathlib import Path

from selftests.lib import fxt
from selftests.lib.kernel import CAN_PROBE
from selftests.lib.paths import HYBRIDTRACE, workload
from selftests.lib.perf_tool import RECORD_OPTIONS, perf
from selftests.lib.samples import MODES
from selftests.lib.tracing import EVENTS_ONLY, LiveTest, Word, hybridtrace, scenario, words

STRANGER = 4321
CALLER = 1234
SUDO = ("env", f"SUDO_UID={CALLER}", "SUDO_GID=5678")
OUTPUTS = ("-o", "--json", "--capture")
# Clears the screen, breaks the line, ends a string, is no UTF-8, and turns the text around.
ODD_BYTES = b'\x1b[2J\n"\\\xff\xc2\x9b\xe2\x80\xae\xc3'


def objcopy(*arguments: Word) -> None:
    subprocess.run(words("objcopy", *arguments), check=True)


def sampled_names(timeline: fxt.Trace) -> set[str]:
    return {span.name for span in timeline.select("sample")}


class SafetyTest(LiveTest):
    def copy_of_workload(self, name: str = "program") -> Path:
        return Path(shutil.copy(workload("faults"), self.new_folder() / name))

    def names_in(self, source: Path, *options: Word) -> set[str]:
        folder = self.new_folder()
        done = hybridtrace("convert", source, "-o", "trace.fxt", *options, cwd=folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return sampled_names(fxt.read(folder / "trace.fxt"))

    def perf_record(self, *command: Word) -> Path:
        data = self.new_folder() / "perf.data"
        perf("record", *RECORD_OPTIONS, "-e", "cpu-clock:u", "-o", data, "--", *command)
        return data


class OddNames(SafetyTest):
    def assert_plain(self, text: str) -> None:
        """Undecodable bytes have become U+FFFD on their way here."""
        self.assertEqual({c for c in text if unicodedata.category(c)[0] == "C" or c == "\ufffd"},
                         {"\n"})
        self.assertLess(max(map(len, text.splitlines())), 5000)

    def test_threads_functions_and_files(self) -> None:
        odd = os.fsdecode(ODD_BYTES)
        program = self.copy_of_workload(odd + "x" * 200)
        objcopy("--redefine-sym", f"misnamed=odd{odd}{'é' * 50_000}", program)
        command = words("env", f"THREAD_NAME={odd}", program, "named", 4)
        probed = ("--kernel", "--probe", "odd*", "--trigger", "slow:odd*:1ms")
        for mode in (*MODES, probed) if CAN_PROBE else MODES:
            with self.subTest(mode=mode):
                traced, facts = self.attach(command, *mode, "--min-stall", "10us")
                self.assert_plain(traced.stdout + traced.stderr)
                self.assertIn("\\x1b[2J\\x0a", traced.stdout)
                # Both readers decode strictly.
                name = ODD_BYTES.decode(errors="replace")
                self.assertEqual(traced.thread(facts["target_pid"])["name"], name)
                self.assertIn("[2J", traced.timeline.thread_names[facts["target_pid"]])
                self.assertTrue([span for span in traced.timeline.slices
                                 if span.name.startswith("odd") and "é" * 20 in span.name])

    def test_in_messages(self) -> None:
        odd = os.fsdecode(ODD_BYTES)
        program = self.copy_of_workload(odd)
        objcopy("--redefine-sym", f"misnamed=misnamed{odd}", program)
        option = "--probe" if CAN_PROBE else "--trigger"
        # The command itself would print its odd name, in its usage.
        quietly = ("sh", "-c", '"$0" 2>/dev/null', str(program))
        for arguments in (("--", odd * 1000), ("convert", odd), ("-o", f"{odd}/a", "--", "true"),
                          (f"--{odd}",), (option, "misnamed", "--", *quietly)):
            with self.subTest(arguments=arguments[0]):
                done = hybridtrace(*arguments, cwd=self.new_folder())
                self.assertIn("\\x1b[2J\\x0a", done.stderr)
                self.assert_plain(done.stderr)


class PlantedOutputs(SafetyTest):
    def assert_refused(self, folder: Path, cause: str, *arguments: Word) -> None:
        done = hybridtrace(*arguments, cwd=folder, prefix=SUDO)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(cause, done.stderr)

    def test_links_to_files_and_to_folders(self) -> None:
        folder, private = self.new_folder(), self.new_folder()
        (private / "precious").write_text("kept")
        for name, destination in (("file", private / "precious"), ("folder", private)):
            (folder / name).symlink_to(destination)
            os.lchown(folder / name, STRANGER, STRANGER)
        (folder / "ours").symlink_to("folder")
        for option in OUTPUTS:
            for path in ("file", "folder/precious", "folder/new", "ours/precious"):
                self.assert_refused(folder, "symbolic link", option, path, "--", "true")
        self.assertEqual({path.name: path.read_text() for path in private.iterdir()},
                         {"precious": "kept"})

        os.lchown(folder / "folder", CALLER, CALLER)
        self.tracer("-o", folder / "ours/new", "--", "true", prefix=SUDO).wait()
        self.assertTrue(fxt.read(private / "new").switches)

    def test_a_link_in_wait_for_a_later_snapshot(self) -> None:
        precious = self.new_folder() / "precious"
        precious.write_text("kept")
        target = self.start(scenario("faults", "survivor"))
        tracer = self.tracer("-p", target.pid, "--trigger", "beat", "--snapshots", 3, "--window",
                             "10ms", prefix=["sh", "-c", 'ln -s "$0" trace.2.fxt && exec "$@"',
                                             str(precious)])
        self.assertIn("trace.2.fxt: it is a symbolic link", tracer.wait(status=1).stderr)
        self.assertEqual(precious.read_text(), "kept")

    def test_fifos(self) -> None:
        folder = self.new_folder()
        os.mkfifo(folder / "fifo")
        for option in OUTPUTS:
            self.assert_refused(folder, "nothing reads from it", option, "fifo", "--", "true")
        self.assert_refused(folder, "not a regular file", "report", "-", "--perf-map", "fifo")
        os.chown(folder / "fifo", STRANGER, STRANGER)
        self.assert_refused(folder, "another user's FIFO", "convert", "fifo")
        self.addCleanup(os.close, os.open(folder / "fifo", os.O_RDONLY | os.O_NONBLOCK))
        for option in OUTPUTS:
            self.assert_refused(folder, "another user's FIFO", option, "fifo", "--", "true")


class PlantedInputs(SafetyTest):
    def split_workload(self) -> tuple[Path, Path]:
        """A stripped program with no build-id, and the file that its debug link names."""
        program = self.copy_of_workload()
        debug = program.with_suffix(".debug")
        objcopy("--only-keep-debug", program, debug)
        objcopy("--strip-all", "-R", ".note.gnu.build-id", f"--add-gnu-debuglink={debug}", program)
        return program, debug

    def test_a_fifo_for_a_debug_link(self) -> None:
        program, debug = self.split_workload()
        command = words(program, "named", 2)
        self.assertIn("misnamed", sampled_names(self.launch(command)[0].timeline))
        debug.unlink()
        os.mkfifo(debug)
        self.assertNotIn("misnamed", sampled_names(self.launch(command)[0].timeline))

    def test_a_sparse_giant_for_a_debug_link(self) -> None:
        program, debug = self.split_workload()
        os.truncate(debug, 1 << 40)
        traced, _ = self.launch(words(program, "named", 2))
        self.assertNotIn("misnamed", sampled_names(traced.timeline))

    def test_a_fifo_for_shared_dwarf_by_either_name(self) -> None:
        for section in (".gnu_debugaltlink", ".zgnu_debugaltlink"):
            program, twin, shared = (self.copy_of_workload() for _ in range(3))
            shared.unlink()
            subprocess.run(["dwz", "-m", shared, program, twin], check=True)
            objcopy("--rename-section", f".gnu_debugaltlink={section}", program)
            shared.unlink()
            os.mkfifo(shared)
            traced, _ = self.launch(words(program, "named", 2))
            self.assertIn("misnamed", sampled_names(traced.timeline))

    def test_a_fifo_for_a_program_that_a_perf_data_names(self) -> None:
        program = self.copy_of_workload()
        data = self.perf_record(program, "named", 2)
        self.assertIn("misnamed", self.names_in(data))
        program.unlink()
        os.mkfifo(program)
        self.assertNotIn("misnamed", self.names_in(data))

    def test_a_fifo_or_a_link_for_a_perf_map(self) -> None:
        data = self.perf_record(*scenario("faults", "jit", 50))
        [thread] = json.loads(hybridtrace("report", data, "--json", "-",
                                          cwd=data.parent).stdout)["threads"]
        private = self.new_folder() / "private"
        private.write_text("0 7fffffffffff secret\n")
        # Every PID namespace has the same ids, so the maps go in a /tmp of their own.
        plant = words("env", "-C", workload("faults").parent, "unshare", "-m", "sh", "-c",
                      'mount --bind "$0" /tmp && exec "$@"')
        for kind in ("file", "fifo", "link"):
            with self.subTest(kind=kind):
                root = self.new_folder()
                (root / "tmp").mkdir()
                shutil.copy(private, root / "tmp")
                target = self.start(words(*plant, root / "tmp", "./faults", "jit", 50))
                for pid in (target.pid, thread["pid"]):
                    path = root / f"tmp/perf-{pid}.map"
                    if kind == "fifo":
                        os.mkfifo(path)
                    elif kind == "link":
                        path.symlink_to("private")
                    else:
                        shutil.copy(private, path)
                tracer = self.tracer("-p", target.pid)
                target.finish()
                for names in (sampled_names(tracer.wait().timeline),
                              self.names_in(data, "--symfs", root)):
                    self.assertEqual("secret" in names, kind == "file")

    def test_a_link_cannot_lead_out_of_the_targets_root(self) -> None:
        program, debug = self.split_workload()
        root, outside = program.parent, self.new_folder() / "outside.debug"
        for library in subprocess.check_output(["ldd", program], text=True).split():
            if library.startswith("/"):
                (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, root / library[1:])
        shutil.copy(debug, outside)
        debug.rename(root / "inside.debug")
        for destination in ("/inside.debug", str(outside), "../" * 10 + str(outside)):
            with self.subTest(destination=destination):
                debug.unlink(missing_ok=True)
                debug.symlink_to(destination)
                # As in a container, the root is a mount and paths in /proc start from it.
                enter = 'mount -B "$0" "$0" && cd "$0" && mount -nM . / && exec chroot . "$@"'
                traced, _ = self.attach(words("unshare", "-m", "sh", "-c", enter, root, "/program",
                                              "named", 2))
                self.assertEqual("misnamed" in sampled_names(traced.timeline),
                                 destination == "/inside.debug")

    def test_a_link_cannot_lead_out_of_symfs(self) -> None:
        program, root = self.copy_of_workload(), self.new_folder()
        objcopy("-R", ".note.gnu.build-id", program)
        data = self.perf_record(program, "named", 2)
        (root / "program").symlink_to(program)
        self.assertNotIn("misnamed", self.names_in(data, "--symfs", root))
        shutil.copy(program, root / "inside")
        (root / "program").unlink()
        (root / "program").symlink_to("/inside")
        self.assertIn("misnamed", self.names_in(data, "--symfs", root))


class Users(SafetyTest):
    def test_under_sudo_every_output_is_the_callers_alone(self) -> None:
        self.addCleanup(os.umask, os.umask(0))
        for mode in ((), ("--snapshots", "2")):
            folder = self.tracer(*mode, "--", "true", prefix=SUDO).wait().folder
            [capture] = folder.glob("capture*")
            hybridtrace("convert", capture, "-o", "perf.data", cwd=folder, prefix=SUDO)
            hybridtrace(*mode, "-o", "/dev/full", "--", "true", cwd=folder,
                        prefix=["env", "TMPDIR=.", *SUDO])
            self.assertEqual([(status.st_uid, status.st_gid, status.st_mode & 0o777)
                              for status in map(Path.stat, folder.iterdir())],
                             [(CALLER, 5678, 0o600)] * 5)

    def test_a_command_runs_as_another_user_with_nothing_of_roots(self) -> None:
        nobody = pwd.getpwnam("nobody")
        for mode in (*MODES, ("--trigger", "getpgid")):
            with self.subTest(mode=mode):
                traced = self.tracer(*mode, "--user", "nobody", "--", "cat", "/proc/self/status",
                                     prefix=["setpriv", "--groups=0,4"]).wait()
                status = {line.split(":")[0]: line.split()[1:]
                          for line in traced.stdout.splitlines()}
                self.assertEqual(status["Uid"], [str(nobody.pw_uid)] * 4)
                self.assertEqual(status["Gid"] + status["Groups"], [str(nobody.pw_gid)] * 5)
                for key in ("CapPrm", "CapEff", "SigBlk"):
                    self.assertEqual(int(status[key][0], 16), 0, key)
                self.assertEqual(traced.thread(int(status["Pid"][0]))["name"], "cat")

    def test_no_code_of_that_command_runs_as_root_while_its_libraries_are_found(self) -> None:
        folder = self.new_folder()
        folder.chmod(0o777)
        for name in ("audited", "auditor"):
            shutil.copy(workload(name), folder)
        done = hybridtrace("--user", "nobody", "--trigger", "getpgid", "--", "./audited",
                           cwd=folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(set((folder / "uids").read_text().split()),
                         {str(pwd.getpwnam("nobody").pw_uid)})

    def test_nor_does_it_keep_the_capabilities_of_a_tracer_that_is_not_root(self) -> None:
        caps = "+bpf,+perfmon,+setuid,+setgid"
        folder = self.new_folder()
        folder.chmod(0o777)
        done = subprocess.run(
            words("setpriv", "--reuid", CALLER, "--regid", CALLER, "--clear-groups",
                  "--inh-caps", caps, "--ambient-caps", caps, shutil.copy(HYBRIDTRACE, folder),
                  *EVENTS_ONLY, "--user", "nobody", "--", "grep", "^Cap[IPEA]",
                  "/proc/self/status"),
            cwd=folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([int(line.split()[1], 16) for line in done.stdout.splitlines()[:4]],
                         [0] * 4)

    def test_a_command_that_gains_rights_is_remarked_on_where_that_hides_it(self) -> None:
        program = self.copy_of_workload()
        os.chown(program, 0, STRANGER)
        program.chmod(0o2755)
        for mode in MODES:
            traced, _ = self.launch(words(program, "flags"), *mode)
            self.assertNotIn("gains rights", traced.stderr)
        on_threads = self.tracer("--", program, "flags",
                                 prefix=["setpriv", "--bounding-set=-perfmon,-sys_admin"])
        self.assertIn("gains rights", on_threads.wait().stderr)

    def test_an_unknown_user_runs_nothing(self) -> None:
        folder = self.new_folder()
        done = hybridtrace("--user", "no-such-user", "--", "touch", "ran", cwd=folder)
        self.assertEqual((done.returncode, os.listdir(folder)), (1, []))
        self.assertIn("no user named no-such-user", done.stderr)
