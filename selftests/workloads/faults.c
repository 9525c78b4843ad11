/* Targets that outlive their tracer, die under it, or are too much for it. */
#include "selftests/workloads/workload.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define DEBUG_REGISTERS 4
#define SMALL_STACK_BYTES (64 * 1024)

static volatile sig_atomic_t signal_count;
static pthread_barrier_t barrier;

VISIBLE void beat(void)
{
    syscall(SYS_getppid);
}

VISIBLE void never_called(void)
{
    syscall(SYS_getpgid, 0);
}

static void count_signal(int number)
{
    (void)number;
    signal_count++;
}

static uint64_t count_free_registers(void)
{
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = (uintptr_t)never_called,
                                   .bp_len = sizeof(long),
                                   .exclude_kernel = 1};
    int fds[DEBUG_REGISTERS];
    uint64_t count = 0;
    while (count < DEBUG_REGISTERS &&
           (fds[count] = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0)) >= 0)
        count++;
    for (uint64_t i = 0; i < count; i++)
        close(fds[i]);
    return count;
}

static uint8_t first_byte(void (*function)(void))
{
    return *(const volatile uint8_t *)(uintptr_t)function;
}

static void flood(void)
{
    for (uint32_t i = 0; i < 5000; i++)
        syscall(SYS_getpid);
}

/*
 * Beats every millisecond until stdin ends, and answers each byte with what a tracer has done to
 * it. 'f' first makes a flood of syscalls, and 's' a fault.
 */
static void survivor(uint64_t unused)
{
    (void)unused;
    const int telling[] = {SIGCONT, SIGTRAP, SIGHUP, SIGINT, SIGTERM, SIGUSR2};
    for (size_t i = 0; i < sizeof(telling) / sizeof(*telling); i++)
        signal(telling[i], count_signal);
    fact("pid", (uint64_t)getpid());
    fact("ready", 1);
    uint64_t longest_ns = 0;
    for (uint64_t last_ns = now_ns();;) {
        beat();
        const uint64_t time_ns = now_ns();
        longest_ns = time_ns - last_ns > longest_ns ? time_ns - last_ns : longest_ns;
        last_ns = time_ns;
        char byte = 0;
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1) <= 0)
            continue;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            break;
        if (byte == 'f')
            flood();
        if (byte == 's')
            raise(SIGSEGV);
        fact("probes", (first_byte(beat) == 0xcc) + (uint64_t)(first_byte(never_called) == 0xcc));
        fact("breakpoints", DEBUG_REGISTERS - count_free_registers());
        fact("signals", (uint64_t)signal_count);
    }
    fact("longest_beat_ns", longest_ns);
}

static void *join_in(void *unused)
{
    pthread_barrier_wait(&barrier);
    beat();
    return unused;
}

/* Threads that are there before the tracer, and each beat once. */
static void crowd(uint64_t count)
{
    pthread_t *threads = calloc(count, sizeof(*threads));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK_BYTES);
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (uint64_t i = 0; i < count; i++)
        MUST(pthread_create(&threads[i], &small, join_in, NULL) == 0);
    await_tracer();
    pthread_barrier_wait(&barrier);
    for (uint64_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* Four at a time. */
static void storm(uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const pid_t child = fork();
        MUST(child >= 0);
        if (child == 0)
            MUST(execl("/proc/self/exe", "faults", "beat-once", NULL) == 0);
        fact("child_pid", (uint64_t)child);
        if (i >= 3)
            wait(NULL);
    }
    while (wait(NULL) > 0) {
    }
}

static void beat_once(uint64_t unused)
{
    (void)unused;
    beat();
}

static void *echo(void *pipes)
{
    const int *fds = pipes;
    for (char byte = 0; read(fds[0], &byte, 1) == 1;)
        MUST(write(fds[3], &byte, 1) == 1);
    return NULL;
}

/* Two threads take turns on one CPU, and are asleep before and after. */
static void switches(uint64_t count)
{
    static int fds[4];
    char byte = 0;
    MUST(pipe(fds) == 0 && pipe(fds + 2) == 0);
    pin_to(0);
    start_thread(echo, fds);
    await_tracer();
    for (uint64_t i = 0; i < count; i++)
        MUST(write(fds[1], &byte, 1) == 1 && read(fds[2], &byte, 1) == 1);
    await_tracer();
}

/* Tests rename this. */
VISIBLE void misnamed(void)
{
    spin_ns(20 * MS);
    sleep_ns(5 * MS);
}

/* Under the name in $THREAD_NAME. */
static void named(uint64_t rounds)
{
    const char *name = getenv("THREAD_NAME");
    name_thread(name ? name : "named");
    await_tracer();
    while (rounds--)
        misnamed();
}

/* Counts down in code that no file holds. */
static void jit(uint64_t millions)
{
    static const uint8_t code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec rdi; jnz; ret */
    void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(page != MAP_FAILED);
    memcpy(page, code, sizeof(code));
    await_tracer();
    ((void (*)(uint64_t))(uintptr_t)page)(millions * 1000 * 1000);
}

/* Keeps the flags on its stack for a moment. */
__asm__(".text\n.globl saves_flags\n.type saves_flags, @function\n"
        "saves_flags: pushfq; nop; popfq; nop; ret\n.size saves_flags, . - saves_flags");
void saves_flags(void);

static VISIBLE void uses_flags(uint64_t unused)
{
    (void)unused;
    saves_flags();
    beat();
}

static void *misname_alone(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    await_tracer();
    misnamed();
    exit(0);
}

/* Its main thread has exited before the tracer comes. */
static void headless(uint64_t unused)
{
    (void)unused;
    static pthread_t main_thread;
    main_thread = pthread_self();
    start_thread(misname_alone, &main_thread);
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"survivor", survivor}, {"crowd", crowd}, {"storm", storm}, {"beat-once", beat_once},
        {"switches", switches}, {"named", named}, {"jit", jit},     {"flags", uses_flags},
        {"headless", headless}, {NULL, NULL},
    };
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return run_scenario(scenarios, argc, argv);
}
