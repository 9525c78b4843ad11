"""The programs that are traced. Each function starts one, and returns once it has answered."""
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from selftests.accuracy.stage import ON_CLIENT_CPU, ON_SERVER_CPU, Stage, Unavailable, need
from selftests.lib import cgroup
from selftests.lib.paths import workload
from selftests.lib.redis import Redis
from selftests.lib.tracing import NOBODY, Word, words

PROGRAMS = Path(__file__).parent / "programs"
START_TIMEOUT_S = 30
# Keeps redis on a CPU for ARGV[1] microseconds, however fast that CPU is.
LUA_LOOP = """local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end
local stop = now() + ARGV[1] while now() < stop do for i = 1, 2000 do end end"""


@dataclass
class Target:
    pid: int  # 0 for a command that the tracer launches
    folder: Path
    # Opens a connection, and returns what makes one request on it.
    connect: Callable[[], Callable[[], object]]
    port: int = 0
    # What the tracer is told to trace, if not `-p pid`.
    traced: Sequence[Word] = ()


class RedisClient:
    def __init__(self, stage: Stage, port: int) -> None:
        connection = stage.enter_context(socket.create_connection(("127.0.0.1", port)))
        self.stream = stage.enter_context(connection.makefile("rwb"))

    def call(self, *command: Word) -> list[str]:
        """The values of the reply, without their nesting."""
        self.stream.write(f"*{len(command)}\r\n".encode())
        for word in words(*command):
            self.stream.write(f"${len(word)}\r\n{word}\r\n".encode())
        self.stream.flush()
        return self.read_reply()

    def read_reply(self) -> list[str]:
        line = self.stream.readline().decode().strip()
        assert line and line[0] != "-", f"redis answered {line!r}"
        if line[0] == "*":
            return [value for _ in range(int(line[1:])) for value in self.read_reply()]
        if line[0] == "$" and line != "$-1":
            return [self.stream.read(int(line[1:]) + 2).decode().strip()]
        return [line[1:]]


def wait_for(is_ready: Callable[[], object], what: str) -> None:
    deadline_s = time.monotonic() + START_TIMEOUT_S
    while not is_ready():
        assert time.monotonic() < deadline_s, f"{what} did not start"
        time.sleep(0.02)


def redis(stage: Stage, *options: Word, prefix: Sequence[str] = (),
          request: Sequence[Word] = ("GET", "key")) -> Target:
    folder = stage.new_folder()
    server = stage.enter_context(Redis(folder, "--enable-debug-command", "local", *options,
                                       prefix=[*prefix, *ON_SERVER_CPU]))

    def connect() -> Callable[[], object]:
        client = RedisClient(stage, server.port)
        return lambda: client.call(*request)
    return Target(server.pid, folder, connect, server.port)


def busy_redis(stage: Stage, prefix: Sequence[str] = ()) -> Target:
    """Each request takes it a millisecond. No client could time a background thread's stall."""
    return redis(stage, "--jemalloc-bg-thread", "no", prefix=prefix,
                 request=("EVAL", LUA_LOOP, 0, 1000))


def redis_under_a_quota(stage: Stage) -> Target:
    return busy_redis(stage, stage.enter_context(cgroup.quota(20_000)).prefix())


def durable_redis(stage: Stage) -> Target:
    return redis(stage, "--appendonly", "yes", "--appendfsync", "always")


def writing_redis(stage: Stage) -> Target:
    """Each request waits for an fdatasync."""
    return redis(stage, "--appendonly", "yes", "--appendfsync", "always",
                 request=("SET", "key", "value"))


def redis_cli(stage: Stage) -> Target:
    """A client of a server on the other CPU."""
    folder = redis(stage, "--unixsocket", "socket").folder
    wait_for((folder / "socket").exists, "redis-server")
    return _dialogue(stage, "PING", *ON_CLIENT_CPU, "redis-cli", "-s", folder / "socket")


def nginx_worker(stage: Stage, workers: int = 1, answer: str = "return 200 $pid;") -> Target:
    folder = stage.new_folder()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    paths = "".join(f"{kind}_temp_path {folder}/{kind};"
                    for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""daemon off; pid {folder}/pid; events {{}}
        worker_processes {workers};
        http {{ {paths} access_log off; keepalive_requests 1000000;
                server {{ listen 127.0.0.1:{port}; {answer} }} }}""")
    master = stage.start(*ON_SERVER_CPU, need("/usr/sbin/nginx"), "-e", "stderr", "-p", folder,
                         "-c", "nginx.conf")
    children = Path(f"/proc/{master.pid}/task/{master.pid}/children")
    wait_for(lambda: len(children.read_text().split()) == workers, "nginx")

    def connect() -> Callable[[], object]:
        connection = HTTPConnection("127.0.0.1", port)
        stage.callback(connection.close)

        def get() -> bytes:
            connection.request("GET", "/")
            return connection.getresponse().read()
        return get
    connect()()
    return Target(int(children.read_text().split()[0]), folder, connect, port)


def postgres_backend(stage: Stage) -> Target:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not installed:
        raise Unavailable("PostgreSQL is not installed")
    programs, folder = installed[-1].parent, stage.new_folder()
    shutil.chown(folder, 65534)
    subprocess.run(words(*NOBODY, programs / "initdb", "--no-sync", "--no-locale", "-A", "trust",
                         "-U", "postgres", folder / "data"),
                   cwd="/", stdout=subprocess.DEVNULL, check=True)
    server = stage.start(*NOBODY, *ON_SERVER_CPU, programs / "postgres", "-D", folder / "data",
                         "-k", folder, "-h", "", "-F", "--log_min_messages=panic")
    stage.callback(os.kill, server.pid, signal.SIGINT)  # SIGTERM would wait for its clients
    address = words("-h", folder, "-U", "postgres")
    wait_for(lambda: subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0,
             "PostgreSQL")
    psql = stage.start(*ON_CLIENT_CPU, programs / "psql", "-XAt", *address)
    return Target(int(psql.ask("select pg_backend_pid();")), folder,
                  lambda: lambda: psql.ask("select 1;"))


def postmaster(stage: Stage) -> Target:
    backend = postgres_backend(stage)
    pid = int((backend.folder / "data/postmaster.pid").read_text().split()[0])
    return Target(pid, backend.folder, backend.connect)


def _dialogue(stage: Stage, request: str, *command: Word, folder: Path | None = None) -> Target:
    program = stage.start(*command)
    program.ask(request)
    return Target(program.pid, folder or stage.new_folder(), lambda: lambda: program.ask(request))


def python_journal(stage: Stage) -> Target:
    folder = stage.new_folder()
    return _dialogue(stage, "0", *ON_CLIENT_CPU, sys.executable, PROGRAMS / "journal.py",
                     folder / "journal", folder=folder)


def python_pool(stage: Stage) -> Target:
    return _dialogue(stage, "", sys.executable, PROGRAMS / "pool.py")


def node(stage: Stage) -> Target:
    return _dialogue(stage, "", need("node"), PROGRAMS / "loop.js")


def java(stage: Stage) -> Target:
    folder = stage.new_folder()
    subprocess.run([need("javac"), "-d", folder, PROGRAMS / "Pool.java"], check=True)
    target = _dialogue(stage, "", need("java"), "-cp", folder, "Pool")
    time.sleep(1)  # for the JIT compiler to finish
    return target


def convoy(stage: Stage) -> Target:
    return _dialogue(stage, "", workload("convoy"))
