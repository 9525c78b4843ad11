#include "input/perf_data/tracepoints.h"

#include "perf/file/reader.h"

/* So many samples with their payload's id show that perf ran in the root PID namespace. */
#define AGREEING_SAMPLES 4
#define RECENT_TASKS 256
#define TABLED_STATES 3

/* The start of every payload, which has not changed since 2011. */
static const struct trace_field COMMON_FLAGS = {.offset = 2, .size_bytes = 1};
static const struct trace_field COMMON_PID = {.offset = 4, .size_bytes = 4};

enum field_role {
    SUBJECT_TID,
    SUBJECT_NAME,
    SUBJECT_PRIORITY,
    OTHER_TID,
    OTHER_NAME,
    OTHER_PRIORITY,
    VALUE, /* the state, the CPU or the result */
    NUMBER,
    FIELD_ROLES
};

struct tracepoint_layout {
    enum tracepoint_kind kind;
    const char *name; /* NULL if its samples are to be left out */
    bool lacks_format;
    uint32_t number;
    struct trace_field fields[FIELD_ROLES];
    struct trace_field args[SYSCALL_ARGS];
    char state_letters[64];
    uint8_t states[TABLED_STATES]; /* enum thread_state, by the lowest values of prev_state */
};

static const char *const FIELD_NAMES[][FIELD_ROLES] = {
    [TRACEPOINT_SWITCH] = {"prev_pid", "prev_comm", "prev_prio", "next_pid", "next_comm",
                           "next_prio", "prev_state"},
    [TRACEPOINT_WAKING] = {"pid", "comm", [VALUE] = "target_cpu"},
    [TRACEPOINT_WAKEUP] = {"pid", "comm", [VALUE] = "target_cpu"},
    [TRACEPOINT_WAKEUP_NEW] = {"pid", "comm", [VALUE] = "target_cpu"},
    [TRACEPOINT_MIGRATE] = {"pid", "comm", [VALUE] = "dest_cpu"},
    [TRACEPOINT_FORK] = {"child_pid", "child_comm", NULL, "parent_pid", "parent_comm"},
    [TRACEPOINT_EXEC] = {"pid", "filename", NULL, "old_pid"},
    [TRACEPOINT_EXIT] = {"pid", "comm"},
    [TRACEPOINT_RENAME] = {"pid", "newcomm"},
    [TRACEPOINT_RAW_ENTER] = {[NUMBER] = "id"},
    [TRACEPOINT_RAW_EXIT] = {[VALUE] = "ret", [NUMBER] = "id"},
    [TRACEPOINT_NAMED_ENTER] = {NULL},
    [TRACEPOINT_NAMED_EXIT] = {[VALUE] = "ret"},
};

static void find_args(struct tracepoint_layout *layout, const struct trace_format *format)
{
    const struct trace_field array = trace_format_field(format, "args");
    const uint16_t word_bytes = array.size_bytes / 6;
    const char *number =
        trace_format_field(format, "__syscall_nr").size_bytes ? "__syscall_nr" : "nr";
    for (uint16_t i = 0; i < SYSCALL_ARGS; i++)
        layout->args[i] =
            layout->kind == TRACEPOINT_RAW_ENTER
                ? (struct trace_field){.offset = (uint16_t)(array.offset + i * word_bytes),
                                       .size_bytes = word_bytes}
                : trace_format_field_after(format, number, i + 1U);
}

/* Before 4.14, x was the last switch of a task, and K, W and N added to S or D. */
static enum thread_state state_of(const struct tracepoint_layout *layout, uint64_t bits)
{
    if (!layout->state_letters[0])
        return tracepoint_state_of_bits(bits);
    char letters[sizeof(layout->state_letters) + 1];
    size_t count = 0;
    for (; bits; bits &= bits - 1)
        if (layout->state_letters[__builtin_ctzll(bits)])
            letters[count++] = layout->state_letters[__builtin_ctzll(bits)];
    letters[count] = '\0';
    if (!count)
        return THREAD_RUNNABLE;
    if (letters[0] == 'x')
        return THREAD_DEAD;
    return letters[0] == 'W' ? THREAD_SLEEPING : tracepoint_state_of_letters(letters);
}

static struct tracepoint_layout layout_of(const struct trace_format *format)
{
    struct tracepoint_layout layout = {.lacks_format = !format};
    if (!format)
        return layout;
    layout.kind = tracepoint_kind_of(format->name, &layout.number);
    /* sched_stat_* events add nothing to the switches, and come at every tick. */
    if (strncmp(format->name, "sched:sched_stat_", strlen("sched:sched_stat_")) != 0)
        layout.name = format->name;
    for (enum field_role role = 0; role < FIELD_ROLES; role++)
        if (FIELD_NAMES[layout.kind][role])
            layout.fields[role] = trace_format_field(format, FIELD_NAMES[layout.kind][role]);
    if (layout.kind == TRACEPOINT_SWITCH)
        trace_format_letters(format, layout.state_letters);
    for (uint64_t bits = 0; bits < TABLED_STATES; bits++)
        layout.states[bits] = (uint8_t)state_of(&layout, bits);
    if (layout.kind == TRACEPOINT_RAW_ENTER || layout.kind == TRACEPOINT_NAMED_ENTER)
        find_args(&layout, format);
    return layout;
}

