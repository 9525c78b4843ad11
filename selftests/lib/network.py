"""Network namespaces of our own. Each ends with its last process and descriptor."""
import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

CLONE_NEWNET = 0x40000000
OWN = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning() -> Iterator[None]:
    with open(OWN, "rb") as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), CLONE_NEWNET))


class Network:
    def __init__(self) -> None:
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET))
            self.handle: BinaryIO = open(OWN, "rb")
        self.run("ip", "link", "set", "lo", "up")

    def close(self) -> None:
        self.handle.close()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For the sockets and processes that this thread makes."""
        with _returning():
            _check(_libc.setns(self.handle.fileno(), CLONE_NEWNET))
            yield

    def run(self, *command: str) -> str:
        with self.entered():
            return subprocess.check_output(command, text=True)

    def join(self, own_address: str, other: "Network", others_address: str) -> None:
        """With a veth, as one /24."""
        self.run("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns",
                 f"/proc/{os.getpid()}/fd/{other.handle.fileno()}")
        for network, address in (self, own_address), (other, others_address):
            network.run("ip", "address", "add", f"{address}/24", "dev", "wire")
            network.run("ip", "link", "set", "wire", "up")
