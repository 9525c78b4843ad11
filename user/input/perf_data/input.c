/* Hands each record of a perf.data to the part that knows it, and keeps time and losses. */
#include "input/perf_data/input.h"

#include "base/text.h"
#include "input/perf_data/pt.h"
#include "input/perf_data/samples.h"
#include "input/perf_data/tracepoints.h"
#include "perf/file/order.h"

#include <errno.h>

/* LOST_SAMPLES with this flag counts what the user's own filter dropped. */
#define LOST_BY_FILTER (1 << 15)
/* PERF_RECORD_CALLCHAIN_DEFERRED, which older headers lack. */
#define RECORD_DEFERRED_CHAIN 22
/* `perf record --off-cpu` ends the file with a total for each stack, dated from here on. */
#define OFF_CPU_TOTALS_NS (UINT64_MAX << 32)
#define CLOCK_DATA_VERSION 1
#define LACKS_FORMATS "lacks the formats of its tracepoints, which perf writes last, so "
#define KEEP_FORMATS "let perf finish, or record with `-o -`, which writes them first"

struct importer {
    const struct perf_file *file;
    struct import import;
    struct perf_modules modules;
    struct perf_samples samples;
    struct perf_tracepoints tracepoints;
    struct time_range pt_range;
    enum lost_kind lost_kind;
    bool begins_at_sample;
    bool has_begun;
    bool has_deferred_chains;
    uint64_t end_ns;
    struct time_range dropped; /* by add_cut; else 0 */
    uint64_t lost_in_rings;
    uint64_t lost_in_all; /* as perf sums it up at the end */
    uint64_t timeless_samples;
    struct map mappings_by_pid;
    uint64_t mappings;
    const char *excess; /* the limit that ended the import; else NULL */
};

/* PT may begin before the first record, and the model begins at its first event with a time. */
static void begin(struct importer *importer, uint64_t time_ns)
{
    const uint64_t pt_ns = importer->pt_range.start_ns;
    import_begin(&importer->import, pt_ns ? min_u64(pt_ns, time_ns) : time_ns);
    importer->has_begun = true;
}

/*
 * With the switches and wake-ups of some CPUs only, threads would seem to wait for those that were
 * cut off. So the recording ends here. PT still needs its records, and samples stand alone.
 */
static void add_cut(void *context, uint64_t start_ns, uint64_t end_ns)
{
    struct importer *importer = context;
    if (importer->lost_kind == LOST_KERNEL_EVENTS && !importer->pt_range.end_ns)
        importer->dropped = (struct time_range){start_ns, end_ns};
}

static void add_loss(struct importer *importer, const struct perf_record *record, struct moment at)
{
    if (record->type == PERF_RECORD_LOST) {
        importer->lost_in_rings += record->lost.count;
        import_add_loss(&importer->import, at, sub_or_zero(record->origin.time_ns, at.time_ns),
                        record->lost.count, importer->lost_kind);
    } else if (at.time_ns) {
        import_add_loss(&importer->import, at, 0, record->lost.count, LOST_SAMPLES);
    } else if (!(record->misc & LOST_BY_FILTER)) {
        importer->lost_in_all += record->lost.count;
    }
}

static void add_sample(struct importer *importer, const struct perf_file_event *event,
                       const struct perf_record *record, struct moment at)
{
    const bool is_tracepoint = event->attr.type == PERF_TYPE_TRACEPOINT;
    importer->import.sample_count += !is_tracepoint;
    if (!at.time_ns && (is_tracepoint || !importer->import.samples.lacks_times))
        importer->timeless_samples++;
    else if (is_tracepoint)
        perf_tracepoints_add(&importer->tracepoints, event, record, at);
    else
        perf_samples_add(&importer->samples, event, record, at);
}

/* A fork copies all of a process's mappings, so a small file could ask for any amount of memory. */
static void count_mappings(struct importer *importer, const struct perf_record *record)
{
    struct map *counts = &importer->mappings_by_pid;
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) {
        map_set(counts, record->mapping.pid, map_get(counts, record->mapping.pid) + 1);
        importer->mappings++;
    } else if (record->type == PERF_RECORD_FORK && record->task.pid != record->task.parent_pid) {
        map_set(counts, record->task.pid, map_get(counts, record->task.parent_pid));
        importer->mappings += map_get(counts, record->task.pid);
    } else if (record->type == PERF_RECORD_COMM && record->comm.exec) {
        map_set(counts, record->comm.pid, 0);
    }
    if (importer->mappings > MAPPING_LIMIT ||
        model_builder_has_too_many_mappings(importer->import.builder))
        importer->excess = "16 million mappings";
}

