"""Builds a static libipt, Zycore and Zydis from Debian's sources, into the folder given."""
import os
import sys
import tempfile
from pathlib import Path

from selftests.guest.kernels import GuestError, index_of, run_tool

SUITE = "trixie"
# Source packages, each after those that it needs, with their options for CMake.
LIBRARIES: dict[str, list[str]] = {
    "intel-processor-trace": ["BUILD_SHARED_LIBS=OFF"],
    "zycore-c": [],
    "zydis": ["ZYAN_SYSTEM_ZYCORE=ON", "ZYDIS_BUILD_EXAMPLES=OFF", "ZYDIS_BUILD_TOOLS=OFF",
              "ZYDIS_BUILD_DOXYGEN=OFF"],
}


def build(prefix: Path) -> None:
    common = [f"CMAKE_INSTALL_PREFIX={prefix}", f"CMAKE_PREFIX_PATH={prefix}",
              "CMAKE_INSTALL_LIBDIR=lib", "CMAKE_BUILD_TYPE=Release",
              "CMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG -fPIE", "CMAKE_DISABLE_FIND_PACKAGE_Doxygen=ON"]
    os.environ.pop("MAKEFLAGS", None)  # Our caller's variables are not for these.
    with tempfile.TemporaryDirectory() as scratch:
        run_tool("apt-get", *index_of(SUITE, "deb-src"), "source", "--only-source", *LIBRARIES,
                 cwd=Path(scratch))
        for name, options in LIBRARIES.items():
            [source] = Path(scratch).glob(f"{name}-*/")
            objects = Path(scratch, "objects", name)
            run_tool("cmake", "-S", source, "-B", objects, *(f"-D{o}" for o in common + options))
            run_tool("cmake", "--build", objects, "--target", "install",
                     "--parallel", str(os.cpu_count()))


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]).resolve())
    except (GuestError, FileNotFoundError) as error:
        sys.exit(f"{error}\nmake static needs Debian, with `selftests/install-packages static`. "
                 "Elsewhere, set STATIC_PREFIX to where a static libipt, Zydis and Zycore are.")
