/* Finds V8 in Node's program or library, by the constants that it exports for debuggers. */
#include "runtimes/reader.h"

#include "runtimes/v8/steps.h"
#include "symbols/elf/file.h"

/* Any build of V8 has more code, so most files are spared the search of their symbols. */
#define LEAST_CODE_BYTES (8 * MIB)

struct constant_source {
    const struct runtime_process *process;
    const struct runtime_file *file;
    bool is_unreadable;
};

static bool lacks_marker(void *has_marker, const struct runtime_symbol *symbol)
{
    *(bool *)has_marker = strcmp(symbol->name, "v8dbg_SmiTag") == 0;
    return !*(bool *)has_marker;
}

static bool recognizes(const struct runtime_file *file)
{
    uint64_t code_bytes = 0;
    vec_foreach(segment, &file->elf->segments)
        code_bytes += segment->size_bytes;
    bool has_marker = false;
    if (code_bytes >= LEAST_CODE_BYTES)
        runtime_each_symbol(file, ".dynsym", lacks_marker, &has_marker);
    return has_marker;
}

static bool read_constant(void *context, const char *name, int32_t *value)
{
    struct constant_source *source = context;
    const struct runtime_symbol symbol = runtime_find_symbol(source->file, name);
    if (!symbol.name)
        return false;
    source->is_unreadable |=
        !target_read(&source->process->memory, symbol.address, value, sizeof(*value));
    return !source->is_unreadable;
}

static bool read_heap(void *context, uint64_t address, void *out, size_t size_bytes)
{
    return target_read(context, address, out, size_bytes);
}

static enum attach_result attach(struct runtime_process *process, const struct runtime_file *file,
                                 struct error *why)
{
    struct constant_source source = {process, file, false};
    struct v8_heap heap = {.read = read_heap, .context = &process->memory};
    if (!v8_layout_read(&heap.layout, read_constant, &source)) {
        if (source.is_unreadable) /* its data is mapped after its code */
            return ATTACH_LATER;
        error_format(why, "this Node has a version or build of V8, %u.%u, that is not known",
                     heap.layout.major, heap.layout.minor);
        return ATTACH_DECLINED;
    }
    struct v8_stepper *stepper = xcalloc(1, sizeof(*stepper));
    v8_history_init(&stepper->history, heap, process->names);
    stepper->module = file->module;
    process->state = stepper;
    return ATTACH_DONE;
}

static void detach(struct runtime_process *process)
{
    v8_stepper_fini(process->state);
    free(process->state);
}

static enum step_result step(struct runtime_process *process, const struct thread_stack *stack,
                             struct unwind_walk *walk, const struct unwind_code *code)
{
    return v8_step(process->state, stack->time_ns, walk, code);
}

const struct runtime_reader v8_reader = {
    .recognizes = recognizes, .attach = attach, .detach = detach, .step = step};
