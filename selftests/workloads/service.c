/* Services of several processes, for the tests of which ones are targets. */
#include "selftests/workloads/workload.h"

#include <sys/wait.h>

#define CALLS_PER_ROUND 25

VISIBLE static void serve_request(uint64_t duration_ns)
{
    spin_ns(duration_ns * slowdown());
}

/* Leaves syscalls, samples and a switch to be found. */
static void work(void)
{
    for (int i = 0; i < CALLS_PER_ROUND; i++)
        getppid();
    const struct timespec none = {0};
    struct timespec before = none, now = none;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    /* By CPU time, so that a busy machine cannot take all of its samples away. */
    while ((now.tv_sec - before.tv_sec) * 1000 + (now.tv_nsec - before.tv_nsec) / 1000000 < 30) {
        serve_request(MS);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
    sleep_ns(2 * MS);
}

static pid_t fork_named(const char *name)
{
    const pid_t child = fork();
    MUST(child >= 0);
    if (!child)
        fact(name, (uint64_t)getpid());
    return child;
}

/* Returns once all other writers of the pipe have closed it. */
static PART_OF_CALLER void await_close(const int gate[2])
{
    char byte = 0;
    close(gate[1]);
    MUST(read(gate[0], &byte, 1) == 0);
}

static void reap_all(void)
{
    while (wait(NULL) > 0) {
    }
}

/* A child and a grandchild from before the attach, and a child from after it. */
static void tree(uint64_t unused)
{
    (void)unused;
    int gate[2], born[2];
    MUST(pipe(gate) == 0 && pipe(born) == 0);
    if (!fork_named("child_pid")) {
        fork_named("grandchild_pid");
        close(born[1]);
        await_close(gate);
        work();
        reap_all();
        return;
    }
    await_close(born);
    await_tracer();
    close(gate[1]);
    if (!fork_named("late_pid"))
        work();
    reap_all();
}

/* Forks twice, and leaves the work to the orphan, which begins it once the others have gone. */
static void daemonise(uint64_t unused)
{
    (void)unused;
    int gate[2];
    MUST(pipe(gate) == 0);
    await_tracer();
    if (fork() || fork_named("daemon_pid"))
        return;
    await_close(gate);
    sleep_ns(400 * MS * slowdown());
    work();
}

/* One child after another, each gone long before the tracer can look at it. */
static void brief(uint64_t count)
{
    await_tracer();
    for (uint64_t i = 0; i < count; i++) {
        if (!fork_named("child_pid")) {
            serve_request(3 * MS);
            sleep_ns(2 * MS);
            _exit(0);
        }
        reap_all();
    }
}

static void *work_in_thread(void *orders)
{
    fact("thread_tid", (uint64_t)gettid());
    char order = 0;
    while (write(((int *)orders)[1], "", 1) == 1 && read(((int *)orders)[0], &order, 1) == 1)
        work();
    return NULL;
}

/* Works at each byte: in a thread that was there from the start for a 't', in a child for a 'c'. */
static void rounds(uint64_t unused)
{
    (void)unused;
    static int ends[2];
    int to_thread[2], from_thread[2];
    MUST(pipe(to_thread) == 0 && pipe(from_thread) == 0);
    ends[0] = to_thread[0];
    ends[1] = from_thread[1];
    start_thread(work_in_thread, ends);
    char order = 0;
    MUST(read(from_thread[0], &order, 1) == 1);
    fact("ready", 1);
    while (read(STDIN_FILENO, &order, 1) == 1) {
        if (order == 't') {
            MUST(write(to_thread[1], "", 1) == 1 && read(from_thread[0], &order, 1) == 1);
        } else if (order != 'c') {
            work();
        } else if (!fork_named("child_pid")) {
            work();
            _exit(0);
        }
        reap_all();
        fact("done", 1);
    }
}

/* So many processes, each of which wakes every second, until the end of stdin. */
static void crowd(uint64_t count)
{
    const pid_t parent = getpid();
    for (uint64_t i = 0; i < count; i++) {
        const pid_t child = fork();
        MUST(child >= 0);
        if (child)
            continue;
        for (sleep_ns(i * 1000 * MS / count); getppid() == parent; sleep_ns(1000 * MS))
            serve_request(0);
        _exit(0);
    }
    await_tracer();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"tree", tree},   {"daemonise", daemonise},
                                                {"brief", brief}, {"rounds", rounds},
                                                {"crowd", crowd}, {0}};
    return run_scenario(scenarios, argc, argv);
}
