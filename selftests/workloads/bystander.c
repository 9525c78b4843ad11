/* Measures how long the machine keeps a thread from running. */
#include "workload.h"

#define PERIOD_NS 500000
#define STACK_BYTES (64 * 1024)

struct watcher {
    pthread_t thread;
    uint32_t nth_cpu;
    bool is_real_time;
    uint64_t worst_ns;
};

static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    pin_to(watcher->nth_cpu);
    if (watcher->is_real_time)
        MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0);
    for (;;) {
        const uint64_t due_ns = now_ns() + PERIOD_NS;
        sleep_ns(PERIOD_NS);
        const uint64_t late_ns = now_ns() - due_ns;
        if (late_ns > __atomic_load_n(&watcher->worst_ns, __ATOMIC_RELAXED))
            __atomic_store_n(&watcher->worst_ns, late_ns, __ATOMIC_RELAXED);
    }
    return NULL;
}

/* For each byte on stdin, prints the latest wake-up on any CPU since the byte before. */
static void watch_every_cpu(bool is_real_time)
{
    static struct watcher watchers[CPU_SETSIZE];
    cpu_set_t allowed;
    MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    const uint32_t count = (uint32_t)CPU_COUNT(&allowed);
    pin_to(0);
    for (uint32_t i = 0; i < count; i++) {
        watchers[i] = (struct watcher){.nth_cpu = i, .is_real_time = is_real_time};
        watchers[i].thread = start_thread(watch, &watchers[i]);
    }
    MUST(sched_setaffinity(0, sizeof(allowed), &allowed) == 0);
    fact("ready", 1);
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        uint64_t worst_ns = 0;
        for (uint32_t i = 0; i < count; i++) {
            const uint64_t late_ns =
                __atomic_exchange_n(&watchers[i].worst_ns, 0, __ATOMIC_RELAXED);
            worst_ns = late_ns > worst_ns ? late_ns : worst_ns;
        }
        fact("worst_ns", worst_ns);
    }
}

static void real_time(uint64_t unused)
{
    (void)unused;
    watch_every_cpu(true);
}

/* Each has a period of its own, so that they do not wake in crowds. */
static void *doze(void *number)
{
    for (;;)
        sleep_ns(500 * MS + (uintptr_t)number * 7919 % 1000 * MS);
    return NULL;
}

/* The watchers are ordinary threads, among so many others that wake about once a second. */
static void among_threads(uint64_t count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (uintptr_t i = 0; i < count; i++)
        MUST(pthread_create(&(pthread_t){0}, &small, doze, (void *)i) == 0);
    watch_every_cpu(false);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"real-time", real_time}, {"among-threads", among_threads}, {0}};
    return run_scenario(scenarios, argc, argv);
}
