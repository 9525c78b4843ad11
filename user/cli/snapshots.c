#include "cli/snapshots.h"

#include "base/text.h"
#include "cli/converter.h"
#include "cli/series_names.h"
#include "record/flight_recorder.h"

#define LISTED_HITS 10

struct snapshots {
    const struct options *options;
    struct console *console;
    struct progress progress;
    struct converter *converter;
    struct flight *flight;
    struct take *next; /* its files are open before its trigger fires */
    bool is_next_saved;
    uint64_t next_severity;
    uint64_t hit_count;
    uint64_t unsaved_hit_count;
};

static void show_progress(void *context, const char *step, uint64_t done, uint64_t total)
{
    const struct snapshots *snapshots = context;
    if (snapshots->console->shows_progress && !converter_is_busy(snapshots->converter))
        progress_show(&snapshots->console->progress, step, done, total);
}

int snapshots_new(const struct options *options, const struct target *target,
                  struct console *console, const struct stop_request *stop, struct snapshots **out,
                  struct error *error)
{
    struct snapshots *snapshots = *out = xmalloc(sizeof(*snapshots));
    *snapshots = (struct snapshots){
        .options = options, .console = console, .progress = {show_progress, snapshots}};
    const int result = take_new(options, options->snapshots != 1, &snapshots->next, error);
    return result ? result
                  : converter_new(options, target, console, stop, &snapshots->converter, error);
}

const struct progress *snapshots_progress(const struct snapshots *snapshots)
{
    return &snapshots->progress;
}

int snapshots_begin(struct snapshots *snapshots, struct recorder *recorder, struct error *error)
{
    const struct options *options = snapshots->options;
    const char *paths[2 + REPORT_OUTPUTS] = {options->timeline_path, options->capture_path};
    for (size_t i = 0; i < REPORT_OUTPUTS; i++)
        paths[2 + i] = options->report_paths[i];
    for (size_t i = 0; options->snapshots != 1 && i < ARRAY_SIZE(paths); i++) {
        const int result = series_move_aside(paths[i], &snapshots->console->notifier, error);
        if (result)
            return result;
    }
    snapshots->flight = flight_new(recorder);
    return 0;
}

static void list_hit(const struct notifier *notifier, const struct trigger_hit *hit,
                     uint64_t first_ns)
{
    char thread[32] = "";
    char duration[48] = "";
    if (hit->tid)
        snprintf(thread, sizeof(thread), " in thread %u", hit->tid);
    if (hit->duration_ns)
        snprintf(duration, sizeof(duration), ", for %s", text_duration(hit->duration_ns).text);
    notify(notifier, "  %s at %+.3f s%s%s", hit->spec,
           (double)(int64_t)(hit->time_ns - first_ns) / NS_PER_S, thread, duration);
}

/* `refusal` is NULL if they get a snapshot. */
static void announce_hits(struct snapshots *snapshots, const struct flight_result *fired,
                          const char *refusal)
{
    const struct notifier *notifier = &snapshots->console->notifier;
    if (!fired->hit_count) {
        notify(notifier, "no trigger fired; saving the last window");
        return;
    }
    const uint64_t count = fired->hit_count + fired->unlisted_count;
    snapshots->hit_count += count;
    snapshots->unsaved_hit_count += refusal ? count : 0;
    char others[64] = "";
    if (count > 1)
        snprintf(others, sizeof(others), ", and %s more after it", text_count(count - 1).text);
    notify(notifier, "%s fired%s; %s%s", fired->hits[0].spec, others,
           refusal ? "no snapshot, as " : "saving the window", refusal ? refusal : "");
    for (size_t i = 0; (count > 1 || refusal) && i < min_u64(fired->hit_count, LISTED_HITS); i++)
        list_hit(notifier, &fired->hits[i], fired->hits[0].time_ns);
}

static int save(struct snapshots *snapshots, uint64_t severity, struct error *error)
{
    const struct notifier *notifier = &snapshots->console->notifier;
    const struct capture_file *capture = &snapshots->next->capture;
    int result = capture_file_show(capture, notifier, error);
    if (result)
        return result;
    result = flight_save(snapshots->flight, capture->fd, capture_file_name(capture), error);
    snapshots->is_next_saved = !capture_file_is_empty(capture);
    snapshots->next_severity = severity;
    return take_end_capture(snapshots->next, result, notifier, error);
}

static void hand_over(struct snapshots *snapshots)
{
    converter_add(snapshots->converter, snapshots->next, snapshots->next_severity);
    snapshots->next = NULL;
    snapshots->is_next_saved = false;
}

int snapshots_record(struct snapshots *snapshots, struct error *error)
{
    for (uint32_t number = 1;;) {
        const bool is_last = number == snapshots->options->snapshots;
        struct flight_result fired;
        int result = flight_wait(snapshots->flight, is_last, &fired, error);
        if (result || (!fired.hit_count && number > 1))
            return result;
        const char *refusal = converter_refusal(snapshots->converter, fired.severity);
        announce_hits(snapshots, &fired, refusal);
        if (refusal) {
            if (fired.has_ended || (result = flight_skip(snapshots->flight, error)))
                return result;
            continue;
        }
        /* The last is converted only once the target is left alone. */
        if ((result = save(snapshots, fired.severity, error)) || is_last || fired.has_ended)
            return result;
        hand_over(snapshots);
        if ((result = take_new(snapshots->options, ++number, &snapshots->next, error)))
            return result;
    }
}

int snapshots_finish(struct snapshots *snapshots, int result, struct error *error)
{
    const struct notifier *notifier = &snapshots->console->notifier;
    if (snapshots->is_next_saved)
        hand_over(snapshots);
    struct error later;
    const int converted = converter_finish(snapshots->converter, result ? &later : error);
    if (snapshots->options->snapshots != 1 && snapshots->hit_count)
        notify(notifier, "hits of triggers: %s in all, %s without a snapshot",
               text_count(snapshots->hit_count).text,
               text_count(snapshots->unsaved_hit_count).text);
    if (result && converted)
        notify(notifier, "%s", later.message);
    return result ? result : converted;
}

void snapshots_free(struct snapshots *snapshots)
{
    if (!snapshots)
        return;
    converter_free(snapshots->converter);
    if (snapshots->flight)
        flight_free(snapshots->flight);
    take_free(snapshots->next);
    free(snapshots);
}
