/* Events on every thread and CPU, against the running kernel. */
#include "tests/support/unit.h"

#include "record/perf/event_set.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define TRIALS 150
#define THREADS_BEFORE_CHANGE 50
#define THREADS_AFTER_ENABLING 10
#define MOST_THREADS 300

static const struct perf_set_options RENAMES = {
    .what = "renames",
    .attr = {.type = PERF_TYPE_SOFTWARE,
             .config = PERF_COUNT_SW_DUMMY,
             .exclude_kernel = 1,
             .comm = 1},
    .data_bytes = 64 * KIB,
};

/* Shared with the child. */
struct crowd {
    _Atomic uint32_t count;
    _Atomic bool may_grow;
    int gate[2]; /* closed when the events are disabled */
};

static void *rename_at_gate(void *argument)
{
    const struct crowd *crowd = argument;
    char byte;
    if (read(crowd->gate[0], &byte, 1) == 0)
        prctl(PR_SET_NAME, "late");
    return NULL;
}

static void *make_threads(void *argument)
{
    struct crowd *crowd = argument;
    pthread_t threads[MOST_THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 * KIB);
    uint32_t count = 0;
    for (; crowd->may_grow && count < MOST_THREADS; crowd->count = ++count)
        if (pthread_create(&threads[count], &small, rename_at_gate, crowd))
            abort();
    for (uint32_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return NULL;
}

static _Noreturn void grow(struct crowd *crowd)
{
    pthread_t maker;
    close(crowd->gate[1]);
    while (!crowd->may_grow)
        usleep(100);
    _exit(pthread_create(&maker, NULL, make_threads, crowd) || pthread_join(maker, NULL));
}

static size_t count_renames(struct perf_set *set)
{
    size_t count = 0;
    vec_foreach(cpu, &set->cpus) {
        perf_ring_begin(&cpu->ring);
        for (struct perf_record record; perf_set_next(set, cpu, &record);)
            count += record.type == PERF_RECORD_COMM;
    }
    return count;
}

enum change {
    ENABLING,
    DISABLING
};

static void await_threads(const struct crowd *crowd, uint32_t count)
{
    while (crowd->count < min_u64(count, MOST_THREADS))
        usleep(50);
}

/* Of the renames that a crowd makes at the end, after a change while it grew. */
static size_t count_recorded(struct crowd *crowd, enum change change)
{
    *crowd = (struct crowd){0};
    assert_int_equal(pipe(crowd->gate), 0);
    const pid_t child = fork();
    if (!child)
        grow(crowd);
    struct perf_set_options options = RENAMES;
    options.only_pid = (uint32_t)child;
    const struct target target = {0};
    const struct source_context context = {.target = &target};
    struct perf_set set;
    struct error error;
    const int result = perf_set_open(&set, &context, &options, &error);
    if (!result && change == DISABLING)
        assert_int_equal(perf_set_start(&set, &error), 0);
    crowd->may_grow = true;
    await_threads(crowd, THREADS_BEFORE_CHANGE);
    if (change == DISABLING) {
        perf_set_disable(&set);
    } else if (!result) {
        assert_int_equal(perf_set_start(&set, &error), 0);
        await_threads(crowd, crowd->count + THREADS_AFTER_ENABLING);
    }
    crowd->may_grow = false;
    close(crowd->gate[0]);
    close(crowd->gate[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
    if (result == -EACCES && getuid() != 0)
        skip_because(error.message);
    assert_int_equal(result, 0);
    const size_t count = count_renames(&set);
    perf_set_close(&set);
    return count;
}

static struct crowd *map_crowd(void)
{
    struct crowd *crowd =
        mmap(NULL, sizeof(*crowd), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(crowd, MAP_FAILED);
    return crowd;
}

static void threads_made_while_enabling_are_enabled_too(void **state)
{
    (void)state;
    struct crowd *crowd = map_crowd();
    size_t escapes = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const size_t count = count_recorded(crowd, ENABLING);
        escapes += count != crowd->count;
    }
    assert_int_equal(escapes, 0);
    munmap(crowd, sizeof(*crowd));
}

static void threads_made_while_disabling_are_disabled_too(void **state)
{
    (void)state;
    struct crowd *crowd = map_crowd();
    size_t escapes = 0;
    for (int trial = 0; trial < TRIALS; trial++)
        escapes += count_recorded(crowd, DISABLING) > 0;
    assert_int_equal(escapes, 0);
    munmap(crowd, sizeof(*crowd));
}

/* As in a container that has the capability, but filters the call. */
static bool become_filtered_monitor(void)
{
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog filter = {ARRAY_SIZE(code), code};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    sets[CAP_TO_INDEX(CAP_PERFMON)].permitted = CAP_TO_MASK(CAP_PERFMON);
    sets[CAP_TO_INDEX(CAP_PERFMON)].effective = CAP_TO_MASK(CAP_PERFMON);
    return !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) && !prctl(PR_SET_KEEPCAPS, 1) &&
           !setresuid(NOBODY, NOBODY, NOBODY) && !syscall(SYS_capset, &header, sets);
}

static void cap_perfmon_needs_no_paranoia_below_2(void **state)
{
    (void)state;
    if (getuid() != 0)
        skip_because("changing user needs root");
    struct error *error =
        mmap(NULL, sizeof(*error), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(error, MAP_FAILED);
    const pid_t child = fork();
    if (!child) {
        struct perf_set_options options = RENAMES;
        options.machine_wide = true;
        struct perf_set set;
        _exit(!become_filtered_monitor() ||
              perf_set_open(&set, &(struct source_context){0}, &options, error) != -EPERM);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(strstr(error->message, "allow that call") || strstr(error->message, "paranoid=2"));
    munmap(error, sizeof(*error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_made_while_enabling_are_enabled_too),
        cmocka_unit_test(threads_made_while_disabling_are_disabled_too),
        cmocka_unit_test(cap_perfmon_needs_no_paranoia_below_2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
