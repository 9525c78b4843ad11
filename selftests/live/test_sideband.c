/*
 * The sideband source against the running kernel. The capture and the code tracker are replaced,
 * at link time, by a log of what they are told.
 */
#include "tests/support/unit.h"

#include "base/string_pool.h"
#include "perf/ring.h"
#include "record/perf/sideband.h"

#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534
#define NAPS 50
#define CROWD_THREADS 300
#define FLOOD_RENAMES 60000

struct capture_writer {
    VEC(struct event) events;
    struct string_pool texts;
};

struct code_tracker {
    uint32_t pid; /* the only process that is logged */
    char log[64]; /* a letter for each kind of call */
    uint64_t latest_ns;
    bool identified_libc;
};

struct fixture {
    struct capture_writer capture;
    struct code_tracker code;
    struct target target;
    struct source_context context;
    struct source *source;
    bool is_on_threads;
    pid_t child;
    int gate[2];  /* the child reads a byte before it acts */
    int ready[2]; /* and writes one when it may be attached to */
};

void capture_add_event(struct capture_writer *writer, const struct event *event)
{
    struct event *copy = vec_add(&writer->events);
    *copy = *event;
    if (event->text)
        copy->text = string_pool_add(&writer->texts, event->text, strlen(event->text));
}

static void log_call(struct code_tracker *tracker, uint32_t pid, char letter, uint64_t time_ns)
{
    const size_t length = strlen(tracker->log);
    if (pid != tracker->pid)
        return;
    assert_true(time_ns >= tracker->latest_ns && length + 1 < sizeof(tracker->log));
    tracker->latest_ns = time_ns;
    if (!length || tracker->log[length - 1] != letter)
        tracker->log[length] = letter;
}

void code_tracker_follow(struct code_tracker *tracker, uint32_t pid)
{
    log_call(tracker, pid, 'F', tracker->latest_ns);
}

void code_tracker_follow_lazily(struct code_tracker *tracker, uint32_t pid)
{
    log_call(tracker, pid, 'L', tracker->latest_ns);
}

void code_tracker_unfollow(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    log_call(tracker, pid, 'U', time_ns);
}

void code_tracker_follow_from_exec(struct code_tracker *tracker, uint32_t pid)
{
    log_call(tracker, pid, 'E', 0);
}

void code_tracker_follow_children(struct code_tracker *tracker)
{
    log_call(tracker, tracker->pid, 'C', 0);
}

void code_tracker_map(struct code_tracker *tracker, const struct code_mapping *mapping)
{
    log_call(tracker, mapping->pid, 'm', mapping->time_ns);
    if (mapping->pid == tracker->pid && strstr(mapping->path, "/libc.so"))
        tracker->identified_libc = mapping->build_id.size_bytes || mapping->inode;
}

void code_tracker_fork(struct code_tracker *tracker, uint32_t parent_pid, uint32_t child_pid,
                       uint64_t time_ns)
{
    (void)child_pid;
    log_call(tracker, parent_pid, 'f', time_ns);
}

void code_tracker_exec(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    log_call(tracker, pid, 'e', time_ns);
}

void code_tracker_lose(struct code_tracker *tracker, uint64_t start_ns, uint64_t end_ns)
{
    (void)tracker;
    assert_true(start_ns <= end_ns);
}

void code_tracker_recover(struct code_tracker *tracker)
{
    (void)tracker;
}

void code_tracker_exit(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    log_call(tracker, pid, 'x', time_ns);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->context = (struct source_context){.target = &f->target,
                                         .capture = &f->capture,
                                         .code = &f->code,
                                         .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                                         .clock_offset_ns = clock_namespace_offset_ns()};
    return pipe(f->gate) || pipe(f->ready);
}

static int set_up_on_threads(void **state)
{
    const int result = set_up(state);
    ((struct fixture *)*state)->is_on_threads = true;
    return result;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    const int result = seteuid(getuid());
    if (f->child) {
        kill(f->child, SIGKILL);
        waitpid(f->child, NULL, 0);
    }
    if (f->source)
        f->source->ops->free(f->source);
    for (size_t i = 0; i < 2; i++) {
        close(f->gate[i]);
        close(f->ready[i]);
    }
    close(f->context.epoll_fd);
    vec_fini(&f->capture.events);
    string_pool_fini(&f->capture.texts);
    vec_fini(&f->target.pids);
    free(f);
    return result;
}

