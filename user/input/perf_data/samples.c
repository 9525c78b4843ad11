#include "input/perf_data/samples.h"

#include "symbols/module_parts.h"
#include "symbols/unwind/unwind.h"

#define USUAL_CHAIN_LIMIT 127

struct frames {
    struct location items[SAMPLE_FRAME_LIMIT];
    size_t count;
    size_t kernel_count;
    enum chain_end end;
};

struct process_code {
    struct perf_samples *samples;
    uint32_t pid;
};

/* A file that was cut off has no names, so the attr comes first. */
static enum tick_source tick_source_of_event(const struct perf_file_event *event)
{
    static const char *const software[] = {
        [PERF_COUNT_SW_CPU_CLOCK] = "cpu-clock", [PERF_COUNT_SW_TASK_CLOCK] = "task-clock"};
    static const char *const hardware[] = {[PERF_COUNT_HW_CPU_CYCLES] = "cycles",
                                           [PERF_COUNT_HW_INSTRUCTIONS] = "instructions",
                                           [PERF_COUNT_HW_REF_CPU_CYCLES] = "ref-cycles"};
    /* A hybrid CPU has an event for each kind of core, with its PMU in config's upper half. */
    const uint32_t counter = (uint32_t)event->attr.config;
    if (event->attr.type == PERF_TYPE_SOFTWARE && counter < ARRAY_SIZE(software))
        return tick_source_of(software[counter]);
    if (event->attr.type == PERF_TYPE_HARDWARE && counter < ARRAY_SIZE(hardware) &&
        hardware[counter])
        return tick_source_of(hardware[counter]);
    if (event->attr.type < PERF_TYPE_RAW)
        return TICK_SOURCE_NONE;
    char *name = xstrdup(event->name);
    const enum tick_source source = tick_source_of(event_plain_name(name));
    free(name);
    return source;
}

/* 0 for a number of cycles or instructions, which is no time. */
static uint64_t period_ns_of(const struct perf_event_attr *attr, enum tick_source source)
{
    if (attr->freq)
        return NS_PER_S / attr->sample_freq;
    return tick_source_counts_ns(source) ? min_u64(attr->sample_period, NS_PER_S) : 0;
}

void perf_samples_init(struct perf_samples *samples, struct perf_modules *modules)
{
    const struct perf_file *file = modules->file;
    struct sample_feed *feed = &modules->import->samples;
    *samples = (struct perf_samples){
        .modules = modules,
        .namer.recording = modules->recording,
        .tick_sources = xcalloc(file->events.count, sizeof(*samples->tick_sources)),
        .can_unwind = perf_file_is_x86(file)};
    for (size_t i = 0; i < file->events.count; i++) {
        const struct perf_file_event *event = &file->events.items[i];
        if (!event->attr.sample_period)
            continue;
        samples->tick_sources[i] = tick_source_of_event(event);
        if (sample_feed_expect(feed, samples->tick_sources[i]))
            feed->period_ns = period_ns_of(&event->attr, samples->tick_sources[i]);
    }
}

static void add_frame(struct frames *frames, const struct process_code *code, bool in_kernel,
                      uint64_t address)
{
    struct perf_modules *modules = code->samples->modules;
    if (frames->count == SAMPLE_FRAME_LIMIT) {
        frames->end = CHAIN_END_CUT;
    } else if (!in_kernel) {
        frames->items[frames->count++] = perf_modules_locate(modules, code->pid, address);
    } else if (frames->kernel_count == frames->count) {
        frames->items[frames->count++] = perf_modules_locate_in_kernel(modules, address);
        frames->kernel_count++;
    }
}

/* All but the first address of a context are return addresses, which lie after their call. */
static void add_chain(struct frames *frames, const struct process_code *code, struct cursor chain,
                      uint64_t context, size_t limit)
{
    for (bool is_first = true; cursor_left(&chain);) {
        const uint64_t address = cursor_u64(&chain);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            context = address;
            is_first = true;
        } else if (address && (context == (uint64_t)PERF_CONTEXT_KERNEL ||
                               context == (uint64_t)PERF_CONTEXT_USER)) {
            add_frame(frames, code, context == (uint64_t)PERF_CONTEXT_KERNEL, address - !is_first);
            is_first = false;
        }
    }
    if (frames->count >= limit)
        frames->end = CHAIN_END_CUT;
}

