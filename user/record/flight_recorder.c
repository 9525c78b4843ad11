#include "record/flight_recorder.h"

#include "arch/x86_64/tsc.h"
#include "base/text.h"
#include "record/recorder_state.h"

#define TAIL_NS (50 * NS_PER_MS)
/* A tail lasts until so long after the last one, so that frequent hits share a snapshot. */
#define SPACING_NS NS_PER_S
/* Kept from before the window: each active task is named, and its state given, once a second. */
#define SCENE_NS (1200 * NS_PER_MS)
#define HISTORY_LIMIT_BYTES (256 * MIB)

struct flight {
    struct recorder *recorder;
    struct clock_pair first_pair;
    bool is_released;        /* a launched command */
    uint64_t whole_since_ns; /* the history lacks nothing after this */
    uint64_t armed_ns;       /* when the alarm was armed, and Intel PT restarted */
    uint64_t saved_until_ns; /* the end of the last snapshot */
    uint64_t spaced_until_ns;
    bool follows_crash; /* the last snapshot showed one */

    /* Of the snapshot to come. */
    struct trigger_hits hits;
    uint64_t frozen_ns;
    bool is_last;
};

/* A trigger on code switches itself off at each hit, so this is repeated. */
static void arm_triggers(const struct recorder *recorder)
{
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->set_armed)
            (*source)->ops->set_armed(*source, true);
}

/* An alarm freezes Intel PT, which must be restarted even if no snapshot was taken. */
static int rearm_alarm(const struct recorder *recorder, struct error *error)
{
    const int result = recorder->pt ? recorder->pt->ops->start(recorder->pt, error) : 0;
    alarm_arm(recorder->context.alarm, recorder->pt);
    return result;
}

static void snapshot_tasks(struct recorder *recorder)
{
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->snapshot_tasks)
            (*source)->ops->snapshot_tasks(*source);
}

static void drain_with_losses(struct recorder *recorder)
{
    recorder_drain(recorder);
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->report_pending_losses)
            (*source)->ops->report_pending_losses(*source);
}

static void forget_before(struct flight *flight, uint64_t before_ns)
{
    flight->whole_since_ns =
        capture_forget(flight->recorder->context.capture, before_ns, HISTORY_LIMIT_BYTES);
}

/* The indicator's caller says when its work began, or passes 0. */
static uint64_t duration_of(const struct flight *flight, const struct trigger_hit *hit)
{
    if (!hit->has_indicator || hit->start_tsc < flight->first_pair.tsc)
        return hit->duration_ns;
    struct clock_map clock = {0};
    clock_map_add(&clock, flight->first_pair);
    clock_map_add(&clock, clock_pair_now());
    const uint64_t start_ns = clock_map_to_ns(&clock, hit->start_tsc);
    clock_map_fini(&clock);
    return sub_or_zero(hit->time_ns, start_ns);
}

static bool is_crash(const struct trigger_hit *hit)
{
    return hit->value && !hit->has_indicator;
}

static uint64_t severity_of(const struct trigger_hit *hit)
{
    if (is_crash(hit))
        return SEVERITY_CRASH;
    return hit->is_request ? SEVERITY_REQUEST : hit->duration_ns;
}

static int compare_worst_first(const void *left, const void *right)
{
    const struct trigger_hit *a = left, *b = right;
    const int order = compare_u64(severity_of(b), severity_of(a));
    return order ? order : compare_u64(a->time_ns, b->time_ns);
}

/* Records for a tick at most, and collects the hits. False if the recording has ended. */
static bool step(struct flight *flight, uint64_t until_ns)
{
    struct recorder *recorder = flight->recorder;
    struct alarm *alarm = recorder->context.alarm;
    struct trigger_hits *hits = &flight->hits;
    if (!flight->is_last || !hits->list.count)
        arm_triggers(recorder);
    const bool goes_on = recorder_step(recorder, until_ns);
    if (!goes_on) /* a crash ends the target and also fires a trigger */
        recorder_drain(recorder);
    const uint64_t now_ns = clock_now_ns();
    if (recorder->snapshot_requested)
        alarm_raise(
            alarm, &(struct trigger_hit){.spec = "SIGUSR2", .time_ns = now_ns, .is_request = true});
    recorder->snapshot_requested = false;

    const size_t known_count = hits->list.count;
    alarm_take_hits(alarm, hits);
    for (size_t i = known_count; i < hits->list.count; i++)
        hits->list.items[i].duration_ns = duration_of(flight, &hits->list.items[i]);
    const uint64_t fired_ns = hits->list.count ? hits->list.items[0].time_ns : now_ns;
    forget_before(flight, sub_or_zero(fired_ns, recorder->options->window_ns + SCENE_NS));
    return goes_on;
}

