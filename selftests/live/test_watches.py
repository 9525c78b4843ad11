"""Which threads the BPF programs watch, as bpftool finds them in the map."""
import re
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from selftests.lib.tracing import EVENTS_ONLY, TIMEOUT_S, LiveTest, wait_for_state, words

WAKER_LIFE_S = 10


def watches_map_id(tracer_pid: int) -> str:
    """That of its one hash map with MAX_WATCHES entries."""
    for file in Path(f"/proc/{tracer_pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            fields = dict(re.findall(r"(\w+):\t(.*)", file.read_text()))
            if (fields.get("map_type"), fields.get("max_entries")) == ("1", "16384"):
                return str(fields["map_id"])
    raise AssertionError("the tracer has no map of watches")


def is_watched(map_id: str, tid: int) -> bool:
    return subprocess.run(words("/usr/sbin/bpftool", "map", "lookup", "id", map_id, "key",
                                *tid.to_bytes(4, "little")), capture_output=True).returncode == 0


class Watches(LiveTest):
    def test_a_waker_expires_and_a_target_does_not(self) -> None:
        target = self.enterContext(
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0))
        assert target.stdin
        map_id = watches_map_id(self.tracer("-p", target.pid, *EVENTS_ONLY).process.pid)
        waker = threading.get_native_id()
        wait_for_state(target.pid, "S")
        time.sleep(0.05)
        woken_s = time.monotonic()
        target.stdin.write(b"x")
        while is_watched(map_id, waker):
            self.assertLess(time.monotonic() - woken_s, WAKER_LIFE_S + TIMEOUT_S)
            time.sleep(0.5)
        self.assertGreaterEqual(time.monotonic() - woken_s, WAKER_LIFE_S)
        self.assertTrue(is_watched(map_id, target.pid))
