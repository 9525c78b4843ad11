#include "input/perf_text/reader.h"

#include "input/perf_text/records.h"
#include "input/perf_text/tracepoints.h"

/* perf orders its output, but PT's times are estimates. */
#define LATE_NS (10 * NS_PER_MS)
#define FRAME_LIMIT 65536
#define THREAD_LIMIT 1000000
#define EVENT_NAME_LIMIT 10000
#define EVENT_NAME_LIMIT_BYTES 1024
#define PLACE_LIMIT 4000000
#define PLACE_TEXT_LIMIT_BYTES (512 * MIB)
#define EVENT_MODIFIERS "ukhIGHpPSDWebR"

void text_reader_init(struct text_reader *reader, struct recording *recording,
                      const struct recording_options *options)
{
    *reader = (struct text_reader){
        .recording = recording,
        .tasks = {.builder = model_builder_new(0), .options = options},
        .feed.tasks = &reader->tasks,
        .names.functions = recording->functions,
        .branches = {.names = &reader->names, .store = &recording->branch_store},
        .last_branch_tid = TEXT_NO_ID,
    };
    if (options->perf_map) {
        const struct module_identity map = {.kind = MODULE_JIT, .path = options->perf_map};
        reader->names.perf_map =
            module_set_get(recording->modules, module_set_add(recording->modules, &map));
    }
}

/* "cycles:ppp", "branch-misses/period=50/u" and "cpu_core/cycles/" all have a plain name. */
static const char *shorten(struct arena *arena, struct text_span name)
{
    char *text = arena_text(arena, name.next, text_length(name));
    char *colon = strrchr(text, ':');
    if (colon && !colon[1 + strspn(colon + 1, EVENT_MODIFIERS)])
        *colon = '\0';
    char *slash = strchr(text, '/');
    if (!slash)
        return text;
    *slash = '\0';
    char *term = slash + 1;
    term[strcspn(term, ",/:")] = '\0';
    return *term && !strchr(term, '=') ? term : text;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static void classify(struct text_event *event)
{
    static const char *const clocks[] = {"cpu-clock", "task-clock", NULL};
    static const char *const ticks[] = {"",           "cycles",       "cpu-cycles",
                                        "ref-cycles", "instructions", NULL};
    const char *name = event->short_name;
    event->tracepoint = tracepoint_kind_of(name, &event->syscall);
    event->counts_ns = is_among(name, clocks);
    if (event->tracepoint != TRACEPOINT_OTHER)
        event->kind = TEXT_EVENT_TRACEPOINT;
    else if (event->counts_ns || is_among(name, ticks))
        event->kind = TEXT_EVENT_TICK;
    else if (strcmp(name, "cbr") == 0)
        event->kind = TEXT_EVENT_FREQUENCY;
    else if (strcmp(name, "psb") == 0 || strncmp(name, "sched:", strlen("sched:")) == 0)
        event->kind = TEXT_EVENT_IGNORED;
    else
        event->kind = TEXT_EVENT_MARK;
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
            event->short_name = shorten(&reader->arena, name);
            classify(event);
            map_set_pointer(&reader->events, key, event);
        }
        if (text_equals(event->name, name))
            return reader->last_event = event;
    }
}

static void end_sample(struct text_reader *reader)
{
    struct event *sample = &reader->sample;
    if (!reader->frames.count && reader->own_place)
        *vec_add(&reader->frames) = reader->own_place;
    const bool needs_stack =
        sample->sample.kind == SAMPLE_WAIT || sample->sample.kind == SAMPLE_WAKE;
    if (tid_is_thread(sample->tid) && (reader->frames.count || !needs_stack)) {
        for (size_t i = reader->frames.count; i--;) {
            const struct function *function = reader->frames.items[i];
            const struct stack **stack =
                function->flags & FUNCTION_KERNEL ? &sample->sample.kernel : &sample->sample.user;
            *stack = stack_table_push(&reader->recording->stacks, *stack, function);
        }
        model_builder_add(reader->tasks.builder, sample);
    }
    reader->frames.count = 0;
    reader->own_place = NULL;
    reader->takes_frames = false;
}

static void begin_sample(struct text_reader *reader, const struct text_header *header, uint32_t tid,
                         enum sample_kind kind)
{
    reader->takes_frames = true;
    reader->sample = (struct event){.kind = EVENT_SAMPLE,
                                    .time_ns = header->time_ns,
                                    .tid = tid,
                                    .cpu = CPU_UNKNOWN,
                                    .sample.kind = (uint8_t)kind};
}

void text_reader_lose_line(struct text_reader *reader)
{
    if (reader->takes_frames)
        end_sample(reader);
    model_builder_add(reader->tasks.builder,
                      &(struct event){.kind = EVENT_LOST,
                                      .time_ns = reader->end_ns,
                                      .cpu = CPU_UNKNOWN,
                                      .lost = {.count = 1, .what = LOST_SAMPLES}});
    /* The frames that follow are lost with it. */
    begin_sample(reader, &(struct text_header){0}, 0, SAMPLE_MARK);
}

