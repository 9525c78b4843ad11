"""Debian's kernels and their headers, unpacked into a cache and never installed."""
import fcntl
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hybridtrace"


@dataclass(frozen=True)
class Series:
    meta_package: str
    suite: str = ""  # of another Debian than the host's; its kernels come without headers
    options: str = ""  # for its command line


SERIES = {
    "5.10": Series("linux-image-cloud-amd64", "bullseye"),
    "5.10-rt": Series("linux-image-rt-amd64", "bullseye"),
    "6.1": Series("linux-image-cloud-amd64"),
    "6.1-rt": Series("linux-image-rt-amd64"),
    "6.12": Series("linux-image-6.12-cloud-amd64"),
    "newest": Series("linux-image-cloud-amd64", "trixie-backports", "preempt=full"),
}


class GuestError(Exception):
    """The guest could not be prepared, or did not run its script to the end."""


@dataclass(frozen=True)
class Kernel:
    release: str  # as `uname -r` prints it
    tree: Path  # the packages' contents
    options: str = ""  # for its command line

    @property
    def image(self) -> Path:
        places = (f"boot/vmlinuz-{self.release}", f"usr/lib/modules/{self.release}/vmlinuz")
        return next(self.tree / place for place in places if (self.tree / place).exists())

    @property
    def headers(self) -> Path:
        return self.tree / "usr/src" / f"linux-headers-{self.release}"

    def modules(self, *names: str) -> list[Path]:
        """Those that are not built in, each after those that it depends on."""
        found = {path.name.partition(".")[0]: path for folder in ("lib/modules", "usr/lib/modules")
                 for path in (self.tree / folder).rglob("*.ko*")}

        def with_dependencies(name: str) -> list[Path]:
            needs = run_tool("/usr/sbin/modinfo", "--field=depends", found[name]).replace(",", " ")
            return [*(path for need in needs.split() for path in with_dependencies(need)),
                    found[name]]

        return list(dict.fromkeys(path for name in names if name in found
                                  for path in with_dependencies(name)))


def run_tool(*command: str | Path, cwd: Path | None = None, remedy: str = "") -> str:
    """The command's output. Raises GuestError with that output if it fails."""
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, timeout=600, env=os.environ | {"LC_ALL": "C"})
    if done.returncode != 0:
        raise GuestError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{remedy}")
    return done.stdout


def _dependencies(package: str, prefix: str, *apt_options: str) -> list[str]:
    remedy = "Run `apt-get update`, with Debian 12's main and security archives enabled."
    listing = run_tool("apt-cache", *apt_options, "depends", package, remedy=remedy)
    found = re.findall(rf"Depends: ({prefix}\S+)", listing)
    if not found:
        raise GuestError(f"{package} depends on no {prefix} package. {remedy}")
    return found


def index_of(suite: str, kind: str = "deb") -> list[str]:
    """Options that show apt another suite of its own Debian archive, and change nothing else."""
    folder = CACHE / f"apt-{suite}-{kind}"
    options = [f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=-",
               f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}",
               "-oAcquire::Languages=none"]
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    with (folder / "ours.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # apt fails where another test run holds its own lock.
        if not any(folder.glob("lists/*_main_*")):
            archives = run_tool("apt-get", "indextargets", "--format", "$(REPO_URI)",
                                "Label: Debian")
            if not archives:
                raise GuestError("apt knows no Debian archive. Run `apt-get update`.")
            (folder / "sources.list").write_text(f"{kind} {archives.split()[0]} {suite} main\n")
            run_tool("apt-get", *options, "update", "--error-on=any",
                     remedy=f"The archive may no longer hold {suite}.")
    return options


def _unpack(release: str, tree: Path, *apt_options: str) -> None:
    headers = f"linux-headers-{release}"
    packages = [f"linux-image-{release}"]
    if apt_options:  # After Debian 13, the image's package only depends on its parts.
        listing = run_tool("apt-cache", *apt_options, "depends", packages[0])
        packages += re.findall(r"Depends: (linux-(?:binary|modules)-\S+)", listing)
    else:
        packages += [headers, *_dependencies(headers, "linux-(?:headers|kbuild)")]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        staged = Path(scratch) / "tree"
        run_tool("apt-get", *apt_options, "download", *packages, cwd=Path(scratch),
                 remedy="If the archive has moved on, run `apt-get update` and remove "
                        f"{CACHE}/apt-*.")
        for package in Path(scratch).glob("*.deb"):
            run_tool("dpkg-deb", "--extract", package, staged)
        # It includes the common headers' Makefile by the path that it would be installed at.
        makefile = Kernel(release, staged).headers / "Makefile"
        if headers in packages:
            makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {tree}/usr/src/"))
        try:
            staged.rename(tree)
        except OSError:
            if not tree.exists():  # Otherwise another test run got there first.
                raise


@cache
def fetch_kernel(series: str) -> Kernel:
    """The archive's current kernel of a series named above; downloads it on first use."""
    wanted = SERIES[series]
    apt_options = index_of(wanted.suite) if wanted.suite else []
    image = _dependencies(wanted.meta_package, "linux-image", *apt_options)[0]
    release = image.removeprefix("linux-image-")
    tree = CACHE / f"linux-{release}"
    if not tree.exists():
        _unpack(release, tree, *apt_options)
    return Kernel(release, tree, wanted.options)