static void add_branch_stack(struct frames *frames, const struct process_code *code,
                             struct cursor branches)
{
    frames->count = min_u64(frames->count, frames->kernel_count + 1);
    frames->end = CHAIN_END_UNKNOWN;
    while (cursor_left(&branches)) {
        struct perf_branch_entry call;
        cursor_copy(&branches, &call, sizeof(call));
        add_frame(frames, code, false, call.from);
    }
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *found)
{
    (void)is_guess;
    const struct process_code *code = context;
    struct perf_samples *samples = code->samples;
    *found = (struct unwind_code){perf_modules_locate(samples->modules, code->pid, address), NULL};
    const uint32_t id = found->location.module;
    if (!id)
        return false;
    found->table = module_unwind_table(module_set_get(samples->namer.recording->modules, id));
    return true;
}

static void add_unwound(struct frames *frames, struct process_code *code,
                        const struct perf_sample *sample, uint64_t register_mask)
{
    const struct stack_copy copy = {
        registers_from_perf(sample->user_registers.values, register_mask), sample->user_stack.next,
        cursor_left(&sample->user_stack), NULL};
    const uint32_t needed = UNWIND_BIT(UNWIND_IP) | UNWIND_BIT(UNWIND_SP);
    if ((copy.registers.valid & needed) != needed || frames->kernel_count == SAMPLE_FRAME_LIMIT)
        return;
    const struct unwind_result result =
        unwind(&copy, &(struct code_finder){find_code, code}, frames->items + frames->kernel_count,
               SAMPLE_FRAME_LIMIT - frames->kernel_count);
    frames->count = frames->kernel_count + result.count;
    frames->end = result.end == UNWIND_REACHED_ENTRY ? CHAIN_END_WHOLE : CHAIN_END_CUT;
}

static void find_frames(struct frames *frames, struct process_code *code,
                        const struct perf_event_attr *attr, const struct perf_record *record)
{
    const struct perf_sample *sample = &record->sample;
    const uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    const bool in_kernel = mode == PERF_RECORD_MISC_KERNEL;
    frames->count = frames->kernel_count = 0;
    frames->end = attr->sample_type & PERF_SAMPLE_CALLCHAIN ? CHAIN_END_UNKNOWN : CHAIN_END_WHOLE;
    add_chain(frames, code, sample->callchain,
              (uint64_t)(in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER),
              attr->sample_max_stack ? attr->sample_max_stack : USUAL_CHAIN_LIMIT);
    /* A tracepoint's own address says no more than its name. */
    if (!frames->count && sample->ip && attr->type != PERF_TYPE_TRACEPOINT &&
        (in_kernel || mode == PERF_RECORD_MISC_USER))
        add_frame(frames, code, in_kernel, sample->ip);
    if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
        add_branch_stack(frames, code, sample->branches);
    else if (code->samples->can_unwind && attr->sample_type & PERF_SAMPLE_STACK_USER &&
             sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_64)
        add_unwound(frames, code, sample, attr->sample_regs_user);
}

const struct call_chain *perf_samples_chain(struct perf_samples *samples,
                                            const struct perf_file_event *event,
                                            const struct perf_record *record)
{
    struct frames frames;
    find_frames(&frames, &(struct process_code){samples, record->origin.pid}, &event->attr, record);
    struct call_chain *chain = &samples->chain;
    *chain = (struct call_chain){samples->frames, 0, 0, frames.end};
    for (size_t i = 0; i < frames.count; i++) {
        const struct function *const in_no_code = NULL;
        const struct location_names names =
            i > frames.kernel_count && !frames.items[i].module
                ? (struct location_names){&in_no_code, 1}
                : stack_namer_names(&samples->namer, frames.items[i]);
        if (chain->count + names.count > SAMPLE_FRAME_LIMIT) {
            chain->end = CHAIN_END_CUT;
            break;
        }
        for (size_t j = 0; j < names.count; j++)
            samples->frames[chain->count++] = names.functions[j];
        if (i < frames.kernel_count)
            chain->kernel_count = chain->count;
        if (!*names.functions)
            break;
    }
    return &samples->chain;
}

void perf_samples_add(struct perf_samples *samples, const struct perf_file_event *event,
                      const struct perf_record *record, struct moment at)
{
    struct import *import = samples->modules->import;
    if (!tid_is_thread(record->origin.tid))
        return;
    const bool is_tick = sample_feed_expect(
        &import->samples, samples->tick_sources[event - samples->modules->file->events.items]);
    task_table_use(&import->tasks, record->origin.pid, record->origin.tid, NULL);
    struct event sample = {.kind = EVENT_SAMPLE,
                           .time_ns = at.time_ns,
                           .tid = record->origin.tid,
                           .cpu = at.cpu,
                           .text = *event->name ? event->name : "event",
                           .sample.kind = is_tick ? SAMPLE_TICK : SAMPLE_MARK};
    sample_feed_add(&import->samples, &sample, perf_samples_chain(samples, event, record));
}

void perf_samples_fini(struct perf_samples *samples)
{
    free(samples->tick_sources);
    stack_namer_fini(&samples->namer);
}
