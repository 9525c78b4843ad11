#include "input/perf_text/reader.h"

#include "input/perf_text/records.h"

/* perf orders its output, but PT's times are estimates. */
#define LATE_NS (10 * NS_PER_MS)
#define FRAME_LIMIT 65536
#define EVENT_NAME_LIMIT 10000
#define EVENT_NAME_LIMIT_BYTES 1024
#define LOCATION_LIMIT 4000000
#define LOCATION_TEXT_LIMIT_BYTES (512 * MIB)

void text_reader_init(struct text_reader *reader, struct recording *recording,
                      const struct recording_options *options)
{
    *reader = (struct text_reader){
        .names.functions = recording->functions,
        .branches = {.names = &reader->names, .store = &recording->branch_store},
        .last_branch_tid = TEXT_NO_ID,
    };
    import_init(&reader->import, recording, options);
    if (options->perf_map) {
        const struct module_identity map = {.kind = MODULE_JIT, .path = options->perf_map};
        reader->names.perf_map =
            module_set_get(recording->modules, module_set_add(recording->modules, &map));
    }
}

static void classify(struct text_event *event)
{
    const char *name = event->short_name;
    event->tracepoint = tracepoint_kind_of(name, &event->syscall);
    event->tick_source = tick_source_of(name);
    if (event->tracepoint != TRACEPOINT_OTHER)
        event->kind = TEXT_EVENT_TRACEPOINT;
    else if (strcmp(name, "cbr") == 0)
        event->kind = TEXT_EVENT_FREQUENCY;
    else if (strcmp(name, "psb") == 0 || strncmp(name, "sched:", strlen("sched:")) == 0)
        event->kind = TEXT_EVENT_IGNORED;
    else
        event->kind = TEXT_EVENT_SAMPLE;
}

static const struct text_event *event_named(struct text_reader *reader, struct text_span name)
{
    if (LIKELY(reader->last_event && text_equals(reader->last_event->name, name)))
        return reader->last_event;
    for (uint64_t key = hash_bytes(name.next, text_length(name));; key++) {
        struct text_event *event = map_get_pointer(&reader->events, key);
        if (!event) {
            event = arena_alloc(&reader->arena, sizeof(*event));
            event->name.next = arena_text(&reader->arena, name.next, text_length(name));
            event->name.end = event->name.next + text_length(name);
            event->short_name =
                event_plain_name(arena_text(&reader->arena, name.next, text_length(name)));
            classify(event);
            map_set_pointer(&reader->events, key, event);
        }
        if (text_equals(event->name, name))
            return reader->last_event = event;
    }
}

static struct call_chain pending_chain(struct text_reader *reader)
{
    if (!reader->frames.count && reader->own_location)
        return (struct call_chain){&reader->own_location, 1,
                                   (reader->own_location->flags & FUNCTION_KERNEL) != 0,
                                   CHAIN_END_WHOLE};
    struct call_chain chain = {.frames = reader->frames.items, .count = reader->frames.count};
    while (chain.kernel_count < chain.count && chain.frames[chain.kernel_count] &&
           chain.frames[chain.kernel_count]->flags & FUNCTION_KERNEL)
        chain.kernel_count++;
    return chain;
}

static void flush_pending(struct text_reader *reader)
{
    if (reader->pending == TEXT_PENDING_TRACEPOINT && !reader->frames.count) {
        tracepoint_feed_add(&reader->import.tracepoints, &reader->tracepoint.point);
    } else if (reader->pending == TEXT_PENDING_TRACEPOINT) {
        const struct call_chain chain = pending_chain(reader);
        struct tracepoint point = reader->tracepoint.point;
        point.chain = &chain;
        tracepoint_feed_add(&reader->import.tracepoints, &point);
    } else if (reader->pending == TEXT_PENDING_SAMPLE) {
        const struct call_chain chain = pending_chain(reader);
        sample_feed_add(&reader->import.samples, &reader->sample, &chain);
    }
    reader->frames.count = 0;
    reader->own_location = NULL;
    reader->wants_frames = false;
    reader->pending = TEXT_PENDING_NONE;
}

void text_reader_lose_line(struct text_reader *reader)
{
    flush_pending(reader);
    import_add_loss(&reader->import, (struct moment){reader->end_ns, CPU_UNKNOWN}, 0, 1,
                    LOST_SAMPLES);
    reader->pending = TEXT_PENDING_IGNORED;
}

