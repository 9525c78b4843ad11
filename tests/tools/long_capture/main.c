/*
 * long_capture FILE server EVENTS: writes a generated capture of about so many events. A server on
 * CPU 0 answers requests, and at each tenth of the recording a neighbour preempts it: for 2 ms,
 * then 3 ms, and so on. On CPU 1 a waiter blocks on a lock from the second tenth to the eighth,
 * while its holder computes.
 *
 * long_capture FILE busy-holder EVENTS: the same, but the holder keeps yielding its CPU, and a
 * fourth thread is queued behind the server from the first tenth to the ninth.
 *
 * long_capture FILE proxy EVENTS: the server passes pairs of requests on to a backend on CPU 1,
 * which at each tenth sleeps before it answers: for 2 ms, then 3 ms, and so on.
 *
 * long_capture FILE proxy-hour EVENTS: the same, spread over an hour by sleeps between the pairs.
 *
 * long_capture FILE script CHILDREN: a launched shell runs so many commands, one after another.
 *
 * long_capture FILE story STEPS SEED: writes a random story instead.
 */
#include "bpf/abi/sockets.h"
#include "capture/writer.h"
#include "tests/support/events.h"
#include "tests/support/random_story.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#define PRIORITY 120
#define CONNECTIONS 50

enum {
    SERVER = 700,
    WAITER = 701,
    HOLDER = 702,
    STARVED = 703,
    NEIGHBOUR = 800,
    BACKEND = 900,
    SHELL = 950
};

struct scene {
    struct capture_writer *writer;
    uint64_t time_ns;
    uint64_t count;
    uint64_t seed;
};

static uint64_t below(struct scene *scene, uint64_t limit)
{
    return hash_u64(hash_u64(++scene->seed)) % limit;
}

static void add(struct scene *scene, uint16_t cpu, uint32_t tid, struct event event)
{
    event.time_ns = scene->time_ns += 1000 + below(scene, 2000);
    event.cpu = cpu;
    event.tid = tid;
    capture_add_event(scene->writer, &event);
    scene->count++;
}

static void enter(struct scene *scene, uint16_t cpu, uint32_t tid, uint32_t number, uint64_t first,
                  uint64_t second)
{
    add(scene, cpu, tid,
        (struct event){.kind = EVENT_SYSCALL_ENTER,
                       .enter = {number, ABI_X86_64, .args = {first, second}}});
}

static void leave(struct scene *scene, uint16_t cpu, uint32_t tid, uint32_t number, int64_t result)
{
    add(scene, cpu, tid,
        (struct event){.kind = EVENT_SYSCALL_EXIT, .exit = {number, ABI_X86_64, result}});
}

static void switch_to(struct scene *scene, uint16_t cpu, uint32_t tid, uint8_t state, uint32_t next)
{
    add(scene, cpu, tid,
        (struct event){.kind = EVENT_SWITCH, .sched_switch = {next, state, 0, PRIORITY, PRIORITY}});
}

/* With no waker, the network does it. */
static void wake(struct scene *scene, uint16_t cpu, uint32_t tid, uint32_t waker)
{
    add(scene, cpu, tid,
        (struct event){.kind = EVENT_WAKING,
                       .waking = {waker, waker ? CONTEXT_TASK : CONTEXT_SOFTIRQ, waker ? 0 : 3}});
    add(scene, cpu, tid, (struct event){.kind = EVENT_WAKEUP, .wakeup = {cpu}});
}

static void serve(struct scene *scene)
{
    const int64_t ready = 1 + (int64_t)below(scene, 4);
    enter(scene, 0, SERVER, SYS_epoll_wait, 5, 0x7f3a10000000);
    if (below(scene, 2)) {
        switch_to(scene, 0, SERVER, THREAD_SLEEPING, 0);
        wake(scene, 0, SERVER, 0);
        switch_to(scene, 0, 0, THREAD_RUNNABLE, SERVER);
    }
    leave(scene, 0, SERVER, SYS_epoll_wait, ready);
    for (int64_t i = 0; i < ready; i++) {
        const uint64_t fd = 8 + below(scene, CONNECTIONS);
        enter(scene, 0, SERVER, SYS_read, fd, 0x7f3a20000000 + fd * 0x5000);
        leave(scene, 0, SERVER, SYS_read, 45);
        enter(scene, 0, SERVER, SYS_write, fd, 0x7f3a30000000 + fd * 0x5000);
        leave(scene, 0, SERVER, SYS_write, 5);
    }
}

static void fidget(struct scene *scene)
{
    enter(scene, 1, HOLDER, SYS_sched_yield, 0, 0);
    switch_to(scene, 1, HOLDER, THREAD_RUNNABLE, 0);
    switch_to(scene, 1, 0, THREAD_RUNNABLE, HOLDER);
    leave(scene, 1, HOLDER, SYS_sched_yield, 0);
}

