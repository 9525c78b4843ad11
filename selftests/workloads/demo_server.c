/*
 * A server with a noisy neighbour. Its worker answers requests from a cache, which its flusher
 * locks now and then. A backup process sometimes takes the flusher's CPU while it holds the lock,
 * and then the worker waits for a thread that cannot run. A client asks over loopback, and prints
 * the time of its slowest request when the server ends.
 */
#include "selftests/workloads/workload.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define FLUSHES_PER_BACKUP 8
#define MESSAGE_BYTES 64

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

static VISIBLE bool serve(int connection)
{
    char message[MESSAGE_BYTES];
    if (read(connection, message, sizeof(message)) <= 0)
        return false;
    cache_get();
    render_reply();
    return write(connection, message, sizeof(message)) > 0;
}

static VISIBLE void *work(void *listener)
{
    name_thread("worker");
    pin_to(1);
    const int connection = accept(*(const int *)listener, NULL, NULL);
    MUST(connection >= 0);
    while (!stopping && serve(connection)) {
    }
    /* The client hangs up once it has printed its result. */
    shutdown(connection, SHUT_WR);
    for (char byte = 0; read(connection, &byte, 1) > 0;) {
    }
    return NULL;
}

static void run_client(const struct sockaddr_in *server)
{
    const int connection = socket(AF_INET, SOCK_STREAM, 0);
    MUST(connect(connection, (const struct sockaddr *)server, sizeof(*server)) == 0);
    char message[MESSAGE_BYTES] = "GET key";
    uint64_t slowest_ns = 0;
    for (;;) {
        sleep_ns(2 * MS);
        const uint64_t start_ns = now_ns();
        if (write(connection, message, sizeof(message)) <= 0 ||
            read(connection, message, sizeof(message)) <= 0)
            break;
        const uint64_t took_ns = now_ns() - start_ns;
        slowest_ns = took_ns > slowest_ns ? took_ns : slowest_ns;
    }
    fact("slowest_request_ns", slowest_ns);
}

/* True in the new process, which is an orphan and so no part of the server. */
static bool fork_orphan(const char *name, uint32_t nth_cpu)
{
    const pid_t pid = fork();
    MUST(pid >= 0);
    if (pid > 0) {
        MUST(waitpid(pid, NULL, 0) == pid);
        return false;
    }
    if (fork() != 0)
        _exit(0);
    prctl(PR_SET_NAME, name);
    pin_to(nth_cpu);
    return true;
}

/* It ends with its pipe. */
static void start_backup(void)
{
    MUST(pipe(backup_pipe) == 0);
    if (!fork_orphan("backup", 0))
        return;
    close(backup_pipe[1]);
    setpriority(PRIO_PROCESS, 0, -20);
    run_backup();
    _exit(0);
}

/* Gives the socket that it connects to. It ends with its connection. */
static int start_client(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size_bytes = sizeof(address);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr *)&address, size_bytes) == 0);
    MUST(listen(listener, 1) == 0);
    MUST(getsockname(listener, (struct sockaddr *)&address, &size_bytes) == 0);
    if (!fork_orphan("client", 1))
        return listener;
    close(listener);
    run_client(&address);
    _exit(0);
}

/* Serves until SIGTERM. */
int main(void)
{
    start_backup();
    int listener = start_client();
    sigset_t end;
    sigemptyset(&end);
    sigaddset(&end, SIGTERM);
    sigprocmask(SIG_BLOCK, &end, NULL);

    pin_to(1);
    const pthread_t threads[] = {start_thread(flush_periodically, NULL),
                                 start_thread(work, &listener)};
    fact("ready", 1);
    int signal_number = 0;
    sigwait(&end, &signal_number);
    stopping = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    close(backup_pipe[1]);
    return 0;
}