static bool is_whole(struct text_reader *reader, const struct text_location *location,
                     bool may_be_cut)
{
    reader->shows_dsos |= location->shows_dso;
    return !may_be_cut || location->shows_dso || (!reader->shows_dsos && location->shows_offset) ||
           (!reader->shows_dsos && !location->address);
}

/* NULL for a user frame's caller that perf found in no mapping, and that no perf map names. */
static const struct function *name_frame(struct text_reader *reader,
                                         const struct text_location *location)
{
    const struct function *function = text_names_find(&reader->names, location).function;
    if (LIKELY(!(function->flags & FUNCTION_UNNAMED)) || !location->shows_dso ||
        !text_is_empty(location->dso) || !reader->frames.count)
        return function;
    const struct function *callee = *vec_last(&reader->frames);
    return callee && callee->flags & FUNCTION_KERNEL ? function : NULL;
}

static bool add_frame(struct text_reader *reader, struct text_span line, bool may_be_cut)
{
    struct text_location location;
    if (!reader->pending || !text_parse_frame(line, &location) ||
        !is_whole(reader, &location, may_be_cut))
        return false;
    /* perf's unwinders end a stack with an address of 0 or -1. */
    const bool is_end = text_is_empty(location.symbol) && location.address + 1 <= 1;
    if (!is_end && reader->wants_frames && reader->frames.count < FRAME_LIMIT) {
        const struct function *function = name_frame(reader, &location);
        *vec_add(&reader->frames) = function;
    }
    return true;
}

static struct tracepoint point_of(const struct text_header *header, char room[TASK_NAME_BYTES])
{
    return (struct tracepoint){.time_ns = header->time_ns,
                               .cpu = header->cpu,
                               .pid = header->pid == TEXT_NO_ID ? 0 : header->pid,
                               .tid = header->tid,
                               .name = text_task_name(header, room, TASK_NAME_BYTES),
                               .common_tid = TID_UNKNOWN};
}

static uint32_t current_tid(struct text_reader *reader, const struct text_header *header)
{
    char name[TASK_NAME_BYTES];
    const struct tracepoint point = point_of(header, name);
    return tracepoint_feed_current(&reader->import.tracepoints, &point);
}

static bool add_tracepoint(struct text_reader *reader, const struct text_header *header,
                           const struct text_event *event, struct text_span fields)
{
    struct tracepoint_feed *feed = &reader->import.tracepoints;
    struct tracepoint *point = &reader->tracepoint.point;
    *point = point_of(header, reader->task_name);
    point->kind = event->tracepoint;
    point->number = event->syscall;
    reader->pending = TEXT_PENDING_IGNORED;
    if (reader->times == TEXT_TIMES_ABSENT || !text_parse_tracepoint(fields, &reader->tracepoint))
        return false;
    if (point->kind == TRACEPOINT_SWITCH)
        tracepoint_feed_learn(feed, point->subject.tid, point->pid, point->tid);
    reader->pending = TEXT_PENDING_TRACEPOINT;
    reader->wants_frames = tracepoint_feed_wants_chain(feed, point->kind);
    return true;
}

/* A comm may start with '#' too, but then hardly with "# ". */
static bool is_comment(struct text_span line)
{
    return text_take(&line, "#") && text_at_word_end(line);
}

void text_reader_survey(struct text_reader *reader, struct text_span line)
{
    if (is_comment(line))
        return;
    const struct text_span name = time_survey_add(&reader->survey, line);
    reader->times = time_survey_result(&reader->survey);
    reader->import.samples.lacks_times = reader->times == TEXT_TIMES_ABSENT;
    if (!text_is_empty(name) && text_length(name) <= EVENT_NAME_LIMIT_BYTES)
        sample_feed_expect(&reader->import.samples, event_named(reader, name)->tick_source);
}

static bool may_switch_out_new_thread(const struct text_reader *reader, struct text_span line)
{
    struct text_span skipped;
    uint32_t tid;
    if (text_take_until(&line, " prev_pid=", &skipped) && text_take_id(&line, &tid))
        return tid && !map_get(&reader->import.tracepoints.local_tids, tid);
    return text_find(line, " ==>");
}

bool text_reader_learn_ids(struct text_reader *reader, struct text_span line)
{
    struct text_header header;
    if (is_comment(line) || !may_switch_out_new_thread(reader, line) ||
        !text_parse_header(&line, &header) || !text_is(header.event, "sched:sched_switch"))
        return reader->import.tracepoints.translates;
    struct text_tracepoint parsed = {.point.kind = TRACEPOINT_SWITCH};
    if (text_parse_tracepoint(line, &parsed))
        tracepoint_feed_learn(&reader->import.tracepoints, parsed.point.subject.tid,
                              header.pid == TEXT_NO_ID ? 0 : header.pid, header.tid);
    return reader->import.tracepoints.translates;
}

