#include "input/perf_data/samples.h"

#include "symbols/unwind/unwind.h"

#include <asm/perf_regs.h>

#define FRAME_LIMIT 1024
#define USUAL_CHAIN_LIMIT 127

struct frames {
    struct location items[FRAME_LIMIT];
    size_t count;
    size_t kernel_count;
    bool is_partial;
};

struct process_code {
    struct perf_samples *samples;
    uint32_t pid;
};

static bool is_timer(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* A CPU with two kinds of core has an event for each, with its PMU in the config's upper half. */
static bool counts_cycles(const struct perf_file_event *event)
{
    const uint32_t counter = (uint32_t)event->attr.config;
    if (event->attr.type == PERF_TYPE_HARDWARE)
        return counter == PERF_COUNT_HW_CPU_CYCLES || counter == PERF_COUNT_HW_REF_CPU_CYCLES;
    return event->attr.type >= PERF_TYPE_RAW &&
           (strncmp(event->name, "cycles", strlen("cycles")) == 0 ||
            strstr(event->name, "/cycles") || strstr(event->name, "cpu-cycles"));
}

void perf_samples_init(struct perf_samples *samples, struct perf_modules *modules)
{
    *samples = (struct perf_samples){.modules = modules,
                                     .namer.recording = modules->recording,
                                     .can_unwind = perf_file_is_x86(modules->file)};
    vec_foreach(event, &modules->file->events)
        if (!samples->clock && event->attr.sample_period &&
            (is_timer(&event->attr) || counts_cycles(event)))
            samples->clock = event;
}

uint64_t perf_samples_period_ns(const struct perf_samples *samples)
{
    const struct perf_event_attr *attr = samples->clock ? &samples->clock->attr : NULL;
    if (attr && attr->freq)
        return NS_PER_S / attr->sample_freq;
    /* A cycle lasts a nanosecond at most, on any CPU that is busy enough to be sampled. */
    return attr ? min_u64(attr->sample_period, NS_PER_S) : 0;
}

static void add_frame(struct frames *frames, const struct process_code *code, bool in_kernel,
                      uint64_t address)
{
    struct perf_modules *modules = code->samples->modules;
    if (frames->count == FRAME_LIMIT) {
        frames->is_partial = true;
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
    frames->is_partial |= frames->count >= limit;
    /* Code without frame pointers leads the kernel's walk into data. */
    for (size_t i = frames->kernel_count + 1; i < frames->count; i++)
        if (!frames->items[i].module)
            frames->count = i;
}

static void add_branch_stack(struct frames *frames, const struct process_code *code,
                             struct cursor branches)
{
    frames->count = min_u64(frames->count, frames->kernel_count + 1);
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
    found->table = map_get_pointer(&samples->tables, id);
    const struct elf_file *file =
        found->table ? NULL : module_file(module_set_get(samples->namer.recording->modules, id));
    if (file) {
        found->table = unwind_table_new(file);
        map_set_pointer(&samples->tables, id, found->table);
    }
    return true;
}

static struct unwind_registers registers_of(struct cursor values, uint64_t mask)
{
    static const uint8_t perf_numbers[UNWIND_REGISTERS] = {
        PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
        PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
        PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
        PERF_REG_X86_R15, PERF_REG_X86_IP};
    struct unwind_registers registers = {0};
    for (uint32_t i = 0; i < UNWIND_REGISTERS; i++) {
        const uint64_t bit = UINT64_C(1) << perf_numbers[i];
        struct cursor in = values;
        cursor_bytes(&in, (uint64_t)__builtin_popcountll(mask & (bit - 1)) * sizeof(uint64_t));
        registers.values[i] = cursor_u64(&in);
        registers.valid |= mask & bit ? UNWIND_BIT(i) : 0;
    }
    return registers;
}

static void add_unwound(struct frames *frames, struct process_code *code,
                        const struct perf_sample *sample, uint64_t register_mask)
{
    const struct stack_copy copy = {registers_of(sample->user_registers.values, register_mask),
                                    sample->user_stack.next, cursor_left(&sample->user_stack)};
    const uint32_t needed = UNWIND_BIT(UNWIND_IP) | UNWIND_BIT(UNWIND_SP);
    if ((copy.registers.valid & needed) != needed || frames->kernel_count == FRAME_LIMIT)
        return;
    const struct unwind_result result =
        unwind(&copy, &(struct code_finder){find_code, code}, frames->items + frames->kernel_count,
               FRAME_LIMIT - frames->kernel_count);
    frames->count = frames->kernel_count + result.count;
    frames->is_partial = result.end != UNWIND_REACHED_ENTRY;
}

static void find_frames(struct frames *frames, struct process_code *code,
                        const struct perf_event_attr *attr, const struct perf_record *record)
{
    const struct perf_sample *sample = &record->sample;
    const uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    const bool in_kernel = mode == PERF_RECORD_MISC_KERNEL;
    frames->count = frames->kernel_count = 0;
    frames->is_partial = false;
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

void perf_samples_emit(struct perf_samples *samples, const struct perf_file_event *event,
                       const struct perf_record *record, struct event sample)
{
    if (!tid_is_thread(sample.tid))
        return;
    struct frames frames;
    find_frames(&frames, &(struct process_code){samples, record->origin.pid}, &event->attr, record);
    sample.sample.frames = frames.items;
    sample.sample.frame_count = (uint16_t)frames.count;
    sample.sample.kernel_count = (uint16_t)frames.kernel_count;
    sample.sample.flags = frames.is_partial ? SAMPLE_PARTIAL : 0;
    stack_namer_name(&samples->namer, &sample);
    model_builder_add(samples->modules->tasks->builder, &sample);
}

void perf_samples_add(struct perf_samples *samples, const struct perf_file_event *event,
                      const struct perf_record *record, struct moment at)
{
    const struct perf_file_event *clock = samples->clock;
    const bool is_tick = event == clock || (clock && counts_cycles(clock) && counts_cycles(event));
    task_table_use(samples->modules->tasks, record->origin.pid, record->origin.tid, NULL);
    perf_samples_emit(samples, event, record,
                      (struct event){.kind = EVENT_SAMPLE,
                                     .time_ns = at.time_ns,
                                     .tid = record->origin.tid,
                                     .cpu = at.cpu,
                                     .text = *event->name ? event->name : "event",
                                     .sample.kind = is_tick ? SAMPLE_TICK : SAMPLE_MARK});
}

void perf_samples_fini(struct perf_samples *samples)
{
    for (size_t i = 0; i < samples->tables.capacity; i++)
        if (samples->tables.slots[i].value)
            unwind_table_free((struct unwind_table *)(uintptr_t)samples->tables.slots[i].value);
    map_fini(&samples->tables);
    stack_namer_fini(&samples->namer);
}