static int wait_for_hit(struct flight *flight, bool *has_ended, struct error *error)
{
    struct alarm *alarm = flight->recorder->context.alarm;
    while (!flight->hits.list.count && !*has_ended) {
        const bool had_rung = alarm_frozen_ns(alarm) != 0;
        *has_ended = !step(flight, had_rung ? 0 : UINT64_MAX);
        const int result =
            had_rung && !flight->hits.list.count ? rearm_alarm(flight->recorder, error) : 0;
        if (result)
            return result;
    }
    flight->frozen_ns = alarm_frozen_ns(alarm);
    alarm_disarm(alarm);
    return 0;
}

/* A request does not wait for the spacing, and nor does a crash, unless crashes keep coming. */
static uint64_t tail_end_ns(const struct flight *flight)
{
    uint64_t end_ns =
        max_u64(flight->hits.list.items[0].time_ns + TAIL_NS, flight->spaced_until_ns);
    vec_foreach(hit, &flight->hits.list)
        if (hit->is_request || (is_crash(hit) && !flight->follows_crash))
            end_ns = min_u64(end_ns, hit->time_ns + TAIL_NS);
    return end_ns;
}

static int release_target(struct recorder *recorder, struct error *error)
{
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->launch && recorder->target->launched)
            (*source)->ops->launch(*source);
    return target_release(recorder->target, error);
}

struct flight *flight_new(struct recorder *recorder)
{
    struct flight *flight = xmalloc(sizeof(*flight));
    *flight = (struct flight){.recorder = recorder,
                              .first_pair = clock_pair_now(),
                              .armed_ns = recorder->start_ns,
                              .saved_until_ns = recorder->start_ns};
    alarm_arm(recorder->context.alarm, recorder->pt);
    arm_triggers(recorder);
    return flight;
}

void flight_free(struct flight *flight)
{
    vec_fini(&flight->hits.list);
    free(flight);
}

int flight_wait(struct flight *flight, bool is_last, struct flight_result *result,
                struct error *error)
{
    *result = (struct flight_result){0};
    struct trigger_hits *hits = &flight->hits;
    hits->list.count = hits->unlisted_count = 0;
    flight->is_last = is_last;
    int status = flight->is_released ? 0 : release_target(flight->recorder, error);
    flight->is_released = true;
    if (status || (status = wait_for_hit(flight, &result->has_ended, error)))
        return status;
    while (hits->list.count && !result->has_ended && clock_now_ns() < tail_end_ns(flight))
        result->has_ended = !step(flight, tail_end_ns(flight));
    flight->is_last |= result->has_ended;

    if (hits->list.count)
        qsort(hits->list.items + 1, hits->list.count - 1, sizeof(*hits->list.items),
              compare_worst_first);
    result->hits = hits->list.items;
    result->hit_count = hits->list.count;
    result->unlisted_count = hits->unlisted_count;
    vec_foreach(hit, &hits->list)
        result->severity = max_u64(result->severity, severity_of(hit));
    return 0;
}

/* Intel PT is frozen during a tail, so with it no tail is drawn out. */
static int resume(struct flight *flight, struct error *error)
{
    const struct recorder *recorder = flight->recorder;
    const int result = rearm_alarm(recorder, error);
    arm_triggers(recorder);
    flight->armed_ns = clock_now_ns();
    if (!recorder->pt)
        flight->spaced_until_ns =
            flight->armed_ns + min_u64(SPACING_NS, recorder->options->window_ns);
    return result;
}

int flight_skip(struct flight *flight, struct error *error)
{
    return resume(flight, error);
}