static bool is_whole(struct text_reader *reader, const struct text_place *place, bool may_be_cut)
{
    reader->shows_dsos |= place->shows_dso;
    return !may_be_cut || place->shows_dso || (!reader->shows_dsos && place->shows_offset) ||
           (!reader->shows_dsos && !place->address);
}

static bool add_frame(struct text_reader *reader, struct text_span line, bool may_be_cut)
{
    struct text_place place;
    if (!reader->takes_frames || !text_parse_frame(line, &place) ||
        !is_whole(reader, &place, may_be_cut))
        return false;
    /* perf's unwinders end a stack with an address of 0 or -1. */
    const bool is_end = text_is_empty(place.symbol) && place.address + 1 <= 1;
    if (!is_end && reader->sample.tid && reader->frames.count < FRAME_LIMIT)
        *vec_add(&reader->frames) = text_names_find(&reader->names, &place).function;
    return true;
}

/* perf calls a task whose name it lacks ":tid". */
static const char *name_of(const struct text_header *header, char room[TASK_NAME_BYTES])
{
    const bool is_known = !text_is_empty(header->comm) && *header->comm.next != ':';
    return is_known ? text_copy(header->comm, room, TASK_NAME_BYTES) : NULL;
}

static struct tracepoint point_of(const struct text_header *header, char room[TASK_NAME_BYTES])
{
    return (struct tracepoint){.time_ns = header->time_ns,
                               .cpu = header->cpu,
                               .pid = header->pid == TEXT_NO_ID ? 0 : header->pid,
                               .tid = header->tid,
                               .name = name_of(header, room),
                               .common_tid = TID_UNKNOWN};
}

static uint32_t current_tid(struct text_reader *reader, const struct text_header *header)
{
    char name[TASK_NAME_BYTES];
    const struct tracepoint point = point_of(header, name);
    return tracepoint_feed_current(&reader->feed, &point);
}

static bool add_tracepoint(struct text_reader *reader, const struct text_header *header,
                           const struct text_event *event, struct text_span fields)
{
    char name[TASK_NAME_BYTES];
    struct text_tracepoint parsed;
    struct tracepoint *point = &parsed.point;
    *point = point_of(header, name);
    point->kind = event->tracepoint;
    point->number = event->syscall;
    begin_sample(reader, header, 0, SAMPLE_WAIT);
    if (!text_parse_tracepoint(fields, &parsed))
        return false;
    if (point->kind == TRACEPOINT_SWITCH)
        tracepoint_feed_learn(&reader->feed, point->subject.tid, point->pid, point->tid);
    tracepoint_feed_add(&reader->feed, point);
    if (point->kind == TRACEPOINT_SWITCH && point->state != THREAD_DEAD)
        begin_sample(reader, header, point->subject.tid, SAMPLE_WAIT);
    else if (point->kind == TRACEPOINT_WAKING)
        begin_sample(reader, header, tracepoint_feed_current(&reader->feed, point), SAMPLE_WAKE);
    return true;
}

/* A comm may start with '#' too, but then hardly with "# ". */
static bool is_comment(struct text_span line)
{
    return text_take(&line, "#") && text_at_word_end(line);
}

static bool may_switch_out_new_thread(const struct text_reader *reader, struct text_span line)
{
    struct text_span skipped;
    uint32_t tid;
    if (text_take_until(&line, " prev_pid=", &skipped) && text_take_id(&line, &tid))
        return tid && !map_get(&reader->feed.local_tids, tid);
    return text_find(line, " ==>");
}

bool text_reader_learn_ids(struct text_reader *reader, struct text_span line)
{
    struct text_header header;
    if (is_comment(line) || !may_switch_out_new_thread(reader, line) ||
        !text_parse_header(&line, &header) || !text_is(header.event, "sched:sched_switch"))
        return reader->feed.translates;
    struct text_tracepoint parsed = {.point.kind = TRACEPOINT_SWITCH};
    if (text_parse_tracepoint(line, &parsed))
        tracepoint_feed_learn(&reader->feed, parsed.point.subject.tid,
                              header.pid == TEXT_NO_ID ? 0 : header.pid, header.tid);
    return reader->feed.translates;
}

