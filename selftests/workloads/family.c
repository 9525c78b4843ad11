/* Calls one function in children, at their first instructions, and says how often in which. */
#include "selftests/workloads/workload.h"

#include <dlfcn.h>
#include <libgen.h>
#include <spawn.h>
#include <sys/wait.h>

#define CHILDREN 5
#define SELF "/proc/self/exe"

static volatile uint64_t sink;
static uint64_t call_count;

VISIBLE void family_call(uint64_t value)
{
    sink = value;
}

VISIBLE void family_idle(void)
{
    sink = 0;
}

static void call(uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        family_call(i);
    dprintf(STDOUT_FILENO, "{\"caller\": %d, \"calls\": %" PRIu64 "}\n", gettid(), count);
}

static void reap(pid_t child)
{
    int status = 0;
    MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void in_fork(void (*run)(uint64_t), uint64_t count)
{
    const pid_t child = fork();
    if (child == 0) {
        run(count);
        _exit(0);
    }
    reap(child);
}

static void call_with_grandchild(uint64_t count)
{
    call(count);
    in_fork(call, count);
}

static void in_exec(uint64_t count)
{
    char number[32];
    snprintf(number, sizeof(number), "%" PRIu64, count);
    char *const argv[] = {"family", "call", number, NULL};
    pid_t child = 0;
    MUST(posix_spawn(&child, SELF, NULL, NULL, argv, environ) == 0);
    reap(child);
}

/* One child is there before the tracer. */
static void children(uint64_t count)
{
    int go[2];
    char byte = 0;
    MUST(pipe(go) == 0);
    const pid_t early = fork();
    if (early == 0) {
        close(go[1]);
        MUST(read(go[0], &byte, 1) == 0);
        call_with_grandchild(count);
        _exit(0);
    }
    await_tracer();
    close(go[1]);
    reap(early);
    call(count);
    for (int i = 0; i < CHILDREN; i++) {
        in_fork(call_with_grandchild, count);
        in_exec(count);
    }
}

static void only_in_exec(uint64_t count)
{
    await_tracer();
    in_exec(count);
}

static void show_first_byte(void)
{
    fact("first_byte", *(const volatile uint8_t *)(uintptr_t)family_call);
}

static void await_breakpoint(void)
{
    while (*(const volatile uint8_t *)(uintptr_t)family_call != 0xcc)
        sleep_ns(MS);
}

/* Each byte on stdin makes it call, or for an "f" a forked child. */
static void serve(uint64_t count)
{
    fact("ready", 1);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1; show_first_byte()) {
        if (byte == 'f')
            in_fork(call, count);
        else
            call(count);
    }
}

static void serve_in_child(uint64_t count)
{
    await_tracer();
    in_fork(serve, count);
}

static void *call_once_probed(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    await_tracer();
    await_breakpoint();
    call(call_count);
    exit(0);
}

/* The main thread has exited when it says that it is ready. */
static void headless(uint64_t count)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    call_count = count;
    start_thread(call_once_probed, &main_thread);
    pthread_exit(NULL);
}

static void beheaded(uint64_t count)
{
    await_tracer();
    headless(count);
}

/* Loads a library, and calls it once it is told to go on. */
static void plugin(uint64_t count)
{
    char program[4096] = {0}, path[sizeof(program) + 32];
    MUST(readlink(SELF, program, sizeof(program) - 1) > 0);
    snprintf(path, sizeof(path), "%s/plugin_first", dirname(program));
    await_tracer();
    void *library = dlopen(path, RTLD_NOW);
    MUST(library);
    void (*run)(uint64_t) = (void (*)(uint64_t))dlsym(library, "run_plugin");
    await_tracer();
    for (uint64_t i = 0; i < count; i++)
        run(0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"call", call},
                                                {"children", children},
                                                {"only-in-exec", only_in_exec},
                                                {"serve", serve},
                                                {"serve-in-child", serve_in_child},
                                                {"headless", headless},
                                                {"beheaded", beheaded},
                                                {"plugin", plugin},
                                                {NULL, NULL}};
    return run_scenario(scenarios, argc, argv);
}
