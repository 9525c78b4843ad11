"""Building on other distributions, whose headers and packages are stood in for here."""
import os
import re
import shutil
import subprocess

from selftests.lib.paths import ROOT
from selftests.lib.tracing import NOBODY, LiveTest, Word, words


def run(*command: Word) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words(*command), capture_output=True, text=True,
                          env={"PATH": os.environ["PATH"]})


class Requirements(LiveTest):
    def test_old_libraries_are_named_before_anything_is_compiled(self) -> None:
        folder = self.new_folder()
        for header, text in {
                "bpf/libbpf.h": "",  # Before 0.6 it gave no version.
                "Zydis/Zydis.h": "#define ZYDIS_VERSION 0x0003000200010000\n"
                                 "#define ZYDIS_VERSION_MAJOR(version) ((version) >> 48)\n",
        }.items():
            (folder / header).parent.mkdir()
            (folder / header).write_text(text)
        made = run("make", "-j2", "-C", ROOT, f"BUILD={folder}/build", f"CPPFLAGS=-I{folder}")
        self.assertEqual(made.returncode, 2)
        self.assertEqual(re.findall("hybridtrace needs (.*) or later", made.stderr),
                         ["libbpf 1.0", "Zydis 4.0"])
        self.assertIn("make static", made.stderr)
        self.assertEqual(list(folder.rglob("*.o")), [])

    def test_tools_that_do_not_work_are_named(self) -> None:
        checked = run(ROOT / "selftests/check-requirements", "gcc", "false", "false")
        self.assertEqual(checked.returncode, 1)
        self.assertEqual(re.findall("hybridtrace needs (.*) or later", checked.stderr),
                         ["clang 14", "bpftool 5.13"])

    def test_libibertys_headers_may_lie_where_fedora_has_them(self) -> None:
        folder = self.new_folder()
        shutil.copytree("/usr/include/libiberty", folder, dirs_exist_ok=True)
        compiled = run("unshare", "-m", "sh", "-c",
                       'mount -t tmpfs none /usr/include/libiberty && exec "$@"', "sh",
                       "gcc", "-fsyntax-only", "-D_GNU_SOURCE", f"-I{ROOT}/user",
                       "-isystem", folder, ROOT / "user/symbols/demangle.c")
        self.assertEqual((compiled.returncode, compiled.stderr), (0, ""))

    def missing_on(self, distribution: str, apt_knows: bool) -> set[str]:
        """What install-packages asks for where nothing is installed."""
        folder = self.new_folder()
        folder.chmod(0o755)
        shutil.copy(ROOT / "selftests/install-packages", folder)
        (folder / "os-release").write_text(f"ID={distribution}\n")
        (folder / "dpkg-query").symlink_to("/bin/false")
        (folder / "apt-cache").symlink_to("/bin/true" if apt_knows else "/bin/false")
        asked = run("unshare", "-m", "sh", "-c",
                    'mount --bind "$0/os-release" /etc/os-release && PATH="$0:$PATH" exec "$@"',
                    folder, *NOBODY, "sh", folder / "install-packages", "build", "test")
        return {name for name in asked.stderr.split() if re.match("linux-|bpftool", name)}

    def test_ubuntu_has_bpftool_and_perf_in_linux_tools(self) -> None:
        self.assertEqual(self.missing_on("debian", True), {"bpftool", "linux-perf"})
        self.assertEqual(self.missing_on("ubuntu", True),
                         {"linux-tools-common", f"linux-tools-{os.uname().release}"})
        self.assertEqual(self.missing_on("ubuntu", False),
                         {"linux-tools-common", "linux-tools-generic"})
