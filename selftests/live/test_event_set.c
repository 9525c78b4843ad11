/* Perf events that threads inherit, against the running kernel. */
#include "tests/support/unit.h"

#include "record/perf/event_set.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define FREEZES 200
#define LIVING_THREADS 8

/* Shared with the child. */
struct storm {
    atomic_bool may_begin;
    atomic_uint ended_count;
};

struct fixture {
    struct storm *storm;
    pid_t child;
};

/* Its exit, at least, is recorded by any event that it has. */
static void *live_briefly(void *unused)
{
    usleep(1000);
    return unused;
}

static void *make_threads(void *context)
{
    struct storm *storm = context;
    pthread_t threads[LIVING_THREADS];
    for (uint64_t i = 0;; i++) {
        pthread_t *thread = &threads[i % LIVING_THREADS];
        if (i >= LIVING_THREADS && pthread_join(*thread, NULL) == 0)
            storm->ended_count++;
        if (pthread_create(thread, NULL, live_briefly, NULL))
            abort();
    }
    return NULL;
}

/* The maker has inherited its events, so an ioctl on them does not wait for its clones. */
static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->storm =
        mmap(NULL, sizeof(*f->storm), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (f->storm == MAP_FAILED || (f->child = fork()) < 0)
        return -1;
    if (f->child)
        return 0;
    while (!f->storm->may_begin)
        usleep(1000);
    pthread_t maker;
    _exit(pthread_create(&maker, NULL, make_threads, f->storm) || pthread_join(maker, NULL));
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    kill(f->child, SIGKILL);
    waitpid(f->child, NULL, 0);
    munmap(f->storm, sizeof(*f->storm));
    free(f);
    return 0;
}

static void await_threads(const struct storm *storm, uint32_t count)
{
    for (const uint32_t before = storm->ended_count; storm->ended_count - before < count;)
        usleep(100);
}

static size_t count_records_since(struct perf_set *set, uint64_t since_ns)
{
    size_t count = 0;
    vec_foreach(cpu, &set->cpus) {
        perf_ring_begin(&cpu->ring);
        for (struct perf_record record; perf_set_next(set, cpu, &record);)
            count += record.origin.time_ns > since_ns;
    }
    return count;
}

static void a_thread_made_during_a_freeze_does_not_stay_enabled(void **state)
{
    struct fixture *f = *state;
    const struct target target = {.scope = TARGET_TREES};
    const struct source_context context = {.target = &target,
                                           .clock_offset_ns = clock_namespace_offset_ns()};
    const struct perf_set_options options = {
        .what = "switches",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .exclude_kernel = 1,
                 .task = 1},
        .only_pid = (uint32_t)f->child,
        .data_bytes = 64 * KIB,
    };
    struct perf_set set;
    struct error error;
    const int result = perf_set_open(&set, &context, &options, &error);
    if (result == -EACCES && getuid() != 0)
        skip_because(error.message);
    assert_int_equal(result, 0);
    f->storm->may_begin = true;
    for (uint32_t i = 0; i < FREEZES; i++) {
        assert_int_equal(perf_set_start(&set, &error), 0);
        await_threads(f->storm, 2 * LIVING_THREADS + i % LIVING_THREADS);
        perf_set_freeze(&set, CPU_UNKNOWN);
        perf_set_catch_new_threads(&set);
        const uint64_t frozen_ns = clock_now_ns();
        assert_true(count_records_since(&set, 0) > 0);
        await_threads(f->storm, 2 * LIVING_THREADS);
        assert_int_equal(count_records_since(&set, frozen_ns), 0);
    }
    perf_set_close(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_thread_made_during_a_freeze_does_not_stay_enabled, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