/* Whether the sample had both kinds of id. */
static bool learn_id(struct tracepoint_feed *feed, const struct perf_record *sample)
{
    const uint32_t root_tid = (uint32_t)trace_field_number(&COMMON_PID, &sample->sample.raw, 0);
    if (feed->local_tids.count <= IMPORT_THREAD_LIMIT)
        tracepoint_feed_learn(feed, root_tid, sample->origin.pid, sample->origin.tid);
    return root_tid && sample->origin.tid != TID_UNKNOWN;
}

/* Reads the whole file, or just enough to tell whether perf ran in a PID namespace. */
static void learn_ids(struct perf_tracepoints *points, bool reads_all)
{
    struct perf_reader reader = perf_reader_over(points->file);
    struct perf_record plain = {0}, other;
    uint64_t recent[RECENT_TASKS] = {0};
    uint32_t learnt = 0;
    for (struct perf_file_record raw;
         (reads_all || (!points->feed->translates && learnt < AGREEING_SAMPLES)) &&
         perf_reader_next(&reader, &raw);) {
        const struct perf_file_event *event =
            raw.type == PERF_RECORD_SAMPLE ? perf_file_event_of_sample(points->file, &raw.bytes)
                                           : NULL;
        if (!event || event->attr.type != PERF_TYPE_TRACEPOINT || !event->head.task)
            continue;
        const uint64_t task = sample_head_word(&raw.bytes, event->head.task);
        uint64_t *known = &recent[(task >> 32) % RECENT_TASKS];
        if (reads_all && (*known == task || !task))
            continue;
        *known = task;
        if (event->head.is_plain ? sample_head_parse(&event->head, &raw.bytes, &plain)
                                 : perf_record_parse(&event->attr, raw.bytes, &other))
            learnt += learn_id(points->feed, event->head.is_plain ? &plain : &other);
    }
    perf_reader_fini(&reader);
}

static void learn_rest(void *reader)
{
    struct perf_tracepoints *points = reader;
    points->feed->learn_rest = NULL;
    learn_ids(points, true);
}

void perf_tracepoints_preview(struct perf_tracepoints *points, const struct perf_record *sample)
{
    if (sample)
        learn_id(points->feed, sample);
    else
        points->feed->learn_rest = NULL;
}

/*
 * A task is named in payloads before its first sample tells its id in perf's PID namespace. The
 * previews mostly come soon enough, and spare a pass over the file.
 */
static void prepare_ids(struct perf_tracepoints *points)
{
    learn_ids(points, false);
    if (!points->feed->translates)
        return;
    points->feed->learn_rest = learn_rest;
    points->feed->reader = points;
    vec_foreach(event, &points->file->events)
        if (points->feed->learn_rest && event->attr.type == PERF_TYPE_TRACEPOINT &&
            !(event->head.is_plain && event->head.task))
            learn_rest(points);
}

/* Many events can have one tracepoint, whose format is then parsed once. */
static struct tracepoint_layout find_layout(struct perf_tracepoints *points, struct map *parsed,
                                            uint64_t id)
{
    struct tracepoint_layout *layout = map_get_pointer(parsed, id);
    if (!layout) {
        layout = arena_alloc(&points->formats.arena, sizeof(*layout));
        *layout = layout_of(trace_formats_find(&points->formats, id));
        map_set_pointer(parsed, id, layout);
    }
    return *layout;
}

void perf_tracepoints_init(struct perf_tracepoints *points, struct perf_samples *samples)
{
    const struct perf_file *file = samples->modules->file;
    const struct notifier *notifier = samples->modules->import->options->notifier;
    *points =
        (struct perf_tracepoints){.file = file,
                                  .samples = samples,
                                  .feed = &samples->modules->import->tracepoints,
                                  .layouts = xcalloc(file->events.count, sizeof(*points->layouts))};
    trace_formats_read(&points->formats, file->features[PERF_FEATURE_TRACING_DATA]);
    points->skips = xcalloc(file->events.count, sizeof(*points->skips));
    struct map parsed = {0};
    bool any = false, has_foreign_calls = false;
    for (size_t i = 0; i < file->events.count; i++) {
        const struct perf_event_attr *attr = &file->events.items[i].attr;
        if (attr->type != PERF_TYPE_TRACEPOINT)
            continue;
        struct tracepoint_layout *layout = &points->layouts[i];
        *layout = find_layout(points, &parsed, attr->config);
        points->skips[i] = !layout->name;
        const bool is_foreign = layout->fields[NUMBER].size_bytes && !perf_file_is_x86(file);
        if (is_foreign || !(attr->sample_type & PERF_SAMPLE_RAW))
            layout->kind = TRACEPOINT_OTHER;
        if (layout->kind != TRACEPOINT_OTHER)
            tracepoint_feed_expect(points->feed, layout->kind);
        any |= !layout->lacks_format;
        points->lacks_formats |= layout->lacks_format;
        has_foreign_calls |= is_foreign;
    }
    map_fini(&parsed);
    if (has_foreign_calls)
        notify(notifier, "%s is not from x86, so its numbered syscalls are shown as marks",
               file->name);
    if (any)
        prepare_ids(points);
}

