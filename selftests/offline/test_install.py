"""`make install`, `make deb`, the manual page, completion and `doctor`."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from selftests.lib import doctor
from selftests.lib.paths import BUILD, HYBRIDTRACE, ROOT
from selftests.lib.tracing import LiveTest, Word, hybridtrace, words

OPTION_IN_HELP = r"(?m)^ +(?:-., )?(--[a-z-]+) "


def output_of(*command: Word) -> str:
    return subprocess.run(words(*command), capture_output=True, text=True, check=True).stdout


def make(*arguments: Word) -> None:
    output_of("env", "-u", "MAKEFLAGS", "make", "-C", ROOT, f"BUILD={BUILD}", "-o", HYBRIDTRACE,
              *arguments)


def files_under(folder: Path) -> set[str]:
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}


def completions(*typed: str) -> list[str]:
    script = (f'. {ROOT}/user/cli/completion.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_hybridtrace "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
    return output_of("bash", "-c", script, "bash", HYBRIDTRACE, *typed).split()


class Install(LiveTest):
    def test_install_and_uninstall(self) -> None:
        root = self.new_folder()
        make("install", f"DESTDIR={root}", "PREFIX=/opt/ht")
        self.assertLessEqual({"bin/hybridtrace", "share/man/man1/hybridtrace.1",
                              "share/bash-completion/completions/hybridtrace",
                              "share/doc/hybridtrace/docs/dev/testing.md",
                              "share/doc/hybridtrace/docs/report.md"}, files_under(root / "opt/ht"))
        self.assertRegex(output_of(root / "opt/ht/bin/hybridtrace", "--version"),
                         r"^hybridtrace \d+\.\d+\.\d+\n$")
        make("uninstall", f"DESTDIR={root}", "PREFIX=/opt/ht")
        self.assertEqual(files_under(root), set())

    def test_the_package_names_its_libraries_and_its_stripped_program_works(self) -> None:
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("dpkg-dev is not installed")
        make("deb")
        package = max(BUILD.glob("hybridtrace_*.deb"), key=lambda file: file.stat().st_mtime)
        self.assertRegex(output_of("dpkg-deb", "--field", package, "Depends"), "libbpf1.*libipt2")
        root = self.new_folder()
        output_of("dpkg-deb", "--extract", package, root)
        self.assertRegex(output_of(root / "usr/bin/hybridtrace", "doctor"), "BPF self-test +ok")

    def test_what_sudo_builds_goes_to_the_checkouts_owner_even_if_it_fails(self) -> None:
        checkout = self.new_folder()
        os.chown(checkout, 1234, 5678)
        for name in ("Makefile", "selftests", "user"):
            (checkout / name).symlink_to(ROOT / name)
        made = subprocess.run(["make", "-C", checkout, "demo", "CC=false"], capture_output=True,
                              env={"PATH": os.environ["PATH"], "SUDO_UID": "1234"})
        self.assertEqual(made.returncode, 2)
        self.assertEqual({(file.stat().st_uid, file.stat().st_gid)
                          for file in (checkout / "build").rglob("*")}, {(1234, 5678)})

    def test_the_manual_and_completion_have_the_options_of_the_help(self) -> None:
        options = re.findall(OPTION_IN_HELP, output_of(HYBRIDTRACE, "--help"))
        self.assertIn("--kernel", options)
        manual = (ROOT / "docs/hybridtrace.1").read_text().replace("\\-", "-")
        self.assertEqual(set(re.findall("--[a-z][a-z-]*", manual)), set(options))
        self.assertEqual(completions("--"), options)

    def test_each_commands_help_and_completion_have_the_options_that_it_takes(self) -> None:
        folder = self.new_folder()
        for command in ("convert", "report", "diff", "open", "doctor"):
            taken = [option for option in completions("--") if "does not apply"
                     not in hybridtrace(command, option, cwd=folder).stderr]
            self.assertIn("--help", taken)
            self.assertEqual(re.findall(OPTION_IN_HELP, output_of(HYBRIDTRACE, command, "-h")),
                             taken)
            self.assertEqual(completions(command, "--"), taken)

    def test_completion_of_commands_and_values(self) -> None:
        self.assertEqual(completions("con"), ["convert"])
        self.assertEqual(completions("--stacks", ""), ["all", "target", "none"])
        self.assertEqual(completions("--trigger", "sta"), ["stall:"])
        self.assertIn("1", completions("-p", ""))
        self.assertIn("sleep", completions("--kernel", "--", "slee"))

    def test_the_manual_has_every_key_of_the_json(self) -> None:
        sources = "".join(file.read_text() for folder in ("output/json", "analysis/causes")
                          for file in (ROOT / "user" / folder).glob("*.[ch]"))
        written = set(re.findall(r'(?:json_\w+\(&?json, |\{(?="\w+", (?:true|false)))"(\w+)"',
                                 sources))
        self.assertLessEqual({"schema", "advice", "start_tsc", "quota_ns"}, written)
        manual = "".join((ROOT / "docs" / page).read_text().partition("## JSON")[2]
                         for page in ("report.md", "diff.md"))
        self.assertEqual(written - set(re.findall(r"`(\w+)`", manual)), set())


class Doctor(LiveTest):
    def findings(self, *prefix: str) -> dict[str, str]:
        done = hybridtrace("doctor", cwd=self.new_folder(), prefix=prefix)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return doctor.findings(done.stdout)

    def test_as_root_the_syscalls_of_the_workload_are_right(self) -> None:
        found = self.findings()
        self.assertLessEqual({"BTF", "privileges", "Intel PT", "clock", "kcore", "locked memory"},
                             set(found))
        self.assertRegex(found["BPF self-test"], "^ok all 200 syscalls")
        self.assertEqual(found["kcore"].startswith("ok"), Path("/proc/kcore").is_file())

    def test_each_lack_has_its_remedy(self) -> None:
        found = self.findings("unshare", "-m", "sh", "-c",
                              'mount -t tmpfs none /sys/kernel/btf && ulimit -l 64 && "$@"', "sh",
                              "setpriv", "--bounding-set=-all", "--inh-caps=-all")
        self.assertRegex(found["BTF"], "^no .*CONFIG_DEBUG_INFO_BTF")
        self.assertRegex(found["privileges"], "^no .*sudo")
        self.assertRegex(found["locked memory"], "^no .*perf_event_mlock_kb")
        self.assertNotIn("BPF self-test", found)
