#include "record/recorder_state.h"

#include "arch/x86_64/tsc.h"
#include "record/placement.h"
#include "record/source/tick_period.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#define TICK_NS (50 * NS_PER_MS)
/* If the recorder is killed, its capture lacks at most this much, plus one tick. */
#define FLUSH_NS (500 * NS_PER_MS)
/* A process counts as ended a little before its last switch. */
#define EXIT_GRACE_US 2000
#define PLACING_NS NS_PER_S

static int watch(const struct recorder *recorder, int fd, struct error *error)
{
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET};
    if (fd < 0 || epoll_ctl(recorder->context.epoll_fd, EPOLL_CTL_ADD, fd, &wanted) != 0)
        return error_set(error, errno, "cannot wait for events (%s); raise `ulimit -n`",
                         strerror(errno));
    return 0;
}

static int watch_for_the_end(struct recorder *recorder, struct error *error)
{
    sigset_t snapshot;
    sigemptyset(&snapshot);
    sigaddset(&snapshot, SIGUSR2);
    recorder->signal_fd = signalfd(-1, &snapshot, SFD_NONBLOCK | SFD_CLOEXEC);

    int result = watch(recorder, recorder->signal_fd, error);
    if (!result && recorder->options->stop)
        result = watch(recorder, recorder->options->stop->fd, error);
    vec_foreach(fd, &recorder->target->pid_fds)
        result = result ? result : watch(recorder, *fd, error);
    return result;
}

static bool is_asked_to_stop(const struct recorder *recorder)
{
    const struct stop_request *stop = recorder->options->stop;
    return stop && poll(&(struct pollfd){.fd = stop->fd, .events = POLLIN}, 1, 0) > 0;
}

static void take_snapshot_requests(struct recorder *recorder)
{
    for (struct signalfd_siginfo taken; read(recorder->signal_fd, &taken, sizeof(taken)) > 0;)
        recorder->snapshot_requested = true;
}

static int start_sources(struct recorder *recorder, struct error *error)
{
    struct capture_writer *capture = recorder->context.capture;
    struct utsname machine;
    if (uname(&machine) == 0)
        capture_add_info(capture, CAPTURE_INFO_KERNEL, machine.release);
    char period_ns[32];
    snprintf(period_ns, sizeof(period_ns), "%" PRIu64,
             tick_period_ns(recorder->options->sample_rate_hz));
    capture_add_info(capture, CAPTURE_INFO_SAMPLE_PERIOD, period_ns);
    capture_add_clock_pair(capture, clock_pair_now());
    const struct record_options *options = recorder->options;
    const struct identity_options identity = {options->args, options->kernel, options->window_ns};
    recorder->context.identity = identity_source_new(&recorder->context, &identity);
    *vec_add(&recorder->sources) = recorder->context.identity;

    vec_foreach(source, &recorder->sources) {
        const int result = (*source)->ops->start(*source, error);
        if (result)
            return result;
    }
    const uint64_t duration_ns = recorder->options->duration_ns;
    recorder->start_ns = recorder->flushed_ns = recorder->paired_ns = clock_now_ns();
    recorder->deadline_ns = duration_ns ? recorder->start_ns + duration_ns : UINT64_MAX;
    code_tracker_note_drained(recorder->context.code, recorder->start_ns);
    if (!recorder->options->window_ns)
        capture_add_start(capture, recorder->start_ns);
    return capture_flush(capture, error);
}

/* The copier does not know AUX rings, and PT fills one within milliseconds. */
static bool streams_pt(const struct recorder *recorder)
{
    return recorder->pt && recorder->options->pt.full;
}

int recorder_start(struct target *target, struct capture_writer *capture,
                   const struct record_options *options, struct recorder **out, struct error *error)
{
    struct recorder *recorder = xcalloc(1, sizeof(*recorder));
    recorder->target = target;
    recorder->options = options;
    recorder->membership = MEMBERSHIP_NONE;
    recorder->context = (struct source_context){
        .target = target,
        .capture = capture,
        .code = code_tracker_new(capture, options->notifier),
        .notifier = options->notifier,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .clock_offset_ns = clock_namespace_offset_ns(),
    };
    recorder->context.copier = copier_new(recorder->context.epoll_fd);
    sched_getaffinity(0, sizeof(recorder->own_cpus), &recorder->own_cpus);

    int result = watch_for_the_end(recorder, error);
    if (!result && options->window_ns)
        result = alarm_new(recorder->context.epoll_fd, &recorder->context.alarm, error);
    if (result || (result = recorder_open_sources(recorder, error)) ||
        (result = start_sources(recorder, error)) ||
        (result = copier_start(recorder->context.copier, streams_pt(recorder), error))) {
        recorder_free(recorder);
        return result;
    }
    *out = recorder;
    return 0;
}