static void pass_byte(int fd, bool writing)
{
    char byte = 0;
    if ((writing ? write(fd, &byte, 1) : read(fd, &byte, 1)) != 1)
        abort();
}

static void await_attach(const struct fixture *f)
{
    pass_byte(f->ready[1], true);
    pass_byte(f->gate[0], false);
}

static void spawn(struct fixture *f, void (*body)(struct fixture *))
{
    f->child = fork();
    assert_true(f->child >= 0);
    if (!f->child) {
        prctl(PR_SET_NAME, "subject");
        body(f);
        _exit(0);
    }
    *vec_add(&f->target.pids) = f->code.pid = (uint32_t)f->child;
    pass_byte(f->ready[0], false);
}

/* Without these two capabilities, root's events are on threads like anybody's. */
static void set_privileged(bool is_privileged)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3];
    assert_int_equal(syscall(SYS_capget, &header, data), 0);
    data[0].effective = data[0].permitted & ~(is_privileged ? 0U : CAP_TO_MASK(CAP_SYS_ADMIN));
    data[1].effective = data[1].permitted & ~(is_privileged ? 0U : CAP_TO_MASK(CAP_PERFMON));
    assert_int_equal(syscall(SYS_capset, &header, data), 0);
}

static void attach(struct fixture *f, bool with_threads)
{
    struct error error;
    const struct sideband_options options = {with_threads};
    set_privileged(!f->is_on_threads);
    const int result = sideband_new(&f->context, &options, &f->source, &error);
    set_privileged(true);
    if (result == -EACCES && getuid() != 0)
        skip_because(error.message);
    assert_int_equal(result, 0);
    assert_int_equal(f->source->ops->start(f->source, &error), 0);
}

static void finish(struct fixture *f)
{
    f->source->ops->stop(f->source);
    f->source->ops->finish(f->source);
}

static void run_to_exit(struct fixture *f, bool draining)
{
    pass_byte(f->gate[1], true);
    int status = -1;
    while (waitpid(f->child, &status, draining ? WNOHANG : 0) == 0) {
        struct epoll_event event;
        epoll_wait(f->context.epoll_fd, &event, 1, 5);
        f->source->ops->drain(f->source);
    }
    f->child = 0;
    assert_int_equal(status, 0);
    finish(f);
}

/* A tid of 0 and a NULL text match any. */
static bool matches(const struct event *event, enum event_kind kind, uint32_t tid, const char *text)
{
    return event->kind == kind && (!tid || event->tid == tid) &&
           (!text || (event->text && strcmp(event->text, text) == 0));
}

static size_t count(struct fixture *f, enum event_kind kind, uint32_t tid, const char *text)
{
    size_t found = 0;
    vec_foreach(event, &f->capture.events)
        found += matches(event, kind, tid, text);
    return found;
}

static struct event last(struct fixture *f, enum event_kind kind, uint32_t tid, const char *text)
{
    struct event found = {.kind = EVENT_KINDS};
    vec_foreach(event, &f->capture.events)
        if (matches(event, kind, tid, text))
            found = *event;
    assert_int_equal(found.kind, kind);
    return found;
}

static void run_thread(void *(*body)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, NULL) || pthread_join(thread, NULL))
        abort();
}

static void *nap(void *unused)
{
    prctl(PR_SET_NAME, "napper");
    for (int i = 0; i < NAPS; i++)
        usleep(200);
    return unused;
}

static void make_thread_and_process(struct fixture *f)
{
    await_attach(f);
    run_thread(nap);
    if (!fork())
        _exit(prctl(PR_SET_NAME, "offspring"));
    wait(NULL);
}

