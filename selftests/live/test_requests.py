"""Requests inferred from sockets, against what their clients counted and timed."""
import json
import shutil
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection

from selftests.accuracy import requests, targets
from selftests.accuracy.stage import Stage, punctual
from selftests.accuracy.targets import RedisClient, Target
from selftests.lib.emulation import SLOWDOWN
from selftests.lib.kernel import has_tracepoint
from selftests.lib.network import Network
from selftests.lib.tracing import (TIMEOUT_S, Json, LiveTest, Traced, Tracer, Word, noisy, scenario,
                                   words)

MS = 1_000_000
SLOW_NS = 100 * MS * SLOWDOWN
SLOW_S = SLOW_NS / 1e9
PAIRED = {"overlapping": 0, "streams": 0, "io_uring": 0}


def timed_ns(request: Callable[[], object]) -> int:
    with punctual():
        start_ns = time.monotonic_ns()
        request()
        return time.monotonic_ns() - start_ns


def run(*command: Word) -> str:
    return subprocess.run(words(*command), capture_output=True, text=True, check=True,
                          timeout=TIMEOUT_S).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


def master_of(nginx: Target) -> int:
    return int((nginx.folder / "pid").read_text())


def longest_step(endpoint: Json) -> Json:
    step: Json = max(endpoint["slowest"][0]["path"], key=lambda step: int(step["duration_ns"]))
    return step


