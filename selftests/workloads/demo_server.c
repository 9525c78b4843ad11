/*
 * A server with a noisy neighbour. Its worker answers requests from a cache, which its flusher
 * locks now and then. A backup process sometimes takes the flusher's CPU while it holds the lock,
 * and then the worker waits for a thread that cannot run.
 */
#include "selftests/workloads/workload.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define FLUSHES_PER_BACKUP 8

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int backup_pipe[2];
static atomic_bool stopping;

static VISIBLE void compress_block(void)
{
    spin_ns(3 * MS);
}

static VISIBLE void run_backup(void)
{
    char byte = 0;
    while (read(backup_pipe[0], &byte, 1) == 1)
        for (uint32_t block = 0; block < 10; block++)
            compress_block();
}

static VISIBLE void cache_flush(bool backup_is_due)
{
    pthread_mutex_lock(&cache_lock);
    if (backup_is_due)
        MUST(write(backup_pipe[1], "x", 1) == 1);
    spin_ns(MS / 5);
    if (backup_is_due)
        sched_yield();
    pthread_mutex_unlock(&cache_lock);
}

static VISIBLE void *flush_periodically(void *unused)
{
    name_thread("flusher");
    pin_to(0);
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10);
    for (uint32_t flush = 1; !stopping; flush++) {
        sleep_ns(40 * MS);
        cache_flush(flush % FLUSHES_PER_BACKUP == 0);
    }
    return unused;
}

static VISIBLE void cache_get(void)
{
    pthread_mutex_lock(&cache_lock);
    spin_ns(MS / 50);
    pthread_mutex_unlock(&cache_lock);
}

static VISIBLE void render_reply(void)
{
    spin_ns(MS / 2);
}

static VISIBLE void serve(void)
{
    cache_get();
    render_reply();
}

static VISIBLE void *work(void *slowest_ns)
{
    name_thread("worker");
    pin_to(1);
    while (!stopping) {
        sleep_ns(2 * MS);
        const uint64_t start_ns = now_ns();
        serve();
        const uint64_t took_ns = now_ns() - start_ns;
        if (took_ns > *(uint64_t *)slowest_ns)
            *(uint64_t *)slowest_ns = took_ns;
    }
    return NULL;
}

/* As an orphan, so that it is no part of the server. It ends with its pipe. */
static void start_backup(void)
{
    MUST(pipe(backup_pipe) == 0);
    const pid_t pid = fork();
    MUST(pid >= 0);
    if (pid > 0) {
        MUST(waitpid(pid, NULL, 0) == pid);
        return;
    }
    if (fork() != 0)
        _exit(0);
    close(backup_pipe[1]);
    prctl(PR_SET_NAME, "backup");
    pin_to(0);
    setpriority(PRIO_PROCESS, 0, -20);
    run_backup();
    _exit(0);
}

/* Serves until SIGTERM. */
int main(void)
{
    start_backup();
    sigset_t end;
    sigemptyset(&end);
    sigaddset(&end, SIGTERM);
    sigprocmask(SIG_BLOCK, &end, NULL);

    uint64_t slowest_ns = 0;
    pin_to(1);
    const pthread_t threads[] = {start_thread(flush_periodically, NULL),
                                 start_thread(work, &slowest_ns)};
    fact("ready", 1);
    int signal_number = 0;
    sigwait(&end, &signal_number);
    stopping = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    close(backup_pipe[1]);
    fact("slowest_request_ns", slowest_ns);
    return 0;
}
