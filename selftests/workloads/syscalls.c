/* System calls whose number, times and results are known. */
#include "selftests/workloads/workload.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <x86intrin.h>

#define I386_GETPID 20
#define I386_CLOSE 6
#define X32_BIT 0x40000000
#define NO_SUCH_SYSCALL 9999

static void loop(uint64_t count)
{
    await_tracer();
    const uint64_t start_ns = now_ns();
    for (uint64_t i = 0; i < count; i++)
        syscall(SYS_getppid);
    fact("elapsed_ns", now_ns() - start_ns);
}

static uint64_t read_tsc(void)
{
    unsigned int cpu = 0;
    const uint64_t tsc = __rdtscp(&cpu);
    _mm_lfence();
    return tsc;
}

/* The clock reading that two TSC readings enclose most tightly. */
static void print_clock_pair(void)
{
    uint64_t best_width = UINT64_MAX, best_tsc = 0, best_ns = 0;
    for (uint32_t i = 0; i < 1000; i++) {
        const uint64_t before = read_tsc(), time_ns = now_ns(), width = read_tsc() - before;
        if (width < best_width)
            best_width = width, best_tsc = before + width / 2, best_ns = time_ns;
    }
    fact("pair_tsc", best_tsc);
    fact("pair_ns", best_ns);
}

static void bracketed(uint64_t count)
{
    MUST(count > 0);
    uint64_t *ticks = calloc(count, 2 * sizeof(*ticks));
    MUST(ticks);
    await_tracer();
    print_clock_pair();
    for (uint64_t i = 0; i < count; i++) {
        ticks[2 * i] = read_tsc();
        syscall(SYS_getppid);
        ticks[2 * i + 1] = read_tsc();
    }
    print_clock_pair();
    for (uint64_t i = 0; i < count; i++)
        printf("{\"before_tsc\": %" PRIu64 ", \"after_tsc\": %" PRIu64 "}\n", ticks[2 * i],
               ticks[2 * i + 1]);
    free(ticks);
}

static void results(uint64_t unused)
{
    (void)unused;
    await_tracer();
    const int fd = open("/dev/null", O_WRONLY);
    MUST(write(fd, "12345", 5) == 5);
    close(777);
    syscall(NO_SUCH_SYSCALL);
    syscall(X32_BIT | SYS_getuid);
    fact("fd", (uint64_t)fd);
}

static long int80(long number, long first)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first) : "r8", "r9", "r10", "r11", "memory");
    return number;
}

static void compat(uint64_t unused)
{
    (void)unused;
    await_tracer();
    fact("pid", (uint64_t)int80(I386_GETPID, 0));
    int80(I386_CLOSE, 888);
}

static int alarm_pipe[2];

static void feed_pipe(int signal_number)
{
    (void)signal_number;
    MUST(write(alarm_pipe[1], "x", 1) == 1);
}

/* A read that a signal interrupts, and that is then restarted. */
static void restarted(uint64_t unused)
{
    (void)unused;
    const struct sigaction action = {.sa_handler = feed_pipe, .sa_flags = SA_RESTART};
    const struct itimerval soon = {.it_value.tv_usec = 200000};
    char byte = 0;
    MUST(pipe(alarm_pipe) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    await_tracer();
    MUST(setitimer(ITIMER_REAL, &soon, NULL) == 0 && read(alarm_pipe[0], &byte, 1) == 1);
    fact("fd", (uint64_t)alarm_pipe[0]);
}

/* Exits that have no entry: calls that seccomp denies, and the child's return from fork. */
static void no_entry(uint64_t count)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof(code) / sizeof(code[0]), code};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    loop(count);
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

/* One write that must wait for room in the pipe again and again; then polls that are all alike. */
static void waits(uint64_t count)
{
    static char bytes[1 << 20];
    int fds[2];
    MUST(pipe(fds) == 0);
    if (fork() == 0) {
        close(fds[1]);
        while (read(fds[0], bytes, sizeof(bytes)) > 0)
            usleep(2000);
        _exit(0);
    }
    await_tracer();
    MUST(write(fds[1], bytes, sizeof(bytes)) == sizeof(bytes));
    for (uint64_t i = 0; i < count; i++)
        poll(NULL, 0, 5);
    fact("pipe_fd", (uint64_t)fds[1]);
}

/* An event loop that always has work, and that once computes for 300 ms. */
static void saturated(uint64_t duration_ms)
{
    int fds[2];
    char byte = 0;
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    await_tracer();
    for (int half = 0; half < 2; half++) {
        for (const uint64_t end_ns = now_ns() + duration_ms * MS / 2; now_ns() < end_ns;) {
            MUST(write(fds[0], &byte, 1) == 1);
            MUST(poll(&(struct pollfd){fds[1], POLLIN, 0}, 1, -1) == 1);
            MUST(read(fds[1], &byte, 1) == 1);
        }
        if (half)
            break;
        fact("start_ns", now_ns());
        spin_ns(300 * MS);
        fact("end_ns", now_ns());
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"loop", loop},     {"bracketed", bracketed}, {"results", results},
        {"compat", compat}, {"restarted", restarted}, {"no-entry", no_entry},
        {"waits", waits},   {"saturated", saturated}, {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