/* `fields` are a tid, a name and a priority. */
static ALWAYS_INLINE void read_task(struct tracepoint_task *task, const struct trace_field *fields,
                                    const struct cursor *raw, char scratch[TRACE_TEXT_BYTES])
{
    task->tid = (uint32_t)trace_field_number(&fields[SUBJECT_TID], raw, TID_UNKNOWN);
    task->priority = (int16_t)trace_field_number(&fields[SUBJECT_PRIORITY], raw, 0);
    task->name = trace_field_text(&fields[SUBJECT_NAME], raw, scratch);
}

static void read_syscall(struct tracepoint *point, const struct tracepoint_layout *layout,
                         const struct cursor *raw, uint64_t result)
{
    point->number = (uint32_t)trace_field_number(&layout->fields[NUMBER], raw, layout->number);
    point->result = (int64_t)result;
    memset(point->args, 0, sizeof(point->args));
    for (size_t i = 0; i < SYSCALL_ARGS && layout->args[i].size_bytes; i++)
        point->args[i] = trace_field_number(&layout->args[i], raw, 0);
}

static void add_mark(struct perf_tracepoints *points, const struct perf_file_event *event,
                     const struct perf_record *record, const struct tracepoint *point,
                     const char *name)
{
    struct event mark = {.kind = EVENT_SAMPLE,
                         .time_ns = point->time_ns,
                         .tid = tracepoint_feed_current(points->feed, point),
                         .cpu = point->cpu,
                         .text = name,
                         .sample.kind = SAMPLE_MARK};
    sample_feed_add(points->feed->samples, &mark,
                    perf_samples_chain(points->samples, event, record));
}

void perf_tracepoints_add(struct perf_tracepoints *points, const struct perf_file_event *event,
                          const struct perf_record *record, struct moment at)
{
    const struct cursor *raw = &record->sample.raw;
    const struct tracepoint_layout *layout = &points->layouts[event - points->file->events.items];
    const uint32_t common_tid = (uint32_t)trace_field_number(&COMMON_PID, raw, TID_UNKNOWN);
    char scratch[2][TRACE_TEXT_BYTES];
    const uint64_t value = trace_field_number(&layout->fields[VALUE], raw, UINT64_MAX);
    /* Field by field: an initialiser would first clear the whole struct, which is slow. */
    struct tracepoint point;
    point.kind = layout->kind;
    point.time_ns = at.time_ns;
    point.cpu = at.cpu;
    point.pid = record->origin.pid;
    point.tid = event->head.task ? record->origin.tid : TID_UNKNOWN;
    point.name = NULL;
    point.common_tid = common_tid;
    point.flags = (uint8_t)trace_field_number(&COMMON_FLAGS, raw, 0);
    read_task(&point.subject, layout->fields + SUBJECT_TID, raw, scratch[0]);
    if (layout->fields[OTHER_TID].size_bytes)
        read_task(&point.other, layout->fields + OTHER_TID, raw, scratch[1]);
    else
        point.other = (struct tracepoint_task){.tid = TID_UNKNOWN};
    point.state = layout->kind != TRACEPOINT_SWITCH ? THREAD_UNKNOWN
                  : value < TABLED_STATES           ? layout->states[value]
                                                    : state_of(layout, value);
    point.target_cpu = (uint32_t)value;
    if (layout->kind >= TRACEPOINT_RAW_ENTER)
        read_syscall(&point, layout, raw, value);
    point.chain = NULL;
    if (layout->kind == TRACEPOINT_OTHER)
        add_mark(points, event, record, &point, layout->name);
    else if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN &&
             tracepoint_feed_wants_chain(points->feed, point.kind))
        point.chain = perf_samples_chain(points->samples, event, record);
    tracepoint_feed_add(points->feed, &point);
}

void perf_tracepoints_fini(struct perf_tracepoints *points)
{
    trace_formats_fini(&points->formats);
    free(points->layouts);
    free(points->skips);
}