class RequestTest(LiveTest):
    def setUp(self) -> None:
        super().setUp()
        self.stage = self.enterContext(Stage())

    def need(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is not installed")

    def trace(self, pid: int, *options: Word) -> Tracer:
        return self.tracer("-p", pid, "--kernel", *options)

    def endpoint(self, traced: Traced, name: int | str) -> Json:
        """By its name, or its port on 127.0.0.1. Checks that all of its times add up."""
        name = f"127.0.0.1:{name}" if isinstance(name, int) else name
        by_name: dict[str, Json] = {each["name"]: each for each in traced.report["requests"]}
        self.assertIn(name, list(by_name), traced.stdout)
        endpoint = by_name[name]
        for request in endpoint["slowest"]:
            at_ns = request["start_ns"]
            for step in request["path"]:
                self.assertEqual(step["start_ns"], at_ns)
                at_ns += step["duration_ns"]
            self.assertEqual(at_ns, request["start_ns"] + request["duration_ns"])
        self.assertEqual(sum(part["share_ns"] for part in endpoint["excess"]),
                         endpoint["excess_ns"])
        return endpoint

    def assert_agrees(self, endpoint: Json, count: int, slow_ns: Sequence[int]) -> None:
        self.assertEqual(endpoint["unpaired"], PAIRED)
        self.assertAlmostEqual(endpoint["count"], count, delta=count // 100)
        self.assertGreaterEqual(len(endpoint["slowest"]), len(slow_ns))
        for request, true_ns in zip(endpoint["slowest"], sorted(slow_ns, reverse=True)):
            self.assertAlmostEqual(request["duration_ns"], true_ns, delta=true_ns * 0.05)

    def assert_unpaired(self, traced: Traced, port: int, reason: str, says: str) -> Json:
        endpoint = self.endpoint(traced, port)
        self.assertGreater(endpoint["unpaired"][reason], 0, traced.stdout)
        self.assertIn(says, " ".join(traced.stdout.split()))
        return endpoint


class Calls(RequestTest):
    """See selftests/workloads/socket_calls.c."""
    REPLY_BYTES = 64
    FAST_REQUESTS = 20

    def setUp(self) -> None:
        super().setUp()
        self.path = str(self.new_folder() / "socket")
        self.server = self.start(scenario("socket_calls", self.path))
        self.ports = self.server.facts()

    def connect(self, listener: str) -> socket.socket:
        if listener in ("path", "abstract"):
            client = self.enterContext(socket.socket(socket.AF_UNIX))
            client.connect(self.path if listener == "path" else f"\0{self.path}")
            return client
        host = "::1" if listener == "ipv6" else "127.0.0.1"
        return self.enterContext(socket.create_connection((host, self.ports[listener])))

    def name_of(self, listener: str) -> int | str:
        return ({"path": self.path, "abstract": f"@{self.path}",
                 "ipv6": f"[::1]:{self.ports['ipv6']}"}.get(listener) or self.ports[listener])

    def receive(self, client: socket.socket) -> None:
        self.assertEqual(len(client.recv(self.REPLY_BYTES, socket.MSG_WAITALL)), self.REPLY_BYTES)

    def ask(self, client: socket.socket, sleep_ns: int = 0) -> None:
        client.sendall(struct.pack("Q", sleep_ns))
        self.receive(client)

    def ask_all_at_once(self, clients: Mapping[str, socket.socket]) -> dict[str, int]:
        """How long a slow request took for each."""
        lengths_ns = {}
        with punctual():
            for listener, client in clients.items():
                lengths_ns[listener] = -time.monotonic_ns()
                client.sendall(struct.pack("Q", SLOW_NS))
            for listener, client in clients.items():
                self.receive(client)
                lengths_ns[listener] += time.monotonic_ns()
        return lengths_ns

    def check_every_listener(self, *options: Word) -> None:
        """Each has a connection that is older than the recording, and then a new one."""
        listeners = ("read", "readv", "preadv2", "recv", "recvmsg", "recvmmsg", "sendfile",
                     "splice", "ipv6", "mapped", "path", "abstract")
        clients = {listener: self.connect(listener) for listener in listeners}
        for client in clients.values():
            self.ask(client)
        tracer = self.trace(self.server.pid, *options)
        lengths_ns = self.ask_all_at_once(clients)
        for listener, client in clients.items():
            client.close()
            with self.connect(listener) as new:
                for _ in range(self.FAST_REQUESTS):
                    self.ask(new)
                new.shutdown(socket.SHUT_WR)
                new.recv(1)  # by its close, the server's last write has returned
        traced = tracer.interrupt()
        for listener in listeners:
            with self.subTest(listener):
                endpoint = self.endpoint(traced, self.name_of(listener))
                self.assert_agrees(endpoint, 1 + self.FAST_REQUESTS, [lengths_ns[listener]])
                self.assertEqual(longest_step(endpoint)["cause"], "timer")

    @noisy
    def test_every_kind_of_address_and_call(self) -> None:
        self.check_every_listener()

    @noisy
    def test_with_syscalls_waits(self) -> None:
        if not has_tracepoint("sock_send_length"):
            self.skipTest("this kernel has no socket tracepoints")
        self.check_every_listener("--syscalls", "waits")

    @noisy
    def test_time_in_a_full_accept_queue_counts(self) -> None:
        first = self.connect("read")
        tracer = self.trace(self.server.pid)
        for _ in range(self.FAST_REQUESTS):
            self.ask(first)
        queued = self.connect("read")

        def wait_behind_first() -> None:
            queued.sendall(struct.pack("Q", 0))
            for _ in range(2):
                self.connect("read")
            time.sleep(SLOW_S)
            first.close()
            self.receive(queued)
        length_ns = timed_ns(wait_behind_first)
        self.ask(queued)
        traced = tracer.interrupt()
        endpoint = self.endpoint(traced, self.ports["read"])
        self.assertAlmostEqual(endpoint["max_ns"], length_ns, delta=length_ns * 0.05)
        self.assertRegex(traced.stdout, "accept queue +was full, at 3 connections")

    def test_pipelined_requests_are_not_paired(self) -> None:
        tracer = self.trace(self.server.pid)
        client = self.connect("read")
        client.sendall(struct.pack("Q", 2 * MS) * 10)
        for _ in range(10):
            self.receive(client)
        endpoint = self.assert_unpaired(tracer.interrupt(), self.ports["read"], "overlapping",
                                        "as with HTTP/2 or pipelining")
        self.assertEqual(endpoint["count"], 0)

    def test_io_uring_is_not_paired(self) -> None:
        if not has_tracepoint("sock_send_length"):
            self.skipTest("this kernel has no socket tracepoints")
        tracer = self.trace(self.server.pid)
        client = self.connect("io_uring")
        for sleep_ns in 0, 20 * MS, 0:
            self.ask(client, sleep_ns)
        endpoint = self.assert_unpaired(tracer.interrupt(), self.ports["io_uring"], "io_uring",
                                        "which go through io_uring")
        self.assertEqual(endpoint["count"], 0)


class Redis(RequestTest):
    def setUp(self) -> None:
        super().setUp()
        self.redis = targets.redis(self.stage)
        self.client = RedisClient(self.stage, self.redis.port)

    def publish(self, count: int) -> int:
        """To a new subscriber, with pauses. Gives the longest that any request took."""
        subscriber = RedisClient(self.stage, self.redis.port)
        lengths_ns = [timed_ns(lambda: subscriber.call("SUBSCRIBE", "news"))]
        for _ in range(count):
            time.sleep(min(SLOW_S / 2, 0.4))  # after a second, a message passes for a goodbye
            lengths_ns.append(timed_ns(lambda: self.client.call("PUBLISH", "news", "x" * 100)))
            subscriber.read_reply()
        return max(lengths_ns)

    @noisy
    def test_counts_and_lengths(self) -> None:
        count = 10_000 // SLOWDOWN
        tracer = self.trace(self.redis.pid)
        run("redis-benchmark", "-h", "127.0.0.1", "-p", self.redis.port, "-n", count, "-c", 20,
            "-t", "get")
        slow_ns = [timed_ns(partial(self.client.call, "DEBUG", "SLEEP", SLOW_S * factor))
                   for factor in (2, 3)]
        self.client.call("PING")
        self.assert_agrees(self.endpoint(tracer.interrupt(), self.redis.port), count + 3, slow_ns)

    @noisy
    def test_messages_to_a_subscriber_are_no_slow_reply(self) -> None:
        tracer = self.trace(self.redis.pid)
        longest_ns = self.publish(2)
        self.client.call("PING")
        endpoint = self.assert_unpaired(tracer.interrupt(), self.redis.port, "streams",
                                        "whose reply is a stream")
        self.assertLess(endpoint["max_ns"], longest_ns + SLOW_NS // 4)

    @noisy
    def test_they_fire_no_trigger(self) -> None:
        tracer = self.trace(self.redis.pid, "--trigger", f"request:{30 * SLOWDOWN}ms")
        self.publish(2)
        length_ns = timed_ns(lambda: self.client.call("DEBUG", "SLEEP", str(2 * SLOW_S)))
        [trigger] = tracer.wait().report["triggers"]
        self.assertAlmostEqual(trigger["duration_ns"], length_ns, delta=length_ns * 0.05)


class Postgres(RequestTest):
    @noisy
    def test_counts_and_lengths(self) -> None:
        self.need("pgbench")
        clients, each = 2, 2000 // SLOWDOWN
        server = targets.postmaster(self.stage)
        session, _ = requests.psql(self.stage, server)
        (server.folder / "script").write_text("select 1;\n")
        tracer = self.trace(server.pid)
        slow_ns = [timed_ns(partial(session.ask, f"select pg_sleep({SLOW_S * factor}), 1;"))
                   for factor in (2, 3)]
        run("pgbench", "-n", "-f", server.folder / "script", "-c", clients, "-t", each, "-M",
            "extended", "-h", server.folder, "-U", "postgres", "postgres")
        start_ups = clients + 1  # pgbench first looks around on a connection of its own
        self.assert_agrees(self.endpoint(tracer.interrupt(), f"{server.folder}/.s.PGSQL.5432"),
                           start_ups + clients * each + len(slow_ns), slow_ns)


class Nginx(RequestTest):
    def setUp(self) -> None:
        super().setUp()
        self.need("nginx")

    def serve(self, listen: str = "", settings: str = "") -> tuple[Target, int]:
        """/ is answered at once, and other paths by a backend. Gives the port of `listen` too."""
        backend, port = requests.http_server("threads")(self.stage), free_port()
        return targets.nginx_worker(self.stage, answer=f"""
            listen 127.0.0.1:{port} {listen}; {settings} location = / {{ return 200 fast; }}
            location / {{ proxy_pass http://127.0.0.1:{backend.port}; }}"""), port

    @noisy
    def test_counts_and_lengths(self) -> None:
        self.need("h2load")
        kept_alive, closed = 5000 // SLOWDOWN, 200 // SLOWDOWN
        nginx, port = self.serve()
        tracer = self.trace(master_of(nginx))
        run("h2load", "--h1", "-n", kept_alive, "-c", 10, f"http://127.0.0.1:{port}/")
        for _ in range(closed):
            requests.get(nginx.port, "/proxied")
        slow_ns = [timed_ns(lambda: requests.get(nginx.port, "/sleep")) for _ in range(2)]
        traced = tracer.interrupt()
        self.assert_agrees(self.endpoint(traced, port), kept_alive, [])
        self.assert_agrees(self.endpoint(traced, nginx.port), closed + len(slow_ns), slow_ns)

    @noisy
    def test_the_goodbyes_of_tls_are_no_requests(self) -> None:
        self.need("openssl")
        keys = self.new_folder()
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
            keys / "key", "-out", keys / "certificate")
        nginx, port = self.serve("ssl", f"""ssl_certificate {keys}/certificate;
            ssl_certificate_key {keys}/key; ssl_protocols TLSv1.2 TLSv1.3;
            keepalive_timeout {300 * SLOWDOWN}ms;""")
        tracer = self.trace(master_of(nginx))
        each, connections, slow_ns = 10, 0, []
        for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
            context = ssl.create_default_context(cafile=keys / "certificate")
            context.maximum_version = version
            for client_leaves in True, False:
                connections += 1
                with closing(HTTPSConnection("127.0.0.1", port, context=context)) as client:
                    def get(path: str) -> None:
                        client.request("GET", path)
                        client.getresponse().read()
                    for _ in range(each - 1):
                        get("/")
                    slow_ns.append(timed_ns(lambda: get("/sleep")))
                    if client_leaves:
                        time.sleep(SLOW_S)
                        client.sock.unwrap()
                    else:
                        self.assertEqual(client.sock.recv(1), b"")
        endpoint = self.endpoint(tracer.interrupt(), port)
        # A handshake is two round trips, of which the second may share one with a request.
        self.assertIn(endpoint["count"] - connections * each,
                      range(connections, 2 * connections + 1))
        self.assert_agrees(endpoint, endpoint["count"], slow_ns)

    @noisy
    def test_http2_is_not_paired(self) -> None:
        self.need("h2load")
        nginx, port = self.serve("http2")
        tracer = self.trace(master_of(nginx))
        run("h2load", "-n", 60, "-m", 6,
            *(f"http://127.0.0.1:{port}/{path}" for path in ("", "report", "sleep", "proxied")))
        endpoint = self.assert_unpaired(tracer.interrupt(), port, "overlapping",
                                        "as with HTTP/2 or pipelining")
        self.assertEqual(endpoint["count"], 0)

    @noisy
    def test_a_trigger_catches_a_slow_backend(self) -> None:
        nginx, _ = self.serve()
        for _ in range(3):
            requests.get(nginx.port, "/proxied")
        tracer = self.trace(master_of(nginx), "--trigger", "request:20ms")
        for _ in range(10):
            requests.get(nginx.port, "/proxied")
        length_ns = timed_ns(lambda: requests.get(nginx.port, "/sleep"))
        traced = tracer.wait()
        [trigger] = traced.report["triggers"]
        self.assertAlmostEqual(trigger["duration_ns"], length_ns, delta=length_ns * 0.05)
        step = longest_step(self.endpoint(traced, nginx.port))
        self.assertEqual((step["cause"], step["function"]), ("timer", "retry_backoff"))
        self.assertIn("retry_backoff", "\n".join(traced.stdout.splitlines()[:24]))

    @noisy
    def test_a_remote_backend_shows_with_its_retransmits(self) -> None:
        self.need("ip", "nft")
        front, back = (self.enterContext(closing(Network())) for _ in range(2))
        front.join("192.0.2.1", back, "192.0.2.2")
        with back.entered():
            targets.nginx_worker(self.stage, answer="listen 192.0.2.2:80; return 200;")
        with front.entered():
            nginx = targets.nginx_worker(self.stage,
                                         answer="location / { proxy_pass http://192.0.2.2:80; }")
        back.run("nft", """add table ip lossy; add counter ip lossy dropped
            add chain ip lossy input { type filter hook input priority 0; }
            add rule ip lossy input tcp dport 80 tcp flags & psh == psh \
                numgen inc mod 1000 10-11 counter name dropped drop""")
        tracer = self.trace(master_of(nginx))
        with front.entered():
            lengths_ns = [timed_ns(lambda: requests.get(nginx.port, "/")) for _ in range(20)]
        traced = tracer.interrupt()
        listed = json.loads(back.run("nft", "-j", "list counter ip lossy dropped"))
        endpoint = self.endpoint(traced, nginx.port)
        self.assert_agrees(endpoint, len(lengths_ns), [max(lengths_ns)])
        step = longest_step(endpoint)
        self.assertEqual((step["cause"], step["peer"], step["retransmits"]),
                         ("remote", "192.0.2.2:80", listed["nftables"][-1]["counter"]["packets"]))
        self.assertIn("waited for 192.0.2.2:80, with 2 retransmits", traced.stdout)