static void disturb(struct scene *scene, uint64_t tenth)
{
    wake(scene, 0, NEIGHBOUR, 0);
    switch_to(scene, 0, SERVER, THREAD_RUNNABLE, NEIGHBOUR);
    scene->time_ns += (tenth + 1) * NS_PER_MS;
    switch_to(scene, 0, NEIGHBOUR, THREAD_SLEEPING, SERVER);
    if (tenth == 2) {
        wake(scene, 1, WAITER, 0);
        switch_to(scene, 1, 0, THREAD_RUNNABLE, WAITER);
        enter(scene, 1, WAITER, SYS_futex, 0x601000, FUTEX_LOCK_PI);
        wake(scene, 1, HOLDER, 0);
        switch_to(scene, 1, WAITER, THREAD_SLEEPING, HOLDER);
    } else if (tenth == 8) {
        wake(scene, 1, WAITER, HOLDER);
        switch_to(scene, 1, HOLDER, THREAD_SLEEPING, WAITER);
        leave(scene, 1, WAITER, SYS_futex, 0);
        switch_to(scene, 1, WAITER, THREAD_SLEEPING, 0);
    }
}

static uint64_t write_server(struct capture_writer *writer, uint64_t events, bool is_holder_busy)
{
    static const char *const names[] = {"server", "waiter", "holder", "starved"};
    struct scene scene = {.writer = writer, .time_ns = STORY_START_NS};
    for (uint32_t i = 0; i < ARRAY_SIZE(names); i++)
        add(&scene, CPU_UNKNOWN, SERVER + i,
            (struct event){.kind = EVENT_TASK,
                           .text = names[i],
                           .task = {.pid = SERVER, .flags = TASK_TARGET}});
    add(&scene, CPU_UNKNOWN, NEIGHBOUR,
        (struct event){.kind = EVENT_TASK, .text = "neighbour", .task.pid = NEIGHBOUR});
    switch_to(&scene, 0, 0, THREAD_RUNNABLE, SERVER);
    switch_to(&scene, 1, 0, THREAD_RUNNABLE, WAITER);
    switch_to(&scene, 1, WAITER, THREAD_SLEEPING, 0);
    for (uint64_t tenth = 1; tenth <= 10; tenth++) {
        while (scene.count < events / 10 * tenth) {
            serve(&scene);
            if (is_holder_busy && tenth > 2 && tenth <= 8)
                fidget(&scene);
        }
        if (is_holder_busy && tenth == 1)
            wake(&scene, 0, STARVED, 0);
        if (is_holder_busy && tenth == 9) {
            switch_to(&scene, 0, SERVER, THREAD_RUNNABLE, STARVED);
            switch_to(&scene, 0, STARVED, THREAD_SLEEPING, SERVER);
        }
        if (tenth < 10)
            disturb(&scene, tenth);
    }
    return scene.time_ns + 1;
}

static void name_task(struct scene *scene, uint32_t tid, const char *name, uint8_t flags)
{
    add(scene, CPU_UNKNOWN, tid,
        (struct event){.kind = EVENT_TASK, .text = name, .task = {.pid = tid, .flags = flags}});
}

/* Keys 1 and 2 are the proxy's clients, and 3 and 4 its connections to the backend. */
static void transfer(struct scene *scene, uint32_t key, uint8_t flags, uint32_t sender,
                     uint64_t arrival_ns)
{
    const uint32_t number = flags & TRANSFER_SENT ? SYS_write : SYS_read;
    enter(scene, 0, SERVER, number, key, 0x7f3a20000000);
    leave(scene, 0, SERVER, number, 100);
    add(scene, 0, SERVER,
        (struct event){
            .kind = EVENT_TRANSFER,
            .transfer = {key, 100, sender, flags, arrival_ns ? scene->time_ns - arrival_ns : 0}});
}

static void pass_on(struct scene *scene, uint64_t sleep_ns)
{
    for (uint32_t key = 1; key <= 2; key++) {
        transfer(scene, key, 0, 0, scene->time_ns);
        transfer(scene, key + 2, TRANSFER_SENT, 0, 0);
    }
    wake(scene, 1, BACKEND, SERVER);
    switch_to(scene, 1, 0, THREAD_RUNNABLE, BACKEND);
    enter(scene, 0, SERVER, SYS_epoll_wait, 5, 0x7f3a10000000);
    switch_to(scene, 0, SERVER, THREAD_SLEEPING, 0);
    if (sleep_ns) {
        switch_to(scene, 1, BACKEND, THREAD_SLEEPING, 0);
        scene->time_ns += sleep_ns;
        add(scene, 1, BACKEND,
            (struct event){.kind = EVENT_WAKING, .waking = {0, CONTEXT_TIMER, 0}});
        add(scene, 1, BACKEND, (struct event){.kind = EVENT_WAKEUP, .wakeup = {1}});
        switch_to(scene, 1, 0, THREAD_RUNNABLE, BACKEND);
    }
    wake(scene, 0, SERVER, BACKEND);
    const uint64_t answered_ns = scene->time_ns;
    switch_to(scene, 1, BACKEND, THREAD_SLEEPING, 0);
    switch_to(scene, 0, 0, THREAD_RUNNABLE, SERVER);
    leave(scene, 0, SERVER, SYS_epoll_wait, 2);
    for (uint32_t key = 1; key <= 2; key++) {
        transfer(scene, key + 2, 0, BACKEND, answered_ns);
        transfer(scene, key, TRANSFER_SENT, 0, 0);
    }
}