static void attach_follows_new_threads_but_not_processes(void **state)
{
    struct fixture *f = *state;
    spawn(f, make_thread_and_process);
    const uint64_t start_ns = clock_now_ns();
    attach(f, true);
    run_to_exit(f, true);

    assert_int_equal(last(f, EVENT_TASK, f->code.pid, "subject").task.flags, TASK_TARGET);
    const struct event renamed = last(f, EVENT_RENAME, 0, "napper");
    assert_in_range(renamed.time_ns, start_ns, clock_now_ns());
    assert_int_equal(last(f, EVENT_FORK, renamed.tid, NULL).task.parent_tid, f->code.pid);
    assert_int_equal(count(f, EVENT_FORK, 0, NULL), 1);
    assert_int_equal(count(f, EVENT_RENAME, 0, "offspring"), 0);
    assert_int_equal(count(f, EVENT_EXIT, 0, NULL), 2);
    assert_true(count(f, EVENT_SWITCH_IN, renamed.tid, NULL) > NAPS / 2);
    assert_int_equal(count(f, EVENT_SWITCH_IN, renamed.tid, NULL),
                     count(f, EVENT_SWITCH_OUT, renamed.tid, NULL));
    assert_string_equal(f->code.log, "Ffx");
}

static void exec_shell(struct fixture *f)
{
    await_attach(f);
    execl("/bin/sh", "sh", "-c", "/bin/true; exit 0", NULL);
    abort();
}

static void a_launch_starts_at_the_exec_and_follows_children(void **state)
{
    struct fixture *f = *state;
    f->target.launched = true;
    f->target.scope = TARGET_TREES;
    spawn(f, exec_shell);
    attach(f, true);
    run_to_exit(f, true);

    const struct event exec = last(f, EVENT_EXEC, f->code.pid, "sh");
    vec_foreach(event, &f->capture.events)
        assert_true(event->kind == EVENT_TASK || event->time_ns >= exec.time_ns);
    assert_int_equal(last(f, EVENT_EXEC, 0, "true").tid, last(f, EVENT_FORK, 0, NULL).task.pid);
    assert_int_equal(count(f, EVENT_SWITCH_IN, 0, NULL), count(f, EVENT_SWITCH_OUT, 0, NULL));
    assert_string_equal(f->code.log, "CEemfx");
}

static void machine_wide_records_feed_only_the_code_tracker(void **state)
{
    struct fixture *f = *state;
    spawn(f, exec_shell);
    attach(f, false);
    run_to_exit(f, true);
    assert_string_equal(f->code.log, "Femfx");
    assert_true(f->code.identified_libc);
    assert_int_equal(f->capture.events.count, count(f, EVENT_LOST, 0, NULL));
}

static void *exec_true(void *unused)
{
    execl("/bin/true", "true", NULL);
    return unused;
}

static void exec_from_thread(struct fixture *f)
{
    await_attach(f);
    run_thread(exec_true);
}

static void the_process_outlives_a_leader_that_an_exec_ends(void **state)
{
    struct fixture *f = *state;
    spawn(f, exec_from_thread);
    attach(f, true);
    run_to_exit(f, true);
    assert_int_equal(last(f, EVENT_EXEC, f->code.pid, "true").exec.old_tid,
                     last(f, EVENT_FORK, 0, NULL).tid);
    assert_string_equal(f->code.log, "Femx");
}

static void spin(struct fixture *f)
{
    pass_byte(f->ready[1], true);
    while (getppid() != 1) {
    }
}

static void the_state_at_attach_agrees_with_the_first_switch(void **state)
{
    struct fixture *f = *state;
    spawn(f, spin);
    attach(f, true);
    usleep(20000);
    finish(f);
    const struct event task = last(f, EVENT_TASK, f->code.pid, NULL);
    struct event first = {.kind = EVENT_SWITCH_OUT, .cpu = task.cpu, .time_ns = UINT64_MAX};
    vec_foreach(event, &f->capture.events)
        if (event->kind != EVENT_TASK && event->time_ns >= task.time_ns &&
            event->time_ns < first.time_ns)
            first = *event;
    assert_int_equal(task.task.state,
                     first.kind == EVENT_SWITCH_OUT ? THREAD_RUNNING : THREAD_RUNNABLE);
    assert_int_equal(task.cpu, first.cpu);
}

static void *rename_at_gate(void *fixture)
{
    const struct fixture *f = fixture;
    pass_byte(f->gate[0], false);
    prctl(PR_SET_NAME, "member");
    pass_byte(f->gate[1], true);
    return NULL;
}

