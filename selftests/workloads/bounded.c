/* Requests that a function and two USDT marks bound, with times on either side of each bound. */
#include "selftests/workloads/workload.h"

#include <setjmp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier) */
#include <sys/sdt.h>

#define ORDERS 10
#define FAILING_ORDER 3
#define SLOW_ORDER 7
#define SLOW_NS (60 * MS)

/* As in PostgreSQL, a mark is skipped unless a tracer has raised its semaphore. */
__attribute__((section(".probes"))) volatile uint16_t shop_order__start_semaphore;
__attribute__((section(".probes"))) volatile uint16_t shop_order__done_semaphore;

static jmp_buf failure;
static uint64_t began_ns, ending_ns;
static bool may_fail; /* not in a child, which gets the breakpoint on longjmp a little late */
static int backend_fd = -1;

VISIBLE static void wait_for_stock(void)
{
    sleep_ns(SLOW_NS);
}

VISIBLE static void fill_order(uint32_t order)
{
    char byte = (char)order;
    began_ns = now_ns();
    if (backend_fd >= 0)
        MUST(write(backend_fd, &byte, 1) == 1 && read(backend_fd, &byte, 1) == 1);
    else if (order == SLOW_ORDER)
        wait_for_stock();
    ending_ns = now_ns();
    if (may_fail && order == FAILING_ORDER)
        longjmp(failure, 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): the inner call is no request */
VISIBLE static void take_order(uint32_t order, bool is_inner)
{
    if (is_inner) {
        fill_order(order);
        return;
    }
    if (shop_order__start_semaphore)
        DTRACE_PROBE1(shop, order__start, order);
    take_order(order, true);
    if (shop_order__done_semaphore)
        DTRACE_PROBE(shop, order__done);
}

VISIBLE static bool try_order(uint32_t order)
{
    if (setjmp(failure))
        return false;
    take_order(order, false);
    return true;
}

static void take_orders(void)
{
    for (uint32_t order = 0; order < ORDERS; order++) {
        const uint64_t before_ns = now_ns();
        const bool is_done = try_order(order);
        dprintf(STDOUT_FILENO,
                "{\"tid\": %d, \"is_done\": %d, \"is_slow\": %d, \"before_ns\": %" PRIu64
                ", \"began_ns\": %" PRIu64 ", \"ending_ns\": %" PRIu64 ", \"after_ns\": %" PRIu64
                "}\n",
                gettid(), is_done, order == SLOW_ORDER, before_ns, began_ns, ending_ns, now_ns());
    }
}

/* A child that is older than the tracer, itself, and then `young_count` new children. */
static void family(uint64_t young_count)
{
    int gate[2];
    char byte = 0;
    MUST(pipe(gate) == 0);
    if (fork() == 0) {
        close(gate[1]);
        if (read(gate[0], &byte, 1) == 1)
            take_orders();
        _exit(0);
    }
    await_tracer();
    MUST(write(gate[1], &byte, 1) == 1);
    may_fail = true;
    take_orders();
    may_fail = false;
    for (uint64_t i = 0; i < young_count; i++) {
        if (fork() == 0) {
            take_orders();
            _exit(0);
        }
    }
    while (wait(NULL) > 0) {
    }
}

/* For each byte on stdin, says whether the marks are switched on. */
static void idle(uint64_t unused)
{
    (void)unused;
    fact("ready", 1);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1;)
        fact("semaphores", (uint64_t)shop_order__start_semaphore + shop_order__done_semaphore);
}

static PART_OF_CALLER void serve_stock(int listener)
{
    const int fd = accept(listener, NULL, NULL);
    for (char byte = 0; read(fd, &byte, 1) == 1;) {
        if (byte % 3 == 1)
            wait_for_stock();
        MUST(write(fd, &byte, 1) == 1);
    }
}

/* Each order asks a child over a Unix socket, and every third answer is slow. */
static void with_backend(uint64_t unused)
{
    (void)unused;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size_bytes = sizeof(address);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr *)&address, sizeof(address.sun_family)) == 0);
    MUST(getsockname(listener, (struct sockaddr *)&address, &size_bytes) == 0);
    MUST(listen(listener, 1) == 0);
    const pid_t backend = fork();
    if (backend == 0) {
        serve_stock(listener);
        _exit(0);
    }
    fact("backend", (uint64_t)backend);
    backend_fd = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(connect(backend_fd, (struct sockaddr *)&address, size_bytes) == 0);
    await_tracer();
    take_orders();
    take_orders();
    /* The backend's code can be named only while it lives. */
    fact("served", 1);
    char byte = 0;
    MUST(read(STDIN_FILENO, &byte, 1) >= 0);
    close(backend_fd);
    wait(NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"family", family}, {"idle", idle}, {"with-backend", with_backend}, {0}};
    return run_scenario(scenarios, argc, argv);
}
