#include "doctor/scrub.h"

#include "capture/reader.h"
#include "capture/writer.h"
#include "doctor/known_calls.h"
#include "pt/redact.h"
#include "symbols/export.h"

#define CAPTURE_NAME "the self-test's capture"
#define WORKLOAD_NAME "workload"
#define DEFAULT_PRIORITY 120

struct scrubber {
    const uint32_t *tids;
    struct capture_writer *writer;
    struct module_set *recorded;
    struct module_set *published;
    struct module_sink sink;
    uint64_t code_start;
    uint64_t code_bytes;
    uint32_t module; /* 0 until the code is found mapped */
};

/* 0, which is a CPU's idle task, for any but the workload's. */
static uint32_t public_id(const struct scrubber *scrubber, uint32_t tid)
{
    for (uint32_t i = 0; tid && i < WORKLOAD_THREAD_LIMIT; i++)
        if (scrubber->tids[i] == tid)
            return WORKLOAD_FIRST_TID + i;
    return 0;
}

static void write_record(void *writer, const void *bytes, size_t size_bytes)
{
    capture_add_module(writer, 0, bytes, size_bytes);
}

static void publish_code(struct scrubber *scrubber, const struct event *map)
{
    scrubber->module = module_set_add(
        scrubber->published, &(struct module_identity){.kind = MODULE_FILE, .path = WORKLOAD_NAME});
    const struct module *module = module_set_get(scrubber->published, scrubber->module);
    module_export_identity(module, &scrubber->sink);
    struct symbol_table names = {0};
    for (const struct known_symbol *known = KNOWN_SYMBOLS; known->name; known++)
        *vec_add(&names.symbols) =
            (struct symbol){.start = (uintptr_t)known->start - scrubber->code_start,
                            .end = (uintptr_t)known[1].start - scrubber->code_start,
                            .name = known->name};
    module_export_symbols(module, &names, &scrubber->sink);
    module_export_no_more_symbols(module, &scrubber->sink);
    symbol_table_fini(&names);

    struct module *program = module_set_get(scrubber->recorded, map->map.module);
    const uint64_t offset = scrubber->code_start - map->map.address + map->map.offset;
    size_t size_bytes = 0;
    const uint8_t *code = program ? module_code(program, offset, &size_bytes) : NULL;
    if (code)
        module_export_bytes(module, 0, code, min_u64(size_bytes, scrubber->code_bytes),
                            &scrubber->sink);
}

static bool scrub_mapping(struct scrubber *scrubber, const struct event *event, struct event *out)
{
    if (!out->tid || scrubber->code_start - event->map.address >= event->map.size_bytes)
        return false;
    if (!scrubber->module)
        publish_code(scrubber, event);
    out->map.address = scrubber->code_start;
    out->map.size_bytes = scrubber->code_bytes;
    out->map.module = scrubber->module;
    return true;
}

/* Fills in `out`, which has the time, the ids and the kind. False if it is not to be kept. */
static bool scrub_event(struct scrubber *scrubber, const struct event *event, struct event *out)
{
    switch (event->kind) {
    case EVENT_MAP:
        return scrub_mapping(scrubber, event, out);
    case EVENT_SWITCH:
        out->sched_switch.next_tid = public_id(scrubber, event->sched_switch.next_tid);
        out->sched_switch.state = out->tid ? event->sched_switch.state : THREAD_RUNNABLE;
        out->sched_switch.priority = out->sched_switch.next_priority = DEFAULT_PRIORITY;
        return out->tid || out->sched_switch.next_tid;
    case EVENT_LOST:
        out->lost = event->lost;
        return true;
    case EVENT_TRIGGER:
        out->text = "self-test";
        out->trigger.duration_ns = event->trigger.duration_ns;
        out->trigger.freeze_delay_ns = event->trigger.freeze_delay_ns;
        return true;
    case EVENT_TASK:
    case EVENT_FORK:
        out->text = WORKLOAD_NAME;
        out->task.pid = public_id(scrubber, event->task.pid);
        out->task.parent_tid = public_id(scrubber, event->task.parent_tid);
        out->task.flags = event->task.flags;
        out->task.state = event->task.state;
        out->task.syscall_plus_one = event->task.syscall_plus_one;
        break;
    case EVENT_SYSCALL_ENTER:
        out->enter.number = event->enter.number;
        break;
    case EVENT_SYSCALL_EXIT:
        out->exit.number = event->exit.number;
        break;
    case EVENT_SWITCH_OUT:
        out->sched_switch.state = event->sched_switch.state;
        break;
    case EVENT_WAKEUP:
    case EVENT_MIGRATE:
        out->wakeup.target_cpu = event->wakeup.target_cpu;
        break;
    case EVENT_SWITCH_IN:
    case EVENT_EXIT:
        break;
    default:
        return false;
    }
    return out->tid != 0;
}

