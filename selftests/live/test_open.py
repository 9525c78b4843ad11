"""`hybridtrace open`, each time in a network namespace of its own, and with a mock browser."""
import gzip
import http.client
import os
import pwd
import re
import select
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from selftests.lib import fxt
from selftests.lib.network import Network
from selftests.lib.paths import HYBRIDTRACE, ROOT
from selftests.lib.scenes import scene

PERFETTO = "https://ui.perfetto.dev"
CAPTURE = ROOT / "tests/fixtures/convoy.capture"
PAGE = b"<!DOCTYPE html>\n<title>report</title>\n"
NOBODY = pwd.getpwnam("nobody")
SUDO = {"SUDO_USER": NOBODY.pw_name, "SUDO_UID": str(NOBODY.pw_uid),
        "SUDO_GID": str(NOBODY.pw_gid)}
STRANGER = 54321
PATIENCE_S = 60


def file_url(link: str) -> str:
    return arguments(link)["url"] if link.startswith(PERFETTO) else link


def arguments(link: str) -> dict[str, str]:
    return {key: value for key, [value] in parse_qs(link.partition("#!/?")[2]).items()}


@unittest.skipUnless(os.geteuid() == 0, "a network namespace needs root")
class Open(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        network = Network()
        self.addCleanup(network.close)
        self.enterContext(network.entered())
        self.timeline = self.folder / "my trace#1.fxt.gz"
        self.timeline.write_bytes(scene("story", "gzip"))
        self.page = self.folder / "report.html"
        self.page.write_bytes(PAGE)

        calls = self.folder / "calls"
        os.mkfifo(calls)
        calls.chmod(0o666)
        self.browser_calls = self.enterContext(open(calls, "r+b", buffering=0))
        self.browser = self.folder / "xdg-open"
        self.browser.write_text(
            f'#!/bin/sh\necho "$(/usr/bin/id -u) $(/usr/bin/id -G) $HOME $1" >{calls}\n')
        self.browser.chmod(0o755)

    def start(self, path: Path, **environment: str) -> str:
        """Gives the printed link."""
        self.server = self.enterContext(subprocess.Popen(
            [HYBRIDTRACE, "open", path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, env={"PATH": f"{self.folder}:/usr/bin", "USER": "ann", **environment}))
        self.addCleanup(self.server.kill)
        assert self.server.stdout
        self.said = ""
        while "Ctrl-C" not in self.said:
            line = self.server.stdout.readline()
            self.assertTrue(line, self.said)
            self.said += line
        [link] = re.findall(r"^  (http\S+)$", self.said, re.MULTILINE)
        return str(link)

    def refusal(self, *words: Path | str) -> str:
        done = subprocess.run([HYBRIDTRACE, "open", *words], capture_output=True, text=True,
                              env={"PATH": ""}, timeout=PATIENCE_S)
        self.assertEqual((done.returncode, done.stdout), (1 if words else 2, ""))
        return done.stderr

    def connect(self, url: str, uid: int = 0) -> socket.socket:
        os.seteuid(uid)
        try:
            client = self.enterContext(socket.socket())
        finally:
            os.seteuid(0)
        client.settimeout(PATIENCE_S)
        client.connect(("127.0.0.1", urlsplit(url).port))
        return client

    def ask(self, url: str, method: str = "GET", path: str | None = None, uid: int = 0,
            **headers: str) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        connection.sock = self.connect(url, uid)
        connection.request(method, path or urlsplit(url).path, headers=headers)
        with connection.getresponse() as response:
            self.headers = response.headers
            return response.status, response.read()

    def assert_served(self, url: str, path: Path, uid: int = 0, **headers: str) -> None:
        self.assertTrue(self.ask(url, "GET", None, uid, **headers) == (200, path.read_bytes()))
        self.assertEqual(self.server.wait(PATIENCE_S), 0)

    def browser_call(self) -> list[str]:
        self.assertTrue(select.select([self.browser_calls], [], [], PATIENCE_S)[0])
        return str(self.browser_calls.read(4096), "utf-8").split()

    def test_perfetto_is_zoomed_to_the_verdicts_finding(self) -> None:
        for name in "a b.fxt", "trace.fxt.gz":
            done = subprocess.run([HYBRIDTRACE, "convert", CAPTURE, "-o", name], cwd=self.folder,
                                  capture_output=True, text=True, check=True)
            self.assertRegex(done.stderr, rf"wrote .*hybridtrace open '?{name}'?\n")
            link = self.start(self.folder / name)
            given = arguments(link)
            verdict = fxt.read(self.folder / name).verdict
            [finding] = [s for s in verdict if re.match(r"\w+ of [\d.]+ m?s: ", s.name)]
            start_ns, end_ns = int(given["visStart"]), int(given["visEnd"])
            self.assertTrue(start_ns <= finding.start_ns < finding.end_ns <= end_ns)
            self.assertLess(end_ns - start_ns, 3 * finding.duration_ns)
            self.assertIn((int(given["ts"]), int(given["dur"])),
                          [(s.start_ns, s.duration_ns) for s in verdict])
            self.assert_served(file_url(link), self.folder / name, Origin=PERFETTO)
            self.assertEqual(self.headers["Access-Control-Allow-Origin"], PERFETTO)

    def test_without_a_display_it_prints_the_tunnel_and_listens_on_loopback_alone(self) -> None:
        link = self.start(self.timeline, **SUDO)
        self.assertRegex(link, rf"^{PERFETTO}/#!/\?url=http://127\.0\.0\.1:9001/[0-9a-f]{{32}}/"
                               r"my_trace_1\.fxt\.gz$")
        self.assertIn(f"ssh -N -L 9001:127.0.0.1:9001 nobody@{socket.gethostname()}\n", self.said)
        self.assertEqual(subprocess.check_output(["ss", "-Hltn"], text=True).split()[3::5],
                         ["127.0.0.1:9001"])
        self.assert_served(file_url(link), self.timeline, STRANGER)
        self.assertNotEqual(self.start(self.timeline), link)

    def test_nothing_else_is_served(self) -> None:
        url = file_url(self.start(self.timeline))
        path = urlsplit(url).path
        secret = path.split("/")[1]
        for other in ("/", "/status", f"/{secret}/", f"/{secret}/report.html", path + "x",
                      f"{path}/../report.html", path.replace(secret, "0" * 32), str(self.page)):
            self.assertEqual(self.ask(url, path=other), (404, b""), other)
        for host in "example.org:9001", "127.0.0.1", "127.0.0.1:9001.example.org", "":
            self.assertEqual(self.ask(url, Host=host), (403, b""), host)
        for origin in "https://example.org", PERFETTO + ".example.org", "null":
            self.assertEqual(self.ask(url, Origin=origin), (403, b""), origin)
            self.assertNotIn("Access-Control-Allow-Origin", self.headers)
        self.assertEqual(self.ask(url, "POST"), (405, b""))
        self.assertEqual(self.ask(url, "OPTIONS", Origin=PERFETTO), (204, b""))
        self.assertEqual(self.ask(url, "GET", None, 0, **{"Sec-Purpose": "prefetch"}), (503, b""))
        for nonsense in b"\r\n\r\n", b"GET\r\n\r\n", b"\0" * (64 << 10):
            client = self.connect(url)
            client.sendall(nonsense)
            self.assertEqual(client.recv(12), b"HTTP/1.1 400")
        self.assert_served(url, self.timeline)

    def test_a_page_is_served_to_no_sites_scripts(self) -> None:
        self.page.write_bytes(b"\xef\xbb\xbf" + PAGE)
        url = self.start(self.page)
        port = urlsplit(url).port
        self.assertIn(f"ssh -N -L {port}:127.0.0.1:{port} ann@", self.said)
        self.assertEqual(self.ask(url, Origin=PERFETTO), (403, b""))
        self.assert_served(url, self.page)
        self.assertEqual(self.headers["Content-Type"], "text/html; charset=utf-8")
        self.assertNotIn("Access-Control-Allow-Origin", self.headers)

    def test_clients_that_are_silent_stuck_or_gone_do_not_block_the_real_one(self) -> None:
        self.page.write_bytes(PAGE + bytes(32 << 20))
        url = self.start(self.page)
        for _ in range(300):
            self.connect(url)
        self.connect(url).sendall(b"GET /")
        parts = urlsplit(url)
        stuck, gone = self.connect(url), self.connect(url)
        for client in stuck, gone:
            client.sendall(f"GET {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n\r\n".encode())
            self.assertEqual(client.recv(12), b"HTTP/1.1 200")
        gone.close()
        self.assert_served(url, self.page)

    def test_under_sudo_the_browser_and_its_address_are_the_callers_alone(self) -> None:
        printed = self.start(self.timeline, DISPLAY=":0", **SUDO)
        *identity, link = self.browser_call()
        self.assertEqual(identity, [str(NOBODY.pw_uid), str(NOBODY.pw_gid), NOBODY.pw_dir])
        self.assertNotEqual(link, printed)
        self.assertEqual(self.ask(file_url(link), uid=STRANGER, Origin=PERFETTO), (404, b""))
        self.assert_served(file_url(link), self.timeline, NOBODY.pw_uid, Origin=PERFETTO)

    def test_root_gets_no_browser(self) -> None:
        for sudo in ({"USER": "root"}, {"SUDO_USER": "root", "SUDO_UID": "0"},
                     SUDO | {"SUDO_USER": "root"}):
            url = self.start(self.page, WAYLAND_DISPLAY="wayland-0", **sudo)
            self.assertIn("never started as root", self.said)
            children = Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children")
            self.assertEqual(children.read_text() if children.exists() else "", "")
            self.assert_served(url, self.page)
        self.assertFalse(select.select([self.browser_calls], [], [], 0)[0])

    def test_a_missing_opener_is_named_and_the_address_still_works(self) -> None:
        self.browser.unlink()
        url = self.start(self.page, DISPLAY=":0", PATH=str(self.folder), **SUDO)
        self.assertIn("cannot run xdg-open", self.said)
        self.assert_served(url, self.page)

    def test_a_busy_port_has_a_remedy(self) -> None:
        url = file_url(self.start(self.timeline))
        self.assertRegex(self.refusal(self.timeline), "port 9001 is in use.*ss -ltnp.*or drag")
        self.assert_served(url, self.timeline)

    def test_a_file_that_it_may_not_read_has_a_remedy(self) -> None:
        self.page.chmod(0)
        done = subprocess.run(
            ["setpriv", "--bounding-set=-all", "--inh-caps=-all", HYBRIDTRACE, "open", self.page],
            capture_output=True, text=True, timeout=PATIENCE_S)
        self.assertEqual(done.returncode, 1)
        self.assertIn("Permission denied; use sudo, or make the file yours", done.stderr)

    def test_other_files_are_refused_with_a_remedy(self) -> None:
        self.assertIn("open needs a timeline", self.refusal())
        self.assertIn("`hybridtrace convert` makes a timeline", self.refusal(CAPTURE))
        self.assertIn("No such file", self.refusal(self.folder / "missing"))
        for path in self.folder, self.folder / "calls":
            self.assertIn("not a regular file", self.refusal(path))
        whole = scene("story")
        for data, cause in ((b"", "neither"), (b"{}", "neither"), (gzip.compress(PAGE), "neither"),
                            (whole[:-4], "cut short"), (gzip.compress(whole)[:-4], "cut short"),
                            (whole + bytes(8), "damaged")):
            self.timeline.write_bytes(data)
            self.assertIn(cause, self.refusal(self.timeline))
