/* Threads whose scheduler states are known, from their own clocks or from the kernel's counters. */
#include "selftests/workloads/workload.h"

#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define STACK_BYTES 65536
#define NAPS 4

static pthread_barrier_t start;
static atomic_bool is_over;
/* How long a thread had waited for a CPU, by the kernel's count, just after at_ns. */
static struct count {
    uint64_t tid;
    uint64_t at_ns;
    uint64_t queued_ns;
} * counts;

static uint64_t own_queued_ns(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    MUST(file && fgets(line, sizeof(line), file));
    fclose(file);
    return strtoull(strchr(line, ' '), NULL, 10);
}

static void *spin(void *nth)
{
    name_thread("spinner");
    pin_to((uint32_t)(uintptr_t)nth);
    while (!is_over)
        spin_ns(MS);
    return NULL;
}

static void *nap(void *nth)
{
    name_thread("sleeper");
    pthread_barrier_wait(&start);
    for (uint32_t i = 0; i < NAPS; i++)
        sleep_ns(200 * MS + (uintptr_t)nth * 7919 % 3000 * MS / 10);
    struct count *count = &counts[(uintptr_t)nth];
    count->tid = (uint64_t)gettid();
    count->at_ns = now_ns();
    count->queued_ns = own_queued_ns();
    return NULL;
}

/* Threads that sleep on timers, and a spinner on each CPU. */
static void sleepers(uint64_t count)
{
    MUST(count > 0);
    pthread_t *threads = calloc(count, sizeof(*threads));
    MUST(counts = calloc(count, sizeof(*counts)));
    pthread_attr_t small;
    MUST(threads && !pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, STACK_BYTES));
    MUST(pthread_barrier_init(&start, NULL, (unsigned)count + 1) == 0);
    for (uintptr_t i = 0; i < count; i++)
        MUST(pthread_create(&threads[i], &small, nap, (void *)i) == 0);
    pthread_barrier_wait(&start);
    cpu_set_t allowed;
    MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    for (uintptr_t i = 0; i < (uintptr_t)CPU_COUNT(&allowed); i++)
        start_thread(spin, (void *)i);
    for (uint64_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    is_over = true;
    free(threads);
    for (uint64_t i = 0; i < count; i++) {
        fact("tid", counts[i].tid);
        fact("counted_at_ns", counts[i].at_ns);
        fact("queued_ns", counts[i].queued_ns);
    }
}

static void *sleep_for_ever(void *unused)
{
    for (;;)
        sleep_ns(3600000 * MS);
    return unused;
}

static void *wait_on_futex(void *unused)
{
    pthread_barrier_wait(&start);
    return unused;
}

/* One thread runs, and the others wait for a timer, a futex and a pipe. */
static void mixed(uint64_t unused)
{
    (void)unused;
    MUST(pthread_barrier_init(&start, NULL, 2) == 0);
    start_thread(spin, NULL);
    start_thread(sleep_for_ever, NULL);
    start_thread(wait_on_futex, NULL);
    await_tracer();
}

static void asleep(uint64_t unused)
{
    (void)unused;
    fact("ready", 1);
    sleep_for_ever(NULL);
}

static void debug(uint64_t tid)
{
    MUST(ptrace(PTRACE_SEIZE, (pid_t)tid, NULL, NULL) == 0);
    MUST(ptrace(PTRACE_INTERRUPT, (pid_t)tid, NULL, NULL) == 0);
    MUST(waitpid((pid_t)tid, NULL, __WALL) > 0);
    await_tracer();
}

static void spin_as(int policy, int priority, const char *name)
{
    MUST(sched_setscheduler(0, policy, &(struct sched_param){.sched_priority = priority}) == 0);
    fact(name, now_ns());
    spin_ns(60 * MS * (slowdown() > 1 ? 4 : 1));
}

/* Nothing makes it leave the CPU as it changes. */
static void turn_real_time(uint64_t unused)
{
    (void)unused;
    await_tracer();
    spin_as(SCHED_OTHER, 0, "normal_ns");
    spin_as(SCHED_FIFO, 10, "fifo_ns");
    spin_as(SCHED_RR, 5, "round_robin_ns");
}

/* Makes syscalls flat out. */
static void flood(uint64_t unused)
{
    (void)unused;
    await_tracer();
    for (const uint64_t end_ns = now_ns() + 600 * MS; now_ns() < end_ns;)
        getppid();
    await_tracer();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"sleepers", sleepers},
                                                {"mixed", mixed},
                                                {"asleep", asleep},
                                                {"debug", debug},
                                                {"turn-real-time", turn_real_time},
                                                {"flood", flood},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