static bool add_sample(struct text_reader *reader, const struct text_header *header,
                       const struct text_event *event, struct text_span rest, bool may_be_cut)
{
    struct text_location location;
    const bool is_tracepoint = strchr(event->short_name, ':');
    const bool has_location = !is_tracepoint && text_parse_sample_location(rest, &location);
    if (has_location ? !is_whole(reader, &location, may_be_cut)
                     : may_be_cut || (text_is_empty(event->name) && !text_is_empty(rest)))
        return false;
    struct sample_feed *feed = &reader->import.samples;
    const bool is_tick = sample_feed_expect(feed, event->tick_source) || !*event->short_name;
    reader->sample = (struct event){.kind = EVENT_SAMPLE,
                                    .time_ns = header->time_ns,
                                    .tid = current_tid(reader, header),
                                    .cpu = CPU_UNKNOWN,
                                    .text = event->short_name,
                                    .sample.kind = is_tick ? SAMPLE_TICK : SAMPLE_MARK};
    reader->pending = TEXT_PENDING_SAMPLE;
    reader->wants_frames = tid_is_thread(reader->sample.tid);
    reader->import.sample_count += !is_tracepoint;
    if (has_location && location.address)
        reader->own_location = text_names_find(&reader->names, &location).function;
    if (is_tick && tick_source_counts_ns(event->tick_source) && header->period)
        feed->period_ns = min_u64(header->period, NS_PER_S);
    return true;
}

/* "cbr: 29 freq: 2900 MHz (242%)" */
static bool add_frequency(struct text_reader *reader, const struct text_header *header,
                          struct text_span rest)
{
    struct text_span skipped;
    uint64_t mhz;
    if (!text_take_until(&rest, "freq:", &skipped))
        return !text_find(rest, "cbr:"); /* without the column synth, the line says nothing */
    text_skip_blanks(&rest);
    if (!text_take_decimal(&rest, &mhz) || !text_take(&rest, " MHz"))
        return false;
    const uint32_t tid = current_tid(reader, header);
    if (tid_is_thread(tid))
        text_branches_add_frequency(&reader->branches, tid, header->time_ns, mhz);
    return true;
}

static bool add_branch(struct text_reader *reader, const struct text_header *header,
                       struct text_span rest, bool may_be_cut)
{
    struct text_branch branch;
    if (!text_parse_branch(rest, &branch) || !is_whole(reader, &branch.to, may_be_cut))
        return false;
    if (header->tid != reader->last_branch_tid || !text_is_empty(header->comm))
        current_tid(reader, header);
    reader->last_branch_tid = header->tid;
    if (tid_is_thread(header->tid))
        text_branches_add(&reader->branches, header->tid, header->time_ns, &branch);
    return true;
}

/* Such a line has an address and a symbol too, and must not pass for a sample. */
static bool is_broken_branch(const struct text_reader *reader, const struct text_event *event,
                             struct text_span rest, bool may_be_cut)
{
    if (*event->short_name && strcmp(event->short_name, "branches") != 0)
        return false;
    uint64_t address;
    return text_find(rest, "=>") || (may_be_cut && reader->branches.lines) ||
           (!text_is_empty(rest) && !(text_take_hex(&rest, &address) && text_at_word_end(rest)));
}

static void pass_time(struct text_reader *reader, uint64_t time_ns)
{
    if (UNLIKELY(!reader->start_ns)) {
        /* Branches do not go to the model, so it has to be told when they begin. */
        reader->start_ns = time_ns;
        import_begin(&reader->import, time_ns);
    }
    reader->late_lines += time_ns && time_ns + LATE_NS < reader->end_ns;
    reader->end_ns = max_u64(reader->end_ns, time_ns);
}

