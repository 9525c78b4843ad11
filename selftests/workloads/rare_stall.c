/* A busy server, to which each letter on stdin does one thing once. It says when that was. */
#include "selftests/workloads/hog.h"

#include <stdatomic.h>
#include <sys/resource.h>

#define STALL_NS (20 * MS * slowdown())
#define REQUEST_NS (MS / 20 * slowdown())

static _Atomic char order;
static int hog_orders[2];

static void run_at(int priority)
{
    MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = priority}) == 0);
}

static VISIBLE void crunch_numbers(void)
{
    const uint64_t start_ns = now_ns();
    spin_ns(STALL_NS);
    dprintf(STDOUT_FILENO, "{\"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 "}\n", start_ns,
            now_ns());
}

static void start_hog(void)
{
    MUST(pipe(hog_orders) == 0);
    if (!fork_hog())
        return;
    pin_to(0);
    run_at(3);
    for (char byte = 0; read(hog_orders[0], &byte, 1) == 1;)
        crunch_numbers();
    _exit(0);
}

static VISIBLE void await_disk(uint64_t duration_ns)
{
    fact("start_ns", now_ns());
    sleep_ns(duration_ns);
}

static VISIBLE void follow_bad_pointer(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference): the crash is the point
}

static VISIBLE void handle_request(void)
{
    for (const uint64_t end_ns = now_ns() + REQUEST_NS; now_ns() < end_ns;)
        getppid();
    const char what = atomic_exchange(&order, 0);
    if (what == 's')
        MUST(write(hog_orders[1], "", 1) == 1);
    if (what == 'w')
        await_disk(STALL_NS);
    if (what == 'h')
        await_disk(3600000 * MS);
    if (what == 'c')
        follow_bad_pointer();
}

/* In real time, so that nothing but the hog stalls it. */
static VISIBLE void *serve(void *unused)
{
    name_thread("worker");
    pin_to(0);
    run_at(1);
    fact("worker_tid", (uint64_t)gettid());
    fact("ready", 1);
    /* An even beat can fall into step with the sampling timer, which then never finds it running.
     */
    for (uint64_t random = 1;; random = random * 48271 % INT32_MAX) {
        handle_request();
        sleep_ns(REQUEST_NS + random % (2 * REQUEST_NS));
    }
    return unused;
}

static void busy_server(uint64_t unused)
{
    (void)unused;
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    start_hog();
    start_thread(serve, NULL);
    run_at(4);
    for (char letter = 0; read(STDIN_FILENO, &letter, 1) == 1;)
        order = letter;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"busy-server", busy_server}, {NULL, NULL}};
    return run_scenario(scenarios, argc, argv);
}
