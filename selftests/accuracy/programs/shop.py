"""A Python service in which each kind of trouble has functions of its own. Runs on 3.9 and later.

Each line on stdin names a command, whose answer is a line of numbers.
"""
import asyncio
import cProfile
import gc
import json
import os
import pstats
import queue
import socket
import sys
import threading
import time
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

TROUBLE_S = 0.1
CPUS = sorted(os.sched_getaffinity(0))
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
ORDER = {"items": [{"name": f"item {i}", "price": i / 3} for i in range(40)]}

pool = ThreadPoolExecutor(2)
table_lock = threading.Lock()
catalog: list[object] = []


def terms_within(duration_s: float) -> int:
    start_s = time.thread_time()
    sum(range(500_000))
    return int(500_000 * duration_s / (time.thread_time() - start_s))


TERMS = terms_within(TROUBLE_S)


def rebuild_index(after_s: float) -> int:
    """One call of a built-in, which never lets go of the GIL."""
    os.sched_setaffinity(0, CPUS[:1])
    time.sleep(after_s)
    sum(range(TERMS))
    return threading.get_native_id()


def answer_query() -> int:
    """By how many nanoseconds it overslept."""
    os.sched_setaffinity(0, CPUS[-1:])
    start_ns = time.monotonic_ns()
    time.sleep(0.02)
    return time.monotonic_ns() - start_ns - 20_000_000


def gil() -> list[int]:
    holder = pool.submit(rebuild_index, 0.015)
    return [answer_query(), threading.get_native_id(), holder.result()]


def reindex() -> list[int]:
    pool.submit(rebuild_index, 0.002)
    return []


def compact_table(is_locked: threading.Event) -> int:
    with table_lock:
        is_locked.set()
        time.sleep(TROUBLE_S)
    return threading.get_native_id()


def look_up_row() -> int:
    start_ns = time.monotonic_ns()
    with table_lock:
        return time.monotonic_ns() - start_ns


def lock() -> list[int]:
    is_locked = threading.Event()
    holder = pool.submit(compact_table, is_locked)
    is_locked.wait()
    return [look_up_row(), threading.get_native_id(), holder.result()]


def stock() -> list[int]:
    """Makes objects that the next collection has to visit, in an order that defeats the cache."""
    gc.disable()
    count = 600_000
    rows: list[list[object]] = [[] for _ in range(count)]
    for i, row in enumerate(rows):
        row.append(rows[i * 104_729 % count])
    catalog.append(rows)
    return []


def add_products() -> None:
    gc.enable()
    catalog.append([[i] for i in range(5000)])


def collection() -> list[int]:
    times_ns: list[int] = []
    gc.callbacks.append(lambda phase, info: times_ns.append(time.monotonic_ns()))
    add_products()
    gc.callbacks.clear()
    longest_ns = max(end - start for start, end in zip(times_ns[::2], times_ns[1::2]))
    gc.freeze()
    return [longest_ns, threading.get_native_id(), 0]


def wait_for_work() -> list[int]:
    """Sleeps in each way that is idleness, until another thread has had a nap."""
    jobs: queue.Queue[int] = queue.Queue()
    simple_jobs: queue.SimpleQueue[int] = queue.SimpleQueue()
    event, semaphore = threading.Event(), threading.Semaphore(0)
    ways: list[tuple[Callable[[], object], Callable[[], object]]] = [
        (jobs.get, lambda: jobs.put(1)), (simple_jobs.get, lambda: simple_jobs.put(1)),
        (event.wait, event.set), (semaphore.acquire, semaphore.release)]
    for wait, end in ways:
        timer = threading.Timer(0.02, end)
        timer.start()
        wait()
        timer.join()
    napper = threading.Thread(target=time.sleep, args=[0.02])
    napper.start()
    napper.join()
    pool.submit(time.sleep, 0.02).result()
    return []


# ---- Work on a CPU ----

def add_up(count: int) -> int:
    total = 0
    for i in range(count):
        total += i * i
    return total


def price_order(rounds: int) -> None:
    add_up(1500 * rounds)


def encode_order(rounds: int) -> None:
    for _ in range(rounds):
        zlib.compress(json.dumps(ORDER).encode())


def größe(item: int) -> int:
    return -item * item


def rank_orders(rounds: int) -> None:
    sorted(range(150 * rounds), key=größe)


def serve_orders(duration_s: float) -> None:
    end_s = time.thread_time() + duration_s
    while time.thread_time() < end_s:
        price_order(7)
        encode_order(3)
        rank_orders(2)


def profile() -> list[int]:
    """The nanoseconds that Python's own profiler gives each part of serve_orders."""
    profiler = cProfile.Profile(time.thread_time_ns, 1e-9)
    profiler.runcall(serve_orders, 0.5)
    parts = pstats.Stats(profiler).get_stats_profile().func_profiles
    return [int(parts[name].cumtime * 1e9)
            for name in ("price_order", "encode_order", "rank_orders")]


def fork() -> list[int]:
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside idle threads
    child = os.fork()
    if not child:
        serve_orders(0.1)
        sys.stdin.readline()  # it must live until its names have been read
        os._exit(0)
    os.write(1, f"{child}\n".encode())
    os.waitpid(child, 0)
    return []


def spin() -> list[int]:
    print(flush=True)
    serve_orders(60)
    return []


# ---- Servers ----

def fetch_price() -> None:
    time.sleep(TROUBLE_S)


def handle(request: bytes) -> bytes:
    if b"/price" in request:
        fetch_price()
    elif b"/order" in request:
        encode_order(1)
    return REPLY


def serve_client(connection: socket.socket) -> None:
    with connection, suppress(ConnectionError):
        while request := connection.recv(4096):
            connection.sendall(handle(request))


def accept_clients(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=serve_client, args=[listener.accept()[0]], daemon=True).start()


def threads() -> list[int]:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept_clients, args=[listener], daemon=True).start()
    return [listener.getsockname()[1]]


async def serve_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while request := await reader.read(4096):
            writer.write(handle(request))
    writer.close()


async def refresh_prices() -> int:
    start_ns = time.monotonic_ns()
    fetch_price()
    return time.monotonic_ns() - start_ns


loop = asyncio.new_event_loop()
loop_thread = threading.Thread(target=loop.run_forever, daemon=True)


def event_loop() -> list[int]:
    server = loop.run_until_complete(asyncio.start_server(serve_stream, "127.0.0.1", 0))
    loop_thread.start()
    return [server.sockets[0].getsockname()[1]]


def refresh() -> list[int]:
    blocked_ns = asyncio.run_coroutine_threadsafe(refresh_prices(), loop).result()
    return [blocked_ns, loop_thread.native_id or 0, 0]


def main() -> None:
    list(pool.map(time.sleep, [0.01, 0.01]))  # starts its threads
    for line in sys.stdin:
        print(*(globals()[line.strip()]() if line.strip() else []), flush=True)


if __name__ == "__main__":
    main()
