#include "record/flight_recorder.h"

#include "arch/x86_64/tsc.h"
#include "base/text.h"
#include "record/recorder_state.h"

#define TAIL_NS (50 * NS_PER_MS)
#define PAUSE_NS NS_PER_S
/* Kept from before the window: each active task is named, and its state given, once a second. */
#define SCENE_NS (1200 * NS_PER_MS)
#define HISTORY_LIMIT_BYTES (256 * MIB)

/* An alarm freezes Intel PT, which must be restarted even if no snapshot was taken. */
static int restart_pt(const struct recorder *recorder, struct error *error)
{
    return recorder->pt ? recorder->pt->ops->start(recorder->pt, error) : 0;
}

static void set_armed(struct recorder *recorder, bool armed)
{
    vec_foreach(source, &recorder->sources)
        if ((*source)->ops->set_armed)
            (*source)->ops->set_armed(*source, armed);
    recorder->flight.armed = armed;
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

static void forget_the_old(struct recorder *recorder, uint64_t now_ns)
{
    const uint64_t window_ns = recorder->options->window_ns;
    const uint64_t whole_since_ns = capture_forget(
        recorder->context.capture, sub_or_zero(now_ns, window_ns + SCENE_NS), HISTORY_LIMIT_BYTES);
    recorder->flight.whole_since_ns = max_u64(recorder->flight.whole_since_ns, whole_since_ns);
}

/* The indicator's caller says when its work began, or passes 0. */
static uint64_t duration_of(const struct recorder *recorder, const struct trigger_hit *hit)
{
    if (!hit->has_indicator || hit->start_tsc < recorder->flight.first_pair.tsc)
        return hit->duration_ns;
    struct clock_map clock = {0};
    clock_map_add(&clock, recorder->flight.first_pair);
    clock_map_add(&clock, clock_pair_now());
    const uint64_t start_ns = clock_map_to_ns(&clock, hit->start_tsc);
    clock_map_fini(&clock);
    return sub_or_zero(hit->time_ns, start_ns);
}

static void write_trigger(const struct recorder *recorder, const struct trigger_hit *hit,
                          uint64_t frozen_ns)
{
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_TRIGGER,
        .text = hit->spec,
        .trigger = {.has_indicator = hit->has_indicator,
                    .duration_ns = duration_of(recorder, hit),
                    .freeze_delay_ns = sub_or_zero(frozen_ns, hit->time_ns),
                    .start_tsc = hit->start_tsc,
                    .value = hit->value},
    };
    capture_add_event(recorder->context.capture, &event);
}

/* Sets *hit to the first trigger that fires, or leaves it NULL if the recording ends first. */
static int wait_for_hit(struct recorder *recorder, const struct trigger_hit **hit, bool *has_ended,
                        struct error *error)
{
    struct alarm *alarm = recorder->context.alarm;
    uint64_t frozen_ns = 0;
    while (!*hit && !*has_ended) {
        const bool had_rung = alarm_has_rung(alarm);
        if (!recorder->flight.armed && clock_now_ns() >= recorder->flight.arm_ns) {
            set_armed(recorder, true);
            notify(recorder->options->notifier, "armed again");
        }
        *has_ended = !recorder_step(recorder, UINT64_MAX);
        if (*has_ended) /* a crash ends the target and also fires a trigger */
            recorder_drain(recorder);
        const uint64_t now_ns = clock_now_ns();
        if (recorder->snapshot_requested)
            alarm_raise(alarm, &(struct trigger_hit){.spec = "SIGUSR2", .time_ns = now_ns});
        recorder->snapshot_requested = false;
        forget_the_old(recorder, now_ns);

        *hit = alarm_hit(alarm, &frozen_ns);
        if (!*hit && had_rung) {
            alarm_arm(alarm, recorder->pt);
            const int result = restart_pt(recorder, error);
            if (result)
                return result;
        }
    }
    if (*hit)
        write_trigger(recorder, *hit, frozen_ns);
    return 0;
}

void flight_begin(struct recorder *recorder)
{
    recorder->flight.first_pair = clock_pair_now();
    alarm_arm(recorder->context.alarm, recorder->pt);
    set_armed(recorder, true);
}

int flight_wait(struct recorder *recorder, struct flight_result *result, struct error *error)
{
    *result = (struct flight_result){0};
    if (!recorder->flight.arm_ns) {
        vec_foreach(source, &recorder->sources)
            if ((*source)->ops->launch && recorder->target->launched)
                (*source)->ops->launch(*source);
        const int status = target_release(recorder->target, error);
        if (status)
            return status;
    }
    const struct trigger_hit *hit = NULL;
    const int status = wait_for_hit(recorder, &hit, &result->has_ended, error);
    set_armed(recorder, false);
    recorder->flight.fired_ns = hit ? hit->time_ns : clock_now_ns();
    result->spec = hit ? hit->spec : NULL;
    alarm_disarm(recorder->context.alarm);

    const uint64_t tail_end_ns = recorder->flight.fired_ns + TAIL_NS;
    while (hit && !result->has_ended && clock_now_ns() < tail_end_ns)
        result->has_ended = !recorder_step(recorder, tail_end_ns);
    return status;
}

int flight_save(struct recorder *recorder, int fd, const char *name, struct error *error)
{
    struct capture_writer *capture = recorder->context.capture;
    const uint64_t end_ns = clock_now_ns();
    if (recorder->pt) {
        recorder->pt->ops->stop(recorder->pt);
        recorder->pt->ops->finish(recorder->pt);
    }
    snapshot_tasks(recorder);
    drain_with_losses(recorder);
    capture_add_clock_pair(capture, clock_pair_now());
    code_tracker_write_mappings(recorder->context.code);
    code_tracker_save(recorder->context.code, recorder->pt != NULL);

    const uint64_t fired_ns = recorder->flight.fired_ns;
    const uint64_t wanted_ns =
        max_u64(sub_or_zero(fired_ns, recorder->options->window_ns), recorder->start_ns);
    const uint64_t start_ns =
        min_u64(max_u64(wanted_ns, recorder->flight.whole_since_ns), fired_ns);
    if (start_ns > wanted_ns)
        notify(recorder->options->notifier,
               "the window holds only %s, as more would not fit in %s of memory",
               text_duration(fired_ns - start_ns).text, text_size(HISTORY_LIMIT_BYTES).text);
    recorder_remark(recorder, start_ns);
    return capture_save_history(capture, fd, name, start_ns, end_ns, error);
}

int flight_resume(struct recorder *recorder, struct error *error)
{
    /* The rings have overflowed while the snapshot was converted, which is no loss to anyone. */
    struct error unused;
    recorder_drain(recorder);
    drain_with_losses(recorder);
    capture_flush(recorder->context.capture, &unused);
    capture_forget(recorder->context.capture, UINT64_MAX, 0);

    capture_add_clock_pair(recorder->context.capture, clock_pair_now());
    snapshot_tasks(recorder);
    const int result = restart_pt(recorder, error);
    alarm_arm(recorder->context.alarm, recorder->pt);
    recorder->start_ns = clock_now_ns();
    recorder->flight.arm_ns = recorder->start_ns + min_u64(PAUSE_NS, recorder->options->window_ns);
    return result;
}