static void write_trigger(const struct flight *flight, const struct trigger_hit *hit)
{
    const uint64_t frozen_ns = hit->time_ns < flight->armed_ns ? 0 : flight->frozen_ns;
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_TRIGGER,
        .text = hit->spec,
        .trigger = {.has_indicator = hit->has_indicator,
                    .duration_ns = hit->duration_ns,
                    .freeze_delay_ns = sub_or_zero(frozen_ns, hit->time_ns),
                    .start_tsc = hit->start_tsc,
                    .value = hit->value},
    };
    capture_add_event(flight->recorder->context.capture, &event);
}

/* The first hit, and a worse one that is a crash or came in a tail that was drawn out. */
static void write_triggers(const struct flight *flight)
{
    const struct trigger_hit *hits = flight->hits.list.items;
    if (flight->hits.list.count)
        write_trigger(flight, &hits[0]);
    if (flight->hits.list.count > 1 && severity_of(&hits[1]) > severity_of(&hits[0]) &&
        (is_crash(&hits[1]) || hits[1].time_ns > hits[0].time_ns + TAIL_NS))
        write_trigger(flight, &hits[1]);
}

static bool has_crash(const struct flight *flight)
{
    vec_foreach(hit, &flight->hits.list)
        if (is_crash(hit))
            return true;
    return false;
}

/*
 * A snapshot begins where the last one ended. It reaches back into that one only to show a crash's
 * window, or the whole of what a trigger timed; and never across a time when Intel PT was frozen.
 */
static uint64_t choose_start_ns(const struct flight *flight, uint64_t end_ns)
{
    const struct recorder *recorder = flight->recorder;
    uint64_t fired_ns = end_ns;
    uint64_t wanted_ns = has_crash(flight) && !flight->follows_crash ? 0 : flight->saved_until_ns;
    vec_foreach(hit, &flight->hits.list) {
        fired_ns = min_u64(fired_ns, hit->time_ns);
        wanted_ns = min_u64(wanted_ns, sub_or_zero(hit->time_ns, hit->duration_ns));
    }
    wanted_ns = max_u64(wanted_ns, sub_or_zero(fired_ns, recorder->options->window_ns));
    wanted_ns = max_u64(wanted_ns, recorder->pt ? flight->armed_ns : recorder->start_ns);
    const uint64_t start_ns = min_u64(max_u64(wanted_ns, flight->whole_since_ns), fired_ns);
    if (start_ns > wanted_ns)
        notify(recorder->options->notifier,
               "the window holds only %s, as more would not fit in %s of memory",
               text_duration(fired_ns - start_ns).text, text_size(HISTORY_LIMIT_BYTES).text);
    return start_ns;
}

int flight_save(struct flight *flight, int fd, const char *name, struct error *error)
{
    struct recorder *recorder = flight->recorder;
    struct capture_writer *capture = recorder->context.capture;
    copier_hurry(recorder->context.copier);
    const uint64_t end_ns = clock_now_ns();
    const uint64_t start_ns = choose_start_ns(flight, end_ns);
    write_triggers(flight);
    if (recorder->pt) {
        recorder->pt->ops->stop(recorder->pt);
        recorder->pt->ops->finish(recorder->pt);
    }
    const uint64_t pt_copied_ns = clock_now_ns();
    flight->follows_crash = has_crash(flight);
    const int resumed = flight->is_last ? 0 : resume(flight, error);

    snapshot_tasks(recorder);
    drain_with_losses(recorder);
    flight->saved_until_ns = clock_now_ns();
    identity_write_known(recorder->context.identity, start_ns);
    copier_relax(recorder->context.copier);
    capture_add_clock_pair(capture, clock_pair_now());
    code_tracker_write_mappings(recorder->context.code);
    code_tracker_save(recorder->context.code, recorder->pt != NULL);
    recorder_remark(recorder, start_ns);
    const int result = capture_save_history(capture, fd, name, start_ns, end_ns, error);
    if (recorder->pt) /* or the next snapshot would decode these bytes again */
        forget_before(flight, pt_copied_ns);
    return result ? result : resumed;
}