static void grow_crowd(struct fixture *f)
{
    pthread_t threads[CROWD_THREADS];
    for (size_t i = 0; i < CROWD_THREADS; i++) {
        if (i == CROWD_THREADS / 3)
            pass_byte(f->ready[1], true);
        if (pthread_create(&threads[i], NULL, rename_at_gate, f))
            abort();
        if (i >= CROWD_THREADS / 3)
            usleep(100);
    }
    for (size_t i = 0; i < CROWD_THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void threads_made_during_attach_are_recorded_exactly_once(void **state)
{
    struct fixture *f = *state;
    spawn(f, grow_crowd);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = 32; /* too few for their events */
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    attach(f, true);
    run_to_exit(f, true);
    assert_int_equal(count(f, EVENT_RENAME, 0, "member"), CROWD_THREADS);
    assert_int_equal(count(f, EVENT_EXIT, 0, NULL), CROWD_THREADS + 1);
}

static void flood(struct fixture *f)
{
    await_attach(f);
    for (int i = 0; i < FLOOD_RENAMES; i++)
        prctl(PR_SET_NAME, "flood");
}

static bool kernel_counts_losses(void)
{
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .read_format = PERF_FORMAT_LOST};
    const int fd = perf_open(&attr, 0, -1);
    return fd >= 0 && close(fd) == 0;
}

static void a_loss_with_no_record_after_it_is_still_counted(void **state)
{
    struct fixture *f = *state;
    spawn(f, flood);
    attach(f, true);
    run_to_exit(f, false);
    uint64_t lost = 0;
    vec_foreach(event, &f->capture.events)
        if (event->kind == EVENT_LOST && event->lost.what == LOST_SIDEBAND)
            lost += event->lost.count;
    const size_t kept = count(f, EVENT_RENAME, 0, "flood");
    assert_true(kept < FLOOD_RENAMES);
    if (kernel_counts_losses()) /* switches and the exit are lost with them */
        assert_in_range(kept + lost, FLOOD_RENAMES, FLOOD_RENAMES + FLOOD_RENAMES / 10);
    else
        assert_in_range(lost, 1, sysconf(_SC_NPROCESSORS_ONLN));
}

static void nap_as_nobody(struct fixture *f)
{
    if (setresgid(NOBODY, NOBODY, NOBODY) || setresuid(NOBODY, NOBODY, NOBODY))
        abort();
    prctl(PR_SET_DUMPABLE, 1);
    await_attach(f);
    run_thread(nap);
}

static void another_users_process_is_refused_with_a_remedy(void **state)
{
    struct fixture *f = *state;
    if (getuid() != 0)
        skip_because("changing user needs root");
    spawn(f, nap_as_nobody);
    assert_int_equal(seteuid(NOBODY), 0);
    struct error error;
    const struct sideband_options options = {.with_threads = true};
    assert_int_equal(sideband_new(&f->context, &options, &f->source, &error), -EACCES);
    assert_non_null(strstr(error.message, "as root"));
}

static void a_process_that_has_gone_is_named(void **state)
{
    struct fixture *f = *state;
    spawn(f, flood);
    kill(f->child, SIGKILL);
    siginfo_t info;
    assert_int_equal(waitid(P_PID, (id_t)f->child, &info, WEXITED | WNOWAIT), 0);
    struct error error;
    const struct sideband_options options = {.with_threads = true};
    assert_int_equal(sideband_new(&f->context, &options, &f->source, &error), -ESRCH);
    assert_non_null(strstr(error.message, "has exited"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define ON_THREADS(name)                                                \
    {                                                                   \
#name " (on threads)", name, set_up_on_threads, tear_down, NULL \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(attach_follows_new_threads_but_not_processes),
        ON_THREADS(attach_follows_new_threads_but_not_processes),
        TEST(a_launch_starts_at_the_exec_and_follows_children),
        ON_THREADS(a_launch_starts_at_the_exec_and_follows_children),
        TEST(machine_wide_records_feed_only_the_code_tracker),
        TEST(the_process_outlives_a_leader_that_an_exec_ends),
        ON_THREADS(the_process_outlives_a_leader_that_an_exec_ends),
        TEST(the_state_at_attach_agrees_with_the_first_switch),
        ON_THREADS(the_state_at_attach_agrees_with_the_first_switch),
        TEST(threads_made_during_attach_are_recorded_exactly_once),
        ON_THREADS(threads_made_during_attach_are_recorded_exactly_once),
        ON_THREADS(a_loss_with_no_record_after_it_is_still_counted),
        TEST(another_users_process_is_refused_with_a_remedy),
        TEST(a_process_that_has_gone_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