static bool add_sample(struct text_reader *reader, const struct text_header *header,
                       const struct text_event *event, struct text_span rest, bool may_be_cut)
{
    struct text_place place;
    const bool is_tracepoint = strchr(event->short_name, ':');
    const bool has_place = !is_tracepoint && text_parse_sample_place(rest, &place);
    if (has_place ? !is_whole(reader, &place, may_be_cut)
                  : may_be_cut || (text_is_empty(event->name) && !text_is_empty(rest)))
        return false;
    begin_sample(reader, header, current_tid(reader, header),
                 event->kind == TEXT_EVENT_TICK ? SAMPLE_TICK : SAMPLE_MARK);
    reader->sample.text = event->short_name;
    reader->counted_samples += !is_tracepoint;
    if (has_place && place.address)
        reader->own_place = text_names_find(&reader->names, &place).function;
    if (event->counts_ns)
        reader->clock_period_ns = min_u64(header->period, NS_PER_S);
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
        /* Branches do not go to the model, which starts at its first event. This one names none. */
        reader->start_ns = time_ns;
        model_builder_add(
            reader->tasks.builder,
            &(struct event){.kind = EVENT_TASK, .time_ns = time_ns, .cpu = CPU_UNKNOWN});
    }
    reader->late_lines += time_ns && time_ns + LATE_NS < reader->end_ns;
    reader->end_ns = max_u64(reader->end_ns, time_ns);
}

static bool add_event(struct text_reader *reader, const struct text_header *header,
                      struct text_span rest, bool may_be_cut)
{
    struct text_span record = text_is_empty(header->event) ? rest : header->event;
    if (UNLIKELY(text_take(&record, "PERF_RECORD_")))
        return text_add_record(&reader->feed, header, (struct text_span){record.next, rest.end});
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
        begin_sample(reader, header, 0, SAMPLE_MARK);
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
        task_table_use(&reader->tasks, error.pid, tid, NULL);
    text_branches_add_error(&reader->branches, tid ? tid : TEXT_NO_ID, &error);
    reader->event_lines++;
    return true;
}

static bool add_without_header(struct text_reader *reader, struct text_span line, bool may_be_cut,
                               bool after_blank_line)
{
    if (*line.next == '#' || text_take(&line, "PERF_RECORD_") || add_trace_error(reader, line) ||
        add_frame(reader, line, may_be_cut))
        return true;
    /* It stands where a sample's first line would, so the frames after it are not the last one's.
     */
    if (after_blank_line && reader->takes_frames)
        end_sample(reader);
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
    if (!text_parse_header(&line, &header))
        return add_without_header(reader, line, may_be_cut, after_blank_line);
    if (reader->takes_frames)
        end_sample(reader);
    pass_time(reader, header.time_ns);
    const bool understood = add_event(reader, &header, line, may_be_cut);
    reader->event_lines += understood;
    return understood;
}

const char *text_reader_excess(const struct text_reader *reader)
{
    if (max_u64(reader->tasks.by_tid.count, reader->feed.local_tids.count) > THREAD_LIMIT)
        return "a million threads";
    if (reader->events.count > EVENT_NAME_LIMIT)
        return "10,000 kinds of event";
    if (reader->names.by_text.count > PLACE_LIMIT)
        return "4 million symbols and unnamed addresses";
    return reader->names.text_bytes > PLACE_TEXT_LIMIT_BYTES ? "512 MiB of names" : NULL;
}

static int compare_lengths(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A period in cycles is no time, so this takes the median distance of a thread's ticks. */
static uint64_t estimate_period_ns(const struct model *model)
{
    VEC(uint64_t) distances = {0};
    vec_foreach(thread, &model->threads) {
        uint64_t last_ns = 0;
        vec_foreach(sample, &thread->samples) {
            if (sample->kind != SAMPLE_TICK)
                continue;
            if (last_ns && distances.count < MIB)
                *vec_add(&distances) = sample->time_ns - last_ns;
            last_ns = sample->time_ns;
        }
    }
    vec_sort(&distances, compare_lengths);
    const uint64_t median_ns = distances.count ? distances.items[distances.count / 2] : 0;
    vec_fini(&distances);
    return min_u64(median_ns, NS_PER_S);
}

void text_reader_finish(struct text_reader *reader, const char *file_name)
{
    struct recording *recording = reader->recording;
    if (reader->takes_frames)
        end_sample(reader);
    struct model *model = model_builder_finish(reader->tasks.builder, reader->end_ns);
    model->sample_period_ns =
        reader->clock_period_ns ? reader->clock_period_ns : estimate_period_ns(model);
    model->counts.samples = reader->counted_samples;
    task_table_settle_targets(&reader->tasks, model, file_name);
    recording->model = model;
    if (recording->branch_store.bytes.count || reader->branches.breaks)
        recording->branches =
            (struct branch_source){branch_store_replay, &recording->branch_store,
                                   reader->branches.breaks, reader->branches.losses};
    text_branches_fini(&reader->branches);
    text_names_fini(&reader->names);
    tracepoint_feed_fini(&reader->feed);
    task_table_fini(&reader->tasks);
    map_fini(&reader->events);
    arena_fini(&reader->arena);
    vec_fini(&reader->frames);
}