static void scrub_events(struct scrubber *scrubber, struct capture_reader *reader)
{
    const struct event *events;
    for (size_t count; (count = capture_read_events(reader, &events));) {
        for (const struct event *event = events; event < events + count; event++) {
            struct event out;
            memset(&out, 0, sizeof(out));
            out.time_ns = event->time_ns;
            out.tid = public_id(scrubber, event->tid);
            out.cpu = event->cpu;
            out.kind = event->kind;
            if (scrub_event(scrubber, event, &out))
                capture_add_event(scrubber->writer, &out);
        }
    }
}

static bool is_continued_by(const struct pt_piece *piece, const struct pt_piece *next)
{
    return piece->cpu == next->cpu && piece->tid == next->tid &&
           !(piece->flags & PT_PIECE_LOST_AFTER) && !(next->flags & PT_PIECE_FRESH);
}

/* A packet may straddle two pieces, so those that join up are redacted as one. */
static uint64_t scrub_pt(const struct scrubber *scrubber, const struct pt_data *pt)
{
    uint64_t foreign_addresses = 0;
    for (size_t first = 0, end = 0; first < pt->pieces.count; first = end) {
        const struct pt_piece *pieces = pt->pieces.items;
        struct buffer bytes = {0};
        buffer_room(&bytes, 1);
        do
            buffer_bytes(&bytes, pieces[end].bytes, pieces[end].size_bytes);
        while (++end < pt->pieces.count && is_continued_by(&pieces[end - 1], &pieces[end]));
        foreign_addresses +=
            pt_redact(bytes.items, bytes.count, scrubber->code_start, scrubber->code_bytes);
        for (size_t i = first, offset = 0; i < end; offset += pieces[i++].size_bytes) {
            struct pt_piece piece = pieces[i];
            piece.bytes = bytes.items + offset;
            piece.tid = public_id(scrubber, piece.tid);
            capture_add_pt_piece(scrubber->writer, &piece);
        }
        vec_fini(&bytes);
    }
    return foreign_addresses;
}

int scrub_capture(const struct buffer *capture, const uint32_t tids[WORKLOAD_THREAD_LIMIT],
                  int out_fd, uint64_t *foreign_addresses, struct error *error)
{
    struct capture_reader *reader;
    int result =
        capture_reader_new(capture->items, capture->count, CAPTURE_NAME, NULL, &reader, error);
    if (result)
        return result;
    const struct capture_contents *contents = capture_reader_contents(reader);
    struct scrubber scrubber = {.tids = tids,
                                .writer = capture_writer_new(out_fd, CAPTURE_NAME),
                                .recorded = module_set_new(NULL, NULL),
                                .published = module_set_new(NULL, NULL),
                                .code_start = (uintptr_t)KNOWN_SYMBOLS[0].start,
                                .code_bytes = (uintptr_t)KNOWN_SYMBOLS[KNOWN_FUNCTIONS].start -
                                              (uintptr_t)KNOWN_SYMBOLS[0].start};
    scrubber.sink = (struct module_sink){write_record, scrubber.writer};
    for (size_t i = 0; !result && i < contents->module_count; i++) {
        const struct cursor bytes = capture_read_module(reader, i);
        result = module_set_import(scrubber.recorded, bytes.next, cursor_left(&bytes), error);
    }
    capture_add_start(scrubber.writer, contents->start_ns);
    capture_add_pt_setup(scrubber.writer, &contents->pt.setup);
    vec_foreach(pair, &contents->pt.clock.pairs)
        capture_add_clock_pair(scrubber.writer, *pair);
    scrub_events(&scrubber, reader);
    *foreign_addresses = scrub_pt(&scrubber, &contents->pt);
    capture_add_end(scrubber.writer, contents->end_ns);
    if (!result)
        result = capture_flush(scrubber.writer, error);

    capture_writer_free(scrubber.writer);
    module_set_free(scrubber.published);
    module_set_free(scrubber.recorded);
    capture_reader_free(reader);
    return result;
}