static void add_record(void *context, const struct perf_file_event *event,
                       const struct perf_record *record, uint64_t order_ns)
{
    struct importer *importer = context;
    if (UNLIKELY(importer->import.tasks.by_tid.count > IMPORT_THREAD_LIMIT))
        importer->excess = "a million threads";
    if (UNLIKELY(importer->excess || importer->dropped.end_ns))
        return;
    if (UNLIKELY(order_ns >= OFF_CPU_TOTALS_NS)) {
        importer->import.off_cpu_totals += record->type == PERF_RECORD_SAMPLE;
        return;
    }
    if (UNLIKELY(!importer->has_begun) && importer->begins_at_sample &&
        record->type != PERF_RECORD_SAMPLE && record->type != PERF_RECORD_LOST)
        order_ns = 0;
    const bool has_cpu = event->attr.sample_type & PERF_SAMPLE_CPU && order_ns;
    const struct moment at = {order_ns, has_cpu && record->origin.cpu < CPU_LIMIT
                                            ? (uint16_t)record->origin.cpu
                                            : CPU_UNKNOWN};
    if (UNLIKELY(!importer->has_begun) && order_ns)
        begin(importer, order_ns - (importer->begins_at_sample && order_ns > 1));
    if (order_ns)
        importer->end_ns = max_u64(importer->end_ns, record->origin.time_ns);
    if (LIKELY(record->type == PERF_RECORD_SAMPLE)) {
        add_sample(importer, event, record, at);
        return;
    }
    count_mappings(importer, record);
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        perf_modules_map(&importer->modules, record, at.time_ns);
        break;
    case PERF_RECORD_KSYMBOL:
    case PERF_RECORD_TEXT_POKE:
        perf_kcore_add(&importer->modules.kcore, record);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        add_loss(importer, record, at);
        break;
    case RECORD_DEFERRED_CHAIN:
        importer->has_deferred_chains = true;
        break;
    default:
        import_add_record(&importer->import, record, at);
        break;
    }
}

static void preview(void *context, const struct perf_record *sample)
{
    struct importer *importer = context;
    perf_tracepoints_preview(&importer->tracepoints, sample);
}

/* All events share the rings, so a loss there may be of any kind: this is the worst of them. */
static enum lost_kind lost_kind_of(const struct importer *importer)
{
    bool has_switches = false;
    vec_foreach(event, &importer->file->events)
        has_switches |= event->attr.context_switch;
    if (has_switches || importer->tracepoints.feed->kinds)
        return LOST_KERNEL_EVENTS;
    return importer->pt_range.end_ns ? LOST_SIDEBAND : LOST_SAMPLES;
}

/*
 * perf follows forks and mappings long before it enables the tracepoints. To begin there would show
 * whoever switches first as having run all the while.
 */
static bool begins_at_sample(const struct importer *importer)
{
    bool begins_at_exec = false;
    vec_foreach(event, &importer->file->events)
        begins_at_exec |= event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.enable_on_exec;
    return tracepoint_feed_has(importer->tracepoints.feed, TRACEPOINT_SWITCH) && !begins_at_exec &&
           !importer->pt_range.end_ns;
}

static int read_events(struct importer *importer, const struct recording_options *options,
                       struct error *error)
{
    const char *name = importer->file->name;
    if (importer->tracepoints.formats.is_over_limit)
        return error_set(error, EFBIG,
                         "%s has a tracepoint's format of over 1 MiB, which is the limit; record "
                         "without that tracepoint",
                         name);
    struct perf_reader reader = perf_reader_over(importer->file);
    const struct perf_ordered_sink sink = {add_record, importer, importer->tracepoints.skips,
                                           importer->tracepoints.feed->learn_rest ? preview : NULL,
                                           add_cut};
    const uint64_t bad_records = perf_read_in_order(&reader, &sink, options->progress);
    const int status = perf_reader_check_end(&reader, options->notifier, error);
    importer->import.is_cut_off = reader.end != PERF_READ_WHOLE;
    perf_reader_fini(&reader);
    if (status)
        return status;
    if (importer->excess)
        return error_set(error, EFBIG,
                         "%s has more than %s, which is the limit; record a shorter time or fewer "
                         "processes",
                         name, importer->excess);
    const bool has_content = importer->import.sample_count || importer->import.has_switch_records ||
                             importer->tracepoints.feed->kinds || importer->pt_range.end_ns;
    if (importer->tracepoints.lacks_formats && !has_content)
        return error_set(error, EINVAL,
                         "%s " LACKS_FORMATS "none of its events can be read; " KEEP_FORMATS, name);
    if (importer->tracepoints.lacks_formats)
        notify(options->notifier, "%s " LACKS_FORMATS "they are left out; " KEEP_FORMATS, name);
    if (importer->dropped.end_ns && !importer->has_begun)
        return error_set(error, EINVAL,
                         "%s is cut off before the first events of some CPUs, without which the "
                         "others would mislead; get the whole file",
                         name);
    if (importer->dropped.end_ns)
        notify(options->notifier, "%s: left out the last %s, which the cut took from some CPUs",
               name, text_duration(importer->dropped.end_ns - importer->dropped.start_ns).text);
    if (importer->timeless_samples && !importer->end_ns && !has_content)
        return error_set(
            error, EINVAL,
            "%s has tracepoints without times, which cannot be put in order; record with -T", name);
    if (importer->has_deferred_chains)
        notify(options->notifier,
               "%s has deferred call chains, whose user frames are left out; record without "
               "`defer`, or convert the output of `perf script --ns` instead",
               name);
    if (bad_records)
        notify(options->notifier, "%s: skipped %s malformed records", name,
               text_count(bad_records).text);
    if (importer->timeless_samples)
        notify(options->notifier, "%s: skipped %s samples without a time; record with -T", name,
               text_count(importer->timeless_samples).text);

