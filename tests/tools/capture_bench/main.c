/*
 * capture_bench FILE: writes ten million generated events, like those of a server and its client on
 * two CPUs, to FILE as a capture. Opens that, and prints the CPU time of each step.
 */
#include "capture/writer.h"
#include "input/recording.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TOTAL_EVENTS 10000000
#define RUN_EVENTS 4000 /* what one drain finds in one CPU's ring */
#define CONNECTIONS 50
#define PRIORITY 120

struct cpu_events {
    uint16_t cpu;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t seed;
    VEC(struct event) events;
};

static uint64_t cpu_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t below(struct cpu_events *stream, uint64_t limit)
{
    return hash_u64(hash_u64(++stream->seed)) % limit;
}

static void add(struct cpu_events *stream, uint64_t least_ns, struct event event)
{
    stream->time_ns += least_ns + below(stream, least_ns);
    event.time_ns = stream->time_ns;
    event.cpu = stream->cpu;
    *vec_add(&stream->events) = event;
}

static void add_enter(struct cpu_events *stream, uint32_t number, uint64_t fd, uint64_t address)
{
    add(stream, 500,
        (struct event){.kind = EVENT_SYSCALL_ENTER,
                       .tid = stream->tid,
                       .enter = {number, ABI_X86_64, .args = {fd, address, 16384}}});
}

static void add_exit(struct cpu_events *stream, uint32_t number, uint64_t result)
{
    add(stream, 2000,
        (struct event){.kind = EVENT_SYSCALL_EXIT,
                       .tid = stream->tid,
                       .exit = {number, ABI_X86_64, (int64_t)result}});
}

static void add_sleep(struct cpu_events *stream)
{
    add(stream, 800,
        (struct event){.kind = EVENT_SWITCH,
                       .tid = stream->tid,
                       .sched_switch = {0, THREAD_SLEEPING, 0, PRIORITY, PRIORITY}});
    add(stream, 9000,
        (struct event){
            .kind = EVENT_WAKING, .tid = stream->tid, .waking = {0, CONTEXT_SOFTIRQ, 3}});
    add(stream, 900,
        (struct event){.kind = EVENT_WAKEUP, .tid = stream->tid, .wakeup = {stream->cpu}});
    add(stream, 700,
        (struct event){.kind = EVENT_SWITCH,
                       .sched_switch = {stream->tid, THREAD_RUNNABLE, 0, PRIORITY, PRIORITY}});
}

static void add_loop_pass(struct cpu_events *stream)
{
    const uint64_t ready = 1 + below(stream, 4);
    add_enter(stream, SYS_epoll_wait, 5, 0x7f3a10000000);
    if (below(stream, 2))
        add_sleep(stream);
    add_exit(stream, SYS_epoll_wait, ready);
    for (uint64_t i = 0; i < ready; i++) {
        const uint64_t fd = 8 + below(stream, CONNECTIONS);
        add_enter(stream, SYS_read, fd, 0x7f3a20000000 + fd * 0x5000);
        add_exit(stream, SYS_read, 45);
        add_enter(stream, SYS_write, fd, 0x7f3a30000000 + fd * 0x5000);
        add_exit(stream, SYS_write, 5);
    }
}

static int write_capture(int fd, const char *name, struct error *error)
{
    struct cpu_events streams[] = {{.cpu = 0, .tid = 700, .time_ns = NS_PER_S},
                                   {.cpu = 1, .tid = 800, .time_ns = NS_PER_S, .seed = UINT32_MAX}};
    struct capture_writer *writer = capture_writer_new(fd, name);
    capture_add_start(writer, NS_PER_S);
    uint64_t count = 0, spent_ns = 0;
    for (size_t turn = 0; count < TOTAL_EVENTS; turn++) {
        struct cpu_events *stream = &streams[turn % ARRAY_SIZE(streams)];
        for (stream->events.count = 0; stream->events.count < RUN_EVENTS;)
            add_loop_pass(stream);
        const uint64_t start_ns = cpu_time_ns();
        vec_foreach(event, &stream->events)
            capture_add_event(writer, event);
        spent_ns += cpu_time_ns() - start_ns;
        count += stream->events.count;
    }
    capture_add_end(writer, max_u64(streams[0].time_ns, streams[1].time_ns));
    const int status = capture_flush(writer, error);
    printf("write: %.1f ns and %.2f bytes per event\n", (double)spent_ns / (double)count,
           (double)lseek(fd, 0, SEEK_CUR) / (double)count);
    capture_writer_free(writer);
    vec_fini(&streams[0].events);
    vec_fini(&streams[1].events);
    return status;
}

static int open_capture(int fd, const char *name, struct error *error)
{
    const uint64_t start_ns = cpu_time_ns();
    struct recording *recording;
    const int status = recording_open(fd, name, &(struct recording_options){0}, &recording, error);
    if (status)
        return status;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("open: %.2f s and %ld MB for %.1f million events\n",
           (double)(cpu_time_ns() - start_ns) / NS_PER_S, usage.ru_maxrss / 1024,
           (double)recording->model->counts.kernel_events / 1e6);
    recording_free(recording);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: capture_bench FILE\n", stderr);
        return 2;
    }
    const int fd = open(argv[1], O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0) {
        perror(argv[1]);
        return 1;
    }
    struct error error;
    const bool failed = write_capture(fd, argv[1], &error) || open_capture(fd, argv[1], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    close(fd);
    return failed;
}
