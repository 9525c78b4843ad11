"""What `make accuracy` plants, and what the report must then say."""
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selftests.accuracy import (go, inlined, kernel_waits, node, plants, python, requests,
                                services, targets)
from selftests.accuracy.stage import Stage


@dataclass(frozen=True)
class Case:
    name: str
    target: Callable[[Stage], targets.Target]
    plant: plants.Plant
    # Patterns for the verdict and for the first screen. The plant knows the tids and the length.
    says: Sequence[str] = ()
    shows: Sequence[str] = ()


LUA_LOOP = plants.slow_command("EVAL", targets.LUA_LOOP, 0, 500_000)
IN_LUA = r"eval\w*Command|lua\w+"
KEYS = plants.slow_command("KEYS", "*?*?*x", once=("DEBUG", "POPULATE", 800_000))
HUGE_VALUE = plants.slow_command("SETRANGE", "huge", 128 << 20, "x",
                                 before=[("DEL", "huge"), ("MEMORY", "PURGE")])

CASES = [
    Case("cpu_contention/redis", targets.busy_redis, plants.greedy_neighbour,
         says=["redis-server", "cpu_contention", "sha256sum"]),
    Case("rt_preemption/nginx", targets.nginx_worker, plants.real_time_neighbour,
         says=["nginx", "rt_preemption", "sha256sum"]),
    Case("throttled/redis", targets.redis_under_a_quota, plants.full_load,
         says=["redis-server", "throttled"], shows=[r"hybridtrace-\w+"]),
    Case("waker_delayed/redis-cli", targets.redis_cli, plants.real_time_neighbour,
         says=["redis-cli", "waker_delayed", "sha256sum"], shows=["redis-server"]),
    Case("lock_wait/python-flock", targets.python_journal, plants.file_lock_holder,
         says=["python3", "lock_wait"], shows=["flock"]),
    Case("lock_wait/convoy", targets.convoy, plants.long_mutex_hold,
         says=["reader", "look_up_row", "lock_wait", "compactor", "compact_table"]),
    Case("lock_wait/inlined-c++", inlined.mutex_in("inlined_cxx"), plants.long_mutex_hold,
         says=inlined.SAYS),
    Case("lock_wait/inlined-rust", inlined.mutex_in("inlined_rust"), plants.long_mutex_hold,
         says=inlined.SAYS),
    Case("lock_wait/mmap_lock", kernel_waits.address_space, kernel_waits.long_populate,
         says=["waiter", "make_buffer", "lock_wait", "mmap_lock", "holder", "load_table"]),
    Case("disk_io/redis", targets.durable_redis, plants.dirty_log,
         says=["redis-server", "disk_io", "flushAppendOnlyFile"], shows=["fdatasync"]),
    Case("disk_io/redis-iops-limit", targets.writing_redis, plants.iops_limit,
         says=["redis-server", "disk_io", "wiops|write_iops_device", "25 IOPS"],
         shows=[r"hybridtrace-\w+; throttled", r"try +raise(?!.*faster)"]),
    Case("disk_io/redis-beside-dd", targets.writing_redis, plants.bulk_writer,
         says=["redis-server", "disk_io", "dd"], shows=["in the device"]),
    Case("page_faults/redis", targets.redis, HUGE_VALUE,
         says=["redis-server", "page_faults"], shows=["setrangeCommand"]),
    Case("page_faults/redis-memory-limit", kernel_waits.limited_redis, kernel_waits.full_cgroup,
         says=["redis-server", "page_faults", r"memory\.(max|limit_in_bytes)\s+of\s+96\.0\s+MiB"],
         shows=["setrangeCommand", r"hybridtrace-\w+"]),
    Case("interrupts/redis", targets.busy_redis, plants.timer_storm,
         says=["redis-server", "interrupts"], shows=[r"\w*timer"]),

    Case("stopped/nginx-sigstop", targets.nginx_worker, plants.sigstop, says=["nginx", "stopped"]),
    Case("stopped/postgres-ptrace", targets.postgres_backend, plants.debugger,
         says=["postgres", "stopped"]),
    Case("stopped/redis-freezer-v1", targets.redis, plants.freezer(1),
         says=["redis-server", "stopped"]),
    Case("stopped/redis-freezer-v2", targets.redis, plants.freezer(2),
         says=["redis-server", "stopped"]),

    Case("long_command/redis-keys", targets.redis, KEYS,
         says=["redis-server", r"keysCommand|stringmatchlen\w*"], shows=["keysCommand"]),
    Case("long_command/redis-lua-amid-noise", targets.redis, plants.amid_light_noise(LUA_LOOP),
         says=["redis-server", IN_LUA]),

    Case("service/postgres-quota", services.postgres_under_a_quota, services.pgbench("-c", 4),
         says=["postgres", "throttled"], shows=[r"hybridtrace-\w+"]),
    Case("service/postgres-quota-reconnecting", services.postgres_under_a_quota,
         services.pgbench("-C"), says=["postgres", "throttled"], shows=[r"hybridtrace-\w+"]),
    Case("service/nginx-workers", services.nginx, plants.real_time_neighbour,
         says=["nginx", "rt_preemption", "sha256sum"]),
    Case("service/nginx-cgroup", services.by_cgroup(services.nginx), plants.real_time_neighbour,
         says=["nginx", "rt_preemption", "sha256sum"]),
    Case("service/nginx-all", services.among_all(services.nginx), plants.real_time_neighbour,
         says=["nginx", "rt_preemption", "sha256sum"]),

    Case("request/nginx-backend-sleeps", requests.nginx_proxy, requests.slow_path("/sleep"),
         says=["Requests", r"timer: http_server \(\d+\) slept in retry_backoff"]),
    Case("request/nginx-backend-computes", requests.nginx_proxy, requests.slow_path("/compute"),
         says=["Requests", r"running: http_server \(\d+\) ran in compute_digest"]),
    Case("request/postgres-row-lock", targets.postmaster,
         requests.row_lock("select pg_sleep(0.1), 1;"),
         says=["Requests", "lock_wait", "SELECT", "slept in pg_sleep", "ProcSleep"]),
    Case("request/postgres-idle-in-transaction", targets.postmaster, requests.row_lock(""),
         says=["Requests", "lock_wait", "idle in transaction", "waited for its client"]),
    Case("request/postgres-slow-query", targets.postmaster, requests.slow_query,
         says=["Requests", "running: postgres", "numeric_fac"]),
    Case("request/redis-debug-sleep", targets.redis, requests.behind("DEBUG", "SLEEP", 0.08),
         says=["Requests", r"queued: redis-server .*? slept in debugCommand"]),
    Case("request/redis-keys", targets.redis,
         requests.behind("KEYS", "*?*?*x", once=("DEBUG", "POPULATE", 200_000)),
         says=["Requests", r"queued: redis-server .*? ran", "keysCommand"]),
    Case("request/small-pool", requests.http_server("pool", 2), requests.burst(10),
         says=["Requests", r"queued: worker \(\d+\) slept in load_report"]),
    Case("request/full-accept-queue", requests.http_server("serial", 4), requests.burst(6),
         says=["Requests", r"queued: http_server .*? slept in load_report"],
         shows=["accept queue was full"]),
    Case("command/parallel-make", requests.build, requests.whole_build,
         says=[r"of that: cc1 big\.c"], shows=[r"sleep 0\.1 .* cc1 big\.c"]),

    Case("python/gil", python.shop(), python.command("gil"),
         says=["answer_query", "gil", "rebuild_index"]),
    Case("python/gil-holder-preempted", python.shop(), python.preempted_holder,
         says=["answer_query", "gil", "held the GIL and"], shows=["rebuild_index", "SCHED_FIFO"]),
    Case("python/lock", python.shop(), python.command("lock"),
         says=["look_up_row", "lock_wait", "compact_table"]),
    Case("python/collector", python.shop(), python.command("collection", prepared_by="stock"),
         says=["add_products", "runtime_pause", "garbage collection"]),
    Case("python/asyncio-task", python.shop("event_loop"), python.command("refresh"),
         says=["fetch_price", "event loop"], shows=["refresh_prices"]),
    Case("python/request-gil", python.shop("threads"), python.requests_during_reindex,
         says=["Requests", "gil", "serve_client", "rebuild_index"]),
    Case("python/request-asyncio", python.shop("event_loop"),
         python.requests_behind_a_blocking_call,
         says=["Requests", r"queued: .*? slept in fetch_price", "event loop"]),
    Case("python/request-callee", python.behind_nginx, requests.slow_path("/price"),
         says=["Requests", r"timer: python3 .*? slept in fetch_price"]),
    Case("python/idle", python.shop(), python.waits_for_work),
    Case("node/blocked-loop", node.shop(), node.blocked_loop,
         says=["Requests", r"queued: [^:]*? ran in rankProducts", "event loop"]),
    Case("node/blocking-call", node.shop(), node.blocking_call,
         says=["Requests", "queued", "convertImage blocked the event loop"]),
    Case("node/full-pool", node.shop(pool_size=1), node.full_pool,
         says=["Requests", "queued", "libuv's thread pool"], shows=["UV_THREADPOOL_SIZE"]),
    Case("node/full-pool-on-one-cpu", node.shop(), node.full_pool,
         says=["Requests", "cpu_contention", "libuv's thread pool"]),
    Case("node/garbage-collection", node.shop("--expose-gc"), node.collection,
         says=["Requests", "runtime_pause", "full garbage collection", "dropCaches"]),

    Case("go/mutex-holder-runs", go.shop(2), go.slow_path("/contend?60"),
         says=["Requests", r"ran in main\.rebuildIndex"], shows=["goroutines parking"]),
    Case("go/handler-sleeps", go.shop(2), go.slow_path("/checkout?60"),
         says=["Requests", "timer", "parked its goroutine"]),
    Case("go/gc-assist", go.shop(1), go.slow_path("/batch", once="/fill?21"),
         says=["Requests", "runtime_pause", "GC assist", r"main\.loadBatch"]),
    Case("go/stop-the-world", go.shop(2), go.slow_path("/stop", once="/snapshot?512"),
         says=["Requests", "runtime_pause", r"main\.copySnapshot"],
         shows=["ReadMemStats", r"main\.reportMemory"]),

    Case("idle/redis", targets.redis, plants.no_load),
    Case("idle/nginx", targets.nginx_worker, plants.no_load),
    Case("idle/nginx-workers", services.nginx, plants.no_load),
    Case("idle/postgres-cgroup", services.by_cgroup(targets.postmaster), plants.no_load),
    Case("idle/nginx-all", services.among_all(services.nginx), plants.no_load),
    Case("idle/postmaster", targets.postmaster, plants.no_load),
    Case("idle/python-pool", targets.python_pool, plants.no_load),
    Case("idle/node", targets.node, plants.no_load),
    Case("idle/java", targets.java, plants.no_load),
    Case("idle/go", go.shop(2), plants.no_load),
    Case("healthy/go", go.shop(2), plants.light_load),
    Case("healthy/redis", targets.redis, plants.light_load),
    Case("healthy/nginx-proxy", requests.nginx_proxy, plants.light_load),
    Case("healthy/postgres", targets.postgres_backend, plants.light_load),
    Case("healthy/python-pool", targets.python_pool, plants.light_load),
]
