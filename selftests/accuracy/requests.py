"""Slow requests, each timed by its client, and a build whose slowest step is known."""
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection

from selftests.accuracy import targets
from selftests.accuracy.judge import Truth
from selftests.accuracy.plants import CALM_S, Plant, Planted
from selftests.accuracy.stage import ON_CLIENT_CPU, ON_SERVER_CPU, Dialogue, Stage, need, punctual
from selftests.accuracy.targets import RedisClient, Target
from selftests.lib.tracing import Word, Workload, scenario, words

FAST_REQUESTS = 30
SLOW_REQUESTS = 3


def timed_ms(request: Callable[[], object]) -> float:
    start_s = time.monotonic()
    request()
    return (time.monotonic() - start_s) * 1000


def among_fast(fast: Callable[[], object], slow: Callable[[], float]) -> float:
    """The longest of a few slow requests, in milliseconds."""
    lengths_ms = []
    for _ in range(SLOW_REQUESTS):
        for _ in range(FAST_REQUESTS):
            fast()
            time.sleep(0.001)
        lengths_ms.append(slow())
    return max(lengths_ms)


def get(port: int, path: str) -> bytes:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path, headers={"Connection": "close"})
        return connection.getresponse().read()
    finally:
        connection.close()


def http_server(*mode: Word) -> Callable[[Stage], Target]:
    def start(stage: Stage) -> Target:
        server = Workload([*ON_SERVER_CPU, *scenario("http_server", *mode)])
        stage.callback(server.kill)
        port = server.facts()["port"]
        return Target(server.pid, stage.new_folder(), lambda: lambda: get(port, "/"), port)
    return start


def nginx_proxy(stage: Stage) -> Target:
    """The master is traced. Its backend is no part of it."""
    backend = http_server("threads")(stage)
    worker = targets.nginx_worker(stage, answer=f"location / {{ proxy_pass http://127.0.0.1:"
                                                f"{backend.port}; }}")
    return replace(worker, traced=("-p", int((worker.folder / "pid").read_text())))


def slow_path(path: str) -> Plant:
    def plant(_: Stage, target: Target) -> Planted:
        fast = target.connect()
        return Planted(lambda: Truth(
            among_fast(fast, lambda: timed_ms(lambda: get(target.port, path))), None))
    return plant


def burst(clients: int) -> Plant:
    """More requests at once than the server can take up."""
    def plant(stage: Stage, target: Target) -> Planted:
        pool = stage.enter_context(ThreadPoolExecutor(clients))

        def one(place: int) -> float:
            time.sleep(0.004 if place else 0)  # the first has left the accept queue by then
            with punctual():
                return timed_ms(lambda: get(target.port, "/report"))
        return Planted(lambda: Truth(
            among_fast(target.connect(), lambda: max(pool.map(one, range(clients)))), None))
    return plant


def psql(stage: Stage, target: Target) -> tuple[Dialogue, int]:
    """A session, and its backend's pid."""
    session = stage.start(*ON_CLIENT_CPU, need("psql"), "-qXAt", "-h", target.folder, "-U",
                          "postgres")
    return session, int(session.ask("select pg_backend_pid();"))


def slow_query(stage: Stage, target: Target) -> Planted:
    session, backend = psql(stage, target)
    query = "select length(factorial(9000)::text);"
    session.ask(query)
    return Planted(lambda: Truth(
        among_fast(target.connect(), lambda: timed_ms(lambda: session.ask(query))), backend))


def row_lock(holding: str) -> Plant:
    """Two sessions update a row that a third has locked, which then runs `holding` and commits."""
    def plant(stage: Stage, target: Target) -> Planted:
        holder, holder_pid = psql(stage, target)
        waiters = [psql(stage, target)[0] for _ in range(2)]
        holder.ask("create table account as select 0 as balance; select 1;")
        update = "update account set balance = balance + 1 returning 1;"
        pool = stage.enter_context(ThreadPoolExecutor(len(waiters)))

        def contend() -> float:
            holder.ask(f"begin; {update}")
            waits = pool.map(lambda waiter: timed_ms(lambda: waiter.ask(update)), waiters)
            if holding:
                holder.ask(holding)
            else:
                time.sleep(CALM_S)
            holder.ask("commit; select 1;")
            return max(waits)
        contend()
        return Planted(lambda: Truth(among_fast(target.connect(), contend), None, holder_pid))
    return plant


def followed_closely(stage: Stage, target: Target,
                     slow: Callable[[], object]) -> Callable[[], float]:
    """Returns what times a slow request among fast ones, with three more sent just after it."""
    others = [target.connect() for _ in range(3)]
    pool = stage.enter_context(ThreadPoolExecutor(len(others)))

    def late(request: Callable[[], object]) -> None:
        time.sleep(0.003)
        request()

    def contend() -> float:
        waits = pool.map(late, others)
        length_ms = timed_ms(slow)
        list(waits)
        return length_ms
    return lambda: among_fast(others[0], contend)


def behind(*command: Word, once: Sequence[Word] = ("PING",)) -> Plant:
    """Three redis clients ask for a key just after another has sent a slow command."""
    def plant(stage: Stage, target: Target) -> Planted:
        slow = RedisClient(stage, target.port)
        slow.call(*once)
        strike = followed_closely(stage, target, lambda: slow.call(*command))
        return Planted(lambda: Truth(strike(), target.pid))
    return plant


MAKEFILE = """program: big.o a.o b.o c.o d.o e.o f.o
\tgcc -shared -o $@ $^
%.o: %.c
\tgcc -O2 -fPIC -c $<
big.o: big.h
big.h:
\tsleep 0.1; touch $@
"""


def build(stage: Stage) -> Target:
    """Only `big.c` takes long to compile, and it must wait for a header."""
    folder = stage.new_folder()
    (folder / "Makefile").write_text(MAKEFILE)
    for name in "abcdef":
        (folder / f"{name}.c").write_text(f"int {name}(int x) {{ return x + 1; }}\n")
    (folder / "big.c").write_text("".join(
        f"int f{i}(int *p, int n) "
        f"{{ int s = {i}; while (n--) s = s * {i + 3} + p[n]; return s; }}\n"
        for i in range(200)))
    timed = 'start=$(date +%s%N); "$@"; echo $(($(date +%s%N) - start)) >"$0.new"; mv "$0.new" "$0"'
    return Target(0, folder, lambda: lambda: None,
                  traced=words("--", "sh", "-c", timed, folder / "took", need("make"),
                               "-sBj8", "-C", folder))


def whole_build(_: Stage, target: Target) -> Planted:
    took = target.folder / "took"

    def strike() -> Truth:
        targets.wait_for(took.exists, "the build's end")
        time.sleep(CALM_S)
        return Truth(int(took.read_text()) / 1e6, None)
    return Planted(strike, lambda: took.unlink(missing_ok=True))
