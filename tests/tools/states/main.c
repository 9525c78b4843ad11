/* Prints a recording's thread states, stops, throttles and sched slices, as one JSON object a line.
 */
#include "input/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static uint32_t tid_of(const struct model *model, thread_id id)
{
    return id == THREAD_NONE ? 0 : model->threads.items[id].tid;
}

static void begin_line(const char *kind, uint32_t tid, uint64_t start_ns, uint64_t end_ns)
{
    printf("{\"is\": \"%s\", \"tid\": %u, \"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64, kind,
           tid, start_ns, end_ns);
}

static void print_thread(const struct model *model, const struct thread *thread)
{
    static const char *const states[] = {"unknown",         "running", "runnable", "sleeping",
                                         "uninterruptible", "idle",    "stopped",  "traced",
                                         "parked",          "frozen"};
    static const char *const stops[] = {"signal", "ptrace", "freezer"};
    begin_line("thread", thread->tid, thread->start_ns, thread->end_ns);
    printf(", \"pid\": %u, \"is_tracer\": %d}\n", thread->pid, thread->is_tracer);
    if (!thread->is_target)
        return;
    vec_foreach(interval, &thread->intervals) {
        begin_line(states[interval->state], thread->tid, interval->start_ns,
                   interval_end_ns(thread, interval));
        printf(", \"is_lost\": %d, \"woken_by_task\": %d, \"woken_by_interrupt\": %d}\n",
               (interval->flags & INTERVAL_LOST) != 0,
               interval->context == CONTEXT_TASK && interval->waker != THREAD_NONE,
               interval->context != CONTEXT_TASK && interval->context != CONTEXT_UNKNOWN);
    }
    vec_foreach(stop, &thread->stops) {
        begin_line("stop", thread->tid, stop->time_ns, stop->time_ns);
        printf(", \"kind\": \"%s\", \"by\": %u, \"signal\": %u}\n", stops[stop->kind],
               tid_of(model, stop->by), stop->signal);
    }
    vec_foreach(throttle, &thread->throttles) {
        begin_line("throttle", thread->tid, throttle->end_ns - throttle->throttled_ns,
                   throttle->end_ns);
        puts("}");
    }
}

int main(int argc, char **argv)
{
    const int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    const struct recording_options options = {.without_lines = true};
    struct error error = {"usage: states RECORDING"};
    struct recording *recording = NULL;
    if (fd < 0 || recording_open(fd, argv[1], &options, &recording, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const struct model *model = recording->model;
    vec_foreach(thread, &model->threads)
        print_thread(model, thread);
    vec_foreach(cpu, &model->cpus) {
        vec_foreach(slice, &cpu->slices) {
            begin_line("slice", tid_of(model, slice->thread), slice->start_ns,
                       sched_slice_end_ns(model, cpu, slice));
            printf(", \"priority\": %d, \"policy\": %u}\n", slice->priority, slice->policy);
        }
    }
    recording_free(recording);
    return 0;
}
