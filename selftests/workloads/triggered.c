/* Gets to places that --trigger can name, and says when and in which thread. */
#include "selftests/workloads/workload.h"

#include <dlfcn.h>
#include <libgen.h>
#include <sys/wait.h>
#include <x86intrin.h>

static volatile uint64_t sink;

/* No uprobe can take the first instruction of this. */
__asm__(".text\n.globl locked_add\n.type locked_add, @function\nlocked_add:\n.cfi_startproc\n"
        "lock incq (%rdi); ret\n.cfi_endproc\n.size locked_add, . - locked_add\n");
void locked_add(volatile uint64_t *counter);

VISIBLE void magic_trace_stop_indicator(uint64_t start_tsc, int64_t value)
{
    (void)start_tsc;
    (void)value;
}

static inline __attribute__((always_inline)) void only_inlined(uint64_t value)
{
    sink = value * 3; /* the inlined line */
}

VISIBLE void rare_path(uint64_t value)
{
    if (value == 7)
        sink = 77; /* the line never reached */

    sink = value; /* the rare line */
    only_inlined(sink);
}

VISIBLE void never_called(void)
{
    only_inlined(sink);
}

#define SPARE(n)                 \
    VISIBLE void spare_##n(void) \
    {                            \
        sink = n;                \
    }
SPARE(1)
SPARE(2)
SPARE(3)
SPARE(4)
SPARE(5)

VISIBLE static void *handle(void *unused)
{
    fact("tid", (uint64_t)gettid());
    fact("before_ns", now_ns());
    const uint64_t start_tsc = __rdtsc();
    rare_path(1);
    spare_4();
    locked_add(&sink);
    sink = (uint64_t)getppid();
    magic_trace_stop_indicator(start_tsc, -42);
    fact("after_ns", now_ns());
    fact("start_tsc", start_tsc);
    return unused;
}

/* Each byte on stdin is handled by a new thread. */
static void serve(uint64_t amount)
{
    (void)amount;
    fact("address", (uintptr_t)rare_path);
    fact("library_address", (uintptr_t)getppid);
    fact("ready", 1);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1;) {
        pthread_join(start_thread(handle, NULL), NULL);
        fact("first_byte", *(const volatile uint8_t *)(uintptr_t)rare_path);
    }
}

static void at_once(uint64_t status)
{
    handle(NULL);
    exit((int)status);
}

static void in_child(uint64_t amount)
{
    const pid_t child = fork();
    if (child == 0)
        at_once(amount);
    MUST(waitpid(child, NULL, 0) == child);
}

static void *call_for_ever(void *unused)
{
    for (;;)
        rare_path(1);
    return unused;
}

static void hot(uint64_t amount)
{
    (void)amount;
    start_thread(call_for_ever, NULL);
    await_tracer();
}

/* Calls it `amount` times, a millisecond apart. */
static void plugin(uint64_t amount)
{
    char program[4096] = {0}, path[sizeof(program) + 32];
    MUST(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    snprintf(path, sizeof(path), "%s/plugin_first", dirname(program));
    await_tracer();
    fact("tid", (uint64_t)gettid());
    fact("before_ns", now_ns());
    void *library = dlopen(path, RTLD_NOW);
    MUST(library);
    void (*run)(uint64_t) = (void (*)(uint64_t))dlsym(library, "run_plugin");
    for (uint64_t i = 0; i < amount; i++) {
        run(0);
        sleep_ns(MS);
    }
    fact("after_ns", now_ns());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"serve", serve},       {"at-once", at_once},
                                                {"in-child", in_child}, {"hot", hot},
                                                {"plugin", plugin},     {NULL, NULL}};
    return run_scenario(scenarios, argc, argv);
}