static bool add_event(struct text_reader *reader, struct text_header *header, struct text_span rest,
                      bool may_be_cut)
{
    struct text_span record = text_is_empty(header->event) ? rest : header->event;
    const bool is_record = text_take(&record, "PERF_RECORD_");
    if (UNLIKELY(reader->times == TEXT_TIMES_DELTAS))
        header->time_ns = reader->delta_sum_ns =
            min_u64(reader->delta_sum_ns + header->time_ns, INT64_MAX);
    /* Relative times start at 0, which to the model means before the recording. */
    if (UNLIKELY(!header->time_ns) && !is_record && reader->survey.starts_at_zero &&
        !text_find(rest, " => "))
        header->time_ns = 1;
    pass_time(reader, header->time_ns);
    if (UNLIKELY(is_record))
        return text_add_record(&reader->import, header, (struct text_span){record.next, rest.end});
    if (UNLIKELY(text_length(header->event) > EVENT_NAME_LIMIT_BYTES)) {
        text_reader_lose_line(reader);
        return false;
    }
    const struct text_event *event = event_named(reader, header->event);
    if (event->kind == TEXT_EVENT_TRACEPOINT)
        return add_tracepoint(reader, header, event, rest);
    if (event->kind == TEXT_EVENT_FREQUENCY)
        return add_frequency(reader, header, rest);
    if (event->kind != TEXT_EVENT_IGNORED && add_branch(reader, header, rest, may_be_cut))
        return true;
    if (event->kind == TEXT_EVENT_IGNORED || text_find(rest, "psb offs:")) {
        reader->pending = TEXT_PENDING_IGNORED;
        return true;
    }
    return !is_broken_branch(reader, event, rest, may_be_cut) &&
           add_sample(reader, header, event, rest, may_be_cut);
}

/* An error that names no thread is taken to be about the one whose branches it interrupts. */
static bool add_trace_error(struct text_reader *reader, struct text_span line)
{
    struct text_trace_error error;
    if (!text_parse_trace_error(line, &error))
        return false;
    const uint32_t tid = error.tid == TEXT_NO_ID ? reader->last_branch_tid : error.tid;
    pass_time(reader, error.time_ns);
    if (tid_is_thread(error.tid))
        task_table_use(&reader->import.tasks, error.pid, tid, NULL);
    text_branches_add_error(&reader->branches, tid ? tid : TEXT_NO_ID, &error);
    reader->event_lines++;
    return true;
}

static bool add_without_header(struct text_reader *reader, struct text_span line, bool may_be_cut,
                               bool after_blank_line)
{
    if (*line.next == '#' || text_take(&line, "PERF_RECORD_") || add_trace_error(reader, line))
        return true;
    /* Such a total's time is too large to pass for one. */
    if (text_find(line, " offcpu-time:")) {
        flush_pending(reader);
        reader->pending = TEXT_PENDING_IGNORED;
        reader->import.off_cpu_totals++;
        return true;
    }
    if (add_frame(reader, line, may_be_cut) || (reader->event_lines && text_is_annotation(line)))
        return true;
    /* It may be a damaged header, so the frames that follow are not those of the last sample. */
    if (after_blank_line)
        flush_pending(reader);
    return false;
}

bool text_reader_add(struct text_reader *reader, struct text_span line, bool may_be_cut)
{
    const bool after_blank_line = reader->after_blank_line;
    reader->after_blank_line = text_is_empty(line);
    if (text_is_empty(line) || is_comment(line) ||
        (*line.next == '\t' && add_frame(reader, line, may_be_cut)))
        return true;
    struct text_header header;
    if (UNLIKELY(reader->times == TEXT_TIMES_ABSENT) ? !text_parse_timeless_header(&line, &header)
                                                     : !text_parse_header(&line, &header))
        return add_without_header(reader, line, may_be_cut, after_blank_line);
    flush_pending(reader);
    const bool understood = add_event(reader, &header, line, may_be_cut);
    reader->event_lines += understood;
    return understood;
}

const char *text_reader_excess(const struct text_reader *reader)
{
    if (max_u64(reader->import.tasks.by_tid.count, reader->import.tracepoints.local_tids.count) >
        IMPORT_THREAD_LIMIT)
        return "a million threads";
    if (reader->events.count > EVENT_NAME_LIMIT)
        return "10,000 kinds of event";
    if (reader->names.by_text.count > LOCATION_LIMIT)
        return "4 million symbols and unnamed addresses";
    return reader->names.text_bytes > LOCATION_TEXT_LIMIT_BYTES ? "512 MiB of names" : NULL;
}

void text_reader_finish(struct text_reader *reader, const char *file_name)
{
    struct recording *recording = reader->import.recording;
    flush_pending(reader);
    import_finish(&reader->import, reader->end_ns, file_name);
    if (recording->branch_store.bytes.count || reader->branches.breaks)
        recording->branches =
            (struct branch_source){branch_store_replay, &recording->branch_store,
                                   reader->branches.breaks, reader->branches.losses};
    text_branches_fini(&reader->branches);
    text_names_fini(&reader->names);
    map_fini(&reader->events);
    arena_fini(&reader->arena);
    vec_fini(&reader->frames);
}
