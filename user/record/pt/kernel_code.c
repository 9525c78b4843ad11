#include "record/pt/kernel_code.h"

#include "record/perf/event_set.h"
#include "symbols/export.h"
#include "symbols/its_thunks.h"
#include "symbols/text_symbols.h"

#include <errno.h>

#define RING_BYTES (256 * KIB)
/* A larger program is named, but not copied. */
#define PROGRAM_LIMIT_BYTES MIB

struct kernel_code {
    struct source source;
    struct perf_set set;
    struct kcore *kcore;
    struct module *module; /* the code tracker's */
    struct module_sink sink;
    struct map saved;  /* see module_export_kernel */
    struct map loaded; /* the addresses of what has been loaded since the start */
};

static struct kernel_code *kernel_code_of(struct source *source)
{
    return CONTAINER_OF(source, struct kernel_code, source);
}

static void write_record(void *capture, const void *bytes, size_t size_bytes)
{
    capture_add_module(capture, 0, bytes, size_bytes);
}

static void write_poke(const struct kernel_code *kernel, const struct perf_record *record)
{
    const struct code_patch patch = {.time_ns = record->origin.time_ns,
                                     .offset = record->text_poke.address,
                                     .old_code = record->text_poke.old_bytes.next,
                                     .new_code = record->text_poke.new_bytes.next,
                                     .old_bytes = cursor_left(&record->text_poke.old_bytes),
                                     .new_bytes = cursor_left(&record->text_poke.new_bytes)};
    module_export_patch(kernel->module, &patch, &kernel->sink);
}

/* The record has no bytes, and the program may be gone by the end, so it is copied now. */
static void write_symbol(struct kernel_code *kernel, const struct perf_record *record)
{
    struct code_load load = {
        .time_ns = record->origin.time_ns,
        .offset = record->ksymbol.address,
        .size_bytes = record->ksymbol.size_bytes,
        .name = record->ksymbol.name,
        .is_unload = record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
    };
    /* One that was there at the start and at a save needs no more than that copy. */
    if (load.is_unload && map_get(&kernel->saved, load.offset) &&
        !map_get(&kernel->loaded, load.offset))
        return;
    struct buffer code = {0};
    if (!load.is_unload) {
        map_set(&kernel->loaded, load.offset, true);
        if (load.size_bytes <= PROGRAM_LIMIT_BYTES &&
            kcore_read(kernel->kcore, load.offset, buffer_room(&code, load.size_bytes),
                       load.size_bytes))
            load.code = code.items;
        load.copied_ns = clock_now_ns();
    }
    module_export_load(kernel->module, &load, &kernel->sink);
    vec_fini(&code);
}

static void write_loss(const struct kernel_code *kernel, const struct perf_cpu *cpu,
                       uint64_t end_ns, uint64_t count)
{
    const struct event event = {
        .time_ns = cpu->last_time_ns,
        .cpu = cpu->number,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(end_ns, cpu->last_time_ns), count, LOST_SIDEBAND},
    };
    capture_add_event(kernel->set.context->capture, &event);
}

static void kernel_code_drain(struct source *source)
{
    struct kernel_code *kernel = kernel_code_of(source);
    vec_foreach(cpu, &kernel->set.cpus) {
        perf_ring_begin(&cpu->ring);
        for (struct perf_record record; perf_set_next(&kernel->set, cpu, &record);) {
            if (record.type == PERF_RECORD_TEXT_POKE)
                write_poke(kernel, &record);
            else if (record.type == PERF_RECORD_KSYMBOL)
                write_symbol(kernel, &record);
            else if (record.type == PERF_RECORD_LOST)
                write_loss(kernel, cpu, record.origin.time_ns, record.lost.count);
        }
    }
}

static int kernel_code_start(struct source *source, struct error *error)
{
    struct kernel_code *kernel = kernel_code_of(source);
    kernel->module = code_tracker_kernel(kernel->set.context->code);
    return perf_set_start(&kernel->set, error);
}

/* The copy comes later, and can be rolled back only over the changes that were seen. */
static void keep_listening(struct source *source)
{
    (void)source;
}

static void kernel_code_finish(struct source *source)
{
    struct kernel_code *kernel = kernel_code_of(source);
    kernel_code_drain(source);
    if (!module_export_kernel(kernel->module, kernel->kcore, its_thunks_in_use(), &kernel->saved,
                              &kernel->sink))
        notify(kernel->set.context->notifier,
               "part of the kernel's code could not be read from /proc/kcore, so its calls will "
               "show as gaps");
    kernel_code_drain(source);
    vec_foreach(cpu, &kernel->set.cpus) {
        const uint64_t count = perf_set_unreported_loss(&kernel->set, cpu);
        if (count)
            write_loss(kernel, cpu, clock_now_ns(), count);
    }
}

static void kernel_code_free(struct source *source)
{
    struct kernel_code *kernel = kernel_code_of(source);
    perf_set_close(&kernel->set);
    kcore_close(kernel->kcore);
    map_fini(&kernel->saved);
    map_fini(&kernel->loaded);
    free(kernel);
}

static const struct source_ops kernel_code_ops = {
    .start = kernel_code_start,
    .drain = kernel_code_drain,
    .stop = keep_listening,
    .finish = kernel_code_finish,
    .free = kernel_code_free,
};

static int open_kcore(struct kcore **out, struct error *error)
{
    const int result = kcore_open("/proc/kcore", out);
    if (result == -EACCES || result == -EPERM)
        return error_set(error, -result,
                         "no permission to read /proc/kcore; run as root, with CAP_SYS_RAWIO, on a "
                         "kernel that is not in lockdown");
    if (result)
        return error_set(error, -result,
                         "/proc/kcore is missing or masked; use a kernel with CONFIG_PROC_KCORE, "
                         "and in a container unmask it");
    if (!kallsyms_shows_addresses())
        return error_set(error, EPERM,
                         "/proc/kallsyms hides its addresses; run with CAP_SYSLOG, and "
                         "`sysctl kernel.kptr_restrict=1`");
    return 0;
}

int kernel_code_check(struct error *error)
{
    struct kcore *kcore = NULL;
    const int result = open_kcore(&kcore, error);
    kcore_close(kcore);
    return result;
}

int kernel_code_new(const struct source_context *context, struct source **out, struct error *error)
{
    const struct perf_set_options options = {
        .what = "changes to the kernel's code",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .exclude_hv = 1,
                 .ksymbol = 1,
                 .text_poke = 1},
        .machine_wide = true,
        .wake = true,
        .data_bytes = RING_BYTES,
    };
    struct kernel_code *kernel = xcalloc(1, sizeof(*kernel));
    kernel->source.ops = &kernel_code_ops;
    kernel->sink = (struct module_sink){write_record, context->capture};
    int result = open_kcore(&kernel->kcore, error);
    if (!result)
        result = perf_set_open(&kernel->set, context, &options, error);
    if (result)
        kernel_code_free(&kernel->source);
    else
        *out = &kernel->source;
    return result;
}