    if (!importer->has_begun && importer->pt_range.start_ns)
        begin(importer, importer->pt_range.start_ns);
    /* A ring that stays full to the end never gets to report it. */
    if (importer->lost_in_all > importer->lost_in_rings)
        import_add_loss(&importer->import, (struct moment){importer->end_ns, CPU_UNKNOWN}, 0,
                        importer->lost_in_all - importer->lost_in_rings, importer->lost_kind);
    return 0;
}

static bool has_times(const struct perf_file *file)
{
    bool found = false;
    vec_foreach(event, &file->events)
        found |= (event->attr.sample_type & PERF_SAMPLE_TIME) != 0;
    return found;
}

/* perf reads the wall clock only when -k has chosen its own, and never notes the zone. */
static void describe_machine(struct model_builder *builder, const struct perf_file *file)
{
    model_builder_name_machine(builder, perf_file_text(file, PERF_FEATURE_HOSTNAME),
                               perf_file_text(file, PERF_FEATURE_OSRELEASE));
    struct cursor in = file->features[PERF_FEATURE_CLOCK_DATA];
    if (!in.next || cursor_u32(&in) != CLOCK_DATA_VERSION)
        return;
    cursor_u32(&in); /* which clock */
    const uint64_t wall_ns = cursor_u64(&in), own_ns = cursor_u64(&in);
    if (!in.failed)
        model_builder_add(builder,
                          &(struct event){.kind = EVENT_WALL_CLOCK,
                                          .cpu = CPU_UNKNOWN,
                                          .wall_clock.offset_ns = (int64_t)(wall_ns - own_ns)});
}

static int read_file(struct recording *recording, const struct perf_file *file,
                     const struct recording_options *options, struct error *error)
{
    struct importer importer = {.file = file,
                                .pt_range = perf_pt_read(file, &recording->pt, options->notifier)};
    import_init(&importer.import, recording, options);
    describe_machine(importer.import.builder, file);
    importer.import.samples.lacks_times = !has_times(file) && !recording->pt.pieces.count;
    if (has_times(file) && !recording->pt.pieces.count)
        model_builder_use_windows(importer.import.builder, options->windows);
    perf_modules_init(&importer.modules, &importer.import, file);
    perf_samples_init(&importer.samples, &importer.modules);
    perf_tracepoints_init(&importer.tracepoints, &importer.samples);
    importer.lost_kind = lost_kind_of(&importer);
    importer.begins_at_sample = begins_at_sample(&importer);

    const int status = read_events(&importer, options, error);
    if (recording->pt.setup.kernel) /* so that the kernel is listed if its code is missing */
        perf_modules_locate_in_kernel(&importer.modules, 0);
    /* A nanosecond at either end gives the first and last switch a sched slice on both sides. */
    const uint64_t end_ns = importer.end_ns + importer.begins_at_sample;
    import_finish(&importer.import, max_u64(end_ns, importer.pt_range.end_ns),
                  status ? NULL : file->name);

    map_fini(&importer.mappings_by_pid);
    perf_tracepoints_fini(&importer.tracepoints);
    perf_samples_fini(&importer.samples);
    perf_modules_fini(&importer.modules);
    return status;
}

int perf_input_read(struct recording *recording, const char *name,
                    const struct recording_options *options, struct error *error)
{
    struct perf_file file;
    int status = perf_file_init(&file, recording->file, recording->file_bytes, name, error);
    file.drops_pages = true;
    if (!status)
        status = read_file(recording, &file, options, error);
    perf_file_fini(&file);
    return status;
}