static void sleep_until(struct scene *scene, uint64_t until_ns)
{
    if (until_ns <= scene->time_ns)
        return;
    enter(scene, 0, SERVER, SYS_epoll_wait, 5, 0x7f3a10000000);
    switch_to(scene, 0, SERVER, THREAD_SLEEPING, 0);
    scene->time_ns = max_u64(scene->time_ns, until_ns);
    wake(scene, 0, SERVER, 0);
    switch_to(scene, 0, 0, THREAD_RUNNABLE, SERVER);
    leave(scene, 0, SERVER, SYS_epoll_wait, 2);
}

static uint64_t write_proxy(struct capture_writer *writer, uint64_t events, uint64_t least_ns)
{
    struct scene scene = {.writer = writer, .time_ns = STORY_START_NS};
    name_task(&scene, SERVER, "proxy", TASK_TARGET);
    name_task(&scene, BACKEND, "backend", 0);
    switch_to(&scene, 0, 0, THREAD_RUNNABLE, SERVER);
    for (uint16_t key = 1; key <= 4; key++)
        add(&scene, 0, SERVER,
            (struct event){.kind = EVENT_SOCKET,
                           .text = key <= 2 ? "127.0.0.1:8080 127.0.0.1" : "127.0.0.1:9000",
                           .socket = {key, key, key <= 2 ? 8080 : 9000, (uint16_t)(40000 + key),
                                      key <= 2 ? SOCKET_ACCEPTED : 0}});
    for (uint64_t tenth = 1; tenth <= 10; tenth++) {
        while (scene.count < events / 10 * tenth) {
            pass_on(&scene, 0);
            sleep_until(&scene, STORY_START_NS + scale_u64(least_ns, scene.count, events));
        }
        if (tenth < 10)
            pass_on(&scene, (tenth + 1) * NS_PER_MS);
    }
    return scene.time_ns + 1;
}

static uint64_t write_script(struct capture_writer *writer, uint64_t children)
{
    struct scene scene = {.writer = writer, .time_ns = STORY_START_NS};
    name_task(&scene, SHELL, "sh", TASK_TARGET | TASK_LAUNCHED);
    switch_to(&scene, 0, 0, THREAD_RUNNABLE, SHELL);
    for (uint32_t child = SHELL + 1; child <= SHELL + children; child++) {
        add(&scene, 0, child, ev_fork(0, child, child, SHELL));
        add(&scene, 0, child, (struct event){.kind = EVENT_WAKEUP});
        enter(&scene, 0, SHELL, SYS_wait4, child, 0);
        switch_to(&scene, 0, SHELL, THREAD_SLEEPING, child);
        scene.time_ns += 5 * NS_PER_MS;
        add(&scene, 0, child, ev_exit(0, 0, child));
        wake(&scene, 0, SHELL, child);
        switch_to(&scene, 0, child, THREAD_DEAD, SHELL);
        leave(&scene, 0, SHELL, SYS_wait4, child);
    }
    return scene.time_ns + NS_PER_MS;
}

static void add_to_capture(void *writer, const struct event *event)
{
    capture_add_event(writer, event);
}

int main(int argc, char **argv)
{
    const bool is_story = argc == 5 && strcmp(argv[2], "story") == 0;
    const bool is_holder_busy = argc == 4 && strcmp(argv[2], "busy-holder") == 0;
    const bool is_hour = argc == 4 && strcmp(argv[2], "proxy-hour") == 0;
    const bool is_proxy = is_hour || (argc == 4 && strcmp(argv[2], "proxy") == 0);
    const bool is_script = argc == 4 && strcmp(argv[2], "script") == 0;
    if (!is_story && !is_holder_busy && !is_proxy && !is_script &&
        (argc != 4 || strcmp(argv[2], "server") != 0)) {
        fputs("usage: long_capture FILE server|busy-holder|proxy|proxy-hour EVENTS, "
              "FILE script CHILDREN, or FILE story STEPS SEED\n",
              stderr);
        return 2;
    }
    const int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0) {
        perror(argv[1]);
        return 1;
    }
    struct capture_writer *writer = capture_writer_new(fd, argv[1]);
    const uint64_t count = strtoull(argv[3], NULL, 10);
    capture_add_start(writer, STORY_START_NS);
    capture_add_end(writer, is_story    ? random_story(strtoull(argv[4], NULL, 10), (uint32_t)count,
                                                       &(struct event_sink){add_to_capture, writer})
                            : is_proxy  ? write_proxy(writer, count, is_hour ? 3600 * NS_PER_S : 0)
                            : is_script ? write_script(writer, count)
                                        : write_server(writer, count, is_holder_busy));
    struct error error;
    const bool failed = capture_flush(writer, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    capture_writer_free(writer);
    return failed;
}