bool recorder_has_pt(const struct recorder *recorder)
{
    return recorder->pt != NULL;
}

bool recorder_has_samples(const struct recorder *recorder)
{
    return recorder->has_samples;
}

/* A target may be pinned at any time, as by the taskset that we launch. */
static void avoid_the_targets(struct recorder *recorder, uint64_t now_ns)
{
    if (now_ns - recorder->placed_ns < PLACING_NS)
        return;
    const cpu_set_t others = placement_other_cpus(recorder->target, &recorder->own_cpus);
    copier_prefer_cpus(recorder->context.copier, &others);
    recorder->placed_ns = now_ns;
}

void recorder_drain(struct recorder *recorder)
{
    const uint64_t start_ns = clock_now_ns();
    vec_foreach(source, &recorder->sources)
        (*source)->ops->drain(*source);
    code_tracker_note_drained(recorder->context.code, start_ns);
}

void recorder_remark(struct recorder *recorder, uint64_t since_ns)
{
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->remark)
            (*source)->ops->remark(*source, since_ns);
}

bool recorder_step(struct recorder *recorder, uint64_t until_ns)
{
    const struct record_options *options = recorder->options;
    struct capture_writer *capture = recorder->context.capture;
    until_ns = min_u64(until_ns, recorder->deadline_ns);
    copier_wait(recorder->context.copier, until_ns, TICK_NS);
    const uint64_t now_ns = clock_now_ns();
    take_snapshot_requests(recorder);
    if (now_ns >= recorder->deadline_ns || is_asked_to_stop(recorder) || capture_failed(capture))
        return false;
    if (membership_has_ended(recorder, now_ns)) {
        usleep(EXIT_GRACE_US);
        return false;
    }

    recorder_drain(recorder);
    membership_follow(recorder, now_ns);
    avoid_the_targets(recorder, now_ns);
    if (recorder->pt && now_ns - recorder->paired_ns >= TICK_NS) {
        capture_add_clock_pair(capture, clock_pair_now());
        recorder->paired_ns = now_ns;
    }
    if (now_ns - recorder->flushed_ns >= FLUSH_NS) {
        struct error kept_by_the_writer;
        capture_flush(capture, &kept_by_the_writer);
        recorder->flushed_ns = now_ns;
    }
    progress_show(options->progress, options->window_ns ? "waiting for a trigger" : "recording",
                  now_ns - recorder->start_ns, options->window_ns ? 0 : options->duration_ns);
    return true;
}

int recorder_run(struct recorder *recorder, struct error *error)
{
    struct capture_writer *capture = recorder->context.capture;
    const int result = target_release(recorder->target, error);
    if (result)
        return result;
    while (recorder_step(recorder, UINT64_MAX)) {
    }

    copier_hurry(recorder->context.copier);
    const uint64_t end_ns = clock_now_ns();
    /* In reverse order, since PT cannot be split among threads without the switches. */
    for (size_t i = recorder->sources.count; i--;)
        recorder->sources.items[i]->ops->stop(recorder->sources.items[i]);
    copier_relax(recorder->context.copier);
    capture_add_clock_pair(capture, clock_pair_now());
    vec_foreach(source, &recorder->sources)
        (*source)->ops->finish(*source);
    recorder_remark(recorder, recorder->start_ns);
    code_tracker_save(recorder->context.code, recorder->pt != NULL);
    capture_add_end(capture, end_ns);
    return capture_flush(capture, error);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    copier_stop(recorder->context.copier);
    alarm_free(recorder->context.alarm);
    vec_foreach(source, &recorder->sources)
        (*source)->ops->free(*source);
    vec_fini(&recorder->sources);
    code_tracker_free(recorder->context.code);
    copier_free(recorder->context.copier);
    membership_fini(&recorder->membership);
    close(recorder->signal_fd);
    close(recorder->context.epoll_fd);
    free(recorder);
}
