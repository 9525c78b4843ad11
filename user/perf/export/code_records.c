#include "perf/export/code_records.h"

#include "symbols/elf/file.h"
#include "symbols/text_symbols.h"

#include <sys/mman.h>

#define KERNEL_TEXT_START UINT64_C(0xffffffff80000000)
#define HOST_PID UINT32_MAX
#define BUILD_ID_HAS_SIZE (1 << 15)

/* An offset of 0 tells perf to take the addresses in kallsyms as they are. */
void code_records_map_kernel(struct code_records *code)
{
    struct buffer *record = &code->stream->record;
    code->knows_kernel = true;
    record_stream_begin_task(code->stream, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, HOST_PID, 0);
    buffer_u64(record, KERNEL_TEXT_START);
    buffer_u64(record, UINT64_MAX - KERNEL_TEXT_START);
    buffer_u64(record, 0);
    perf_record_put_string(record, "[kernel.kallsyms]_text");
    record_stream_end(code->stream, (struct record_origin){0}, EXPORT_SIDEBAND);
}

void code_records_use_kernel(struct code_records *code, uint32_t module_id)
{
    const struct module *module = module_set_get(code->recording->modules, module_id);
    if (code->knows_kernel || !module)
        return;
    code->knows_kernel = true;
    const struct build_id boot = kernel_boot_id();
    if (build_id_equal(&boot, &module_identity_of(module)->build_id))
        code_records_map_kernel(code);
}

/* perf looks for a listed vDSO only in its cache, and else takes its own. */
static bool is_own_vdso(const struct module_identity *identity)
{
    struct elf_file *own = identity->kind == MODULE_VDSO ? elf_file_own_vdso() : NULL;
    const bool is_own = own && build_id_equal(&own->build_id, &identity->build_id);
    elf_file_close(own);
    return is_own;
}

static void list_build_id(struct code_records *code, const struct build_id *id, const char *path)
{
    struct buffer *record = &code->stream->record;
    perf_record_begin(record, PERF_TOOL_BUILD_ID, PERF_RECORD_MISC_USER | BUILD_ID_HAS_SIZE);
    buffer_u32(record, HOST_PID);
    buffer_bytes(record, id->bytes, sizeof(id->bytes));
    buffer_u32(record, id->size_bytes);
    perf_record_put_string(record, path);
    perf_record_end(record);
    buffer_bytes(perf_writer_feature(code->stream->writer, PERF_FEATURE_BUILD_ID), record->items,
                 record->count);
}

void code_records_map(struct code_records *code, struct record_origin origin,
                      const struct mapping *mapping)
{
    const struct module *module = module_set_get(code->recording->modules, mapping->module);
    const struct module_identity anonymous = {.kind = MODULE_JIT};
    const struct module_identity *identity = module ? module_identity_of(module) : &anonymous;
    const char *path = identity->kind == MODULE_JIT ? "//anon" : identity->path;
    const struct build_id id =
        identity->kind == MODULE_JIT ? (struct build_id){0} : identity->build_id;
    if (id.size_bytes && !map_get(&code->listed, mapping->module)) {
        map_set(&code->listed, mapping->module, true);
        if (!is_own_vdso(identity))
            list_build_id(code, &id, path);
    }

    struct buffer *record = &code->stream->record;
    record_stream_begin_task(code->stream, PERF_RECORD_MMAP2,
                             PERF_RECORD_MISC_USER |
                                 (id.size_bytes ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0),
                             origin.pid, origin.tid);
    buffer_u64(record, mapping->address);
    buffer_u64(record, mapping->size_bytes);
    buffer_u64(record, mapping->offset);
    buffer_u32(record, id.size_bytes);
    buffer_bytes(record, id.bytes, sizeof(id.bytes));
    buffer_u32(record, PROT_READ | PROT_EXEC);
    buffer_u32(record, MAP_PRIVATE);
    perf_record_put_string(record, path);
    record_stream_end(code->stream, origin, EXPORT_SIDEBAND);
}

static bool holds(const struct mapping *mapping, struct location frame)
{
    return mapping->module == frame.module && frame.offset - mapping->offset < mapping->size_bytes;
}

static bool is_live(const struct mapping *mapping, uint64_t at_ns)
{
    return mapping->start_ns <= at_ns && at_ns < mapping->end_ns;
}

uint64_t code_records_address(struct code_records *code, const struct process *process,
                              struct location frame, uint64_t at_ns)
{
    const struct module *module = module_set_get(code->recording->modules, frame.module);
    const enum module_kind kind = module ? module_identity_of(module)->kind : MODULE_JIT;
    if (kind != MODULE_FILE && kind != MODULE_VDSO)
        return kind == MODULE_MANAGED ? 0 : frame.offset;
    const uint64_t key =
        (uint64_t)(process - code->recording->model->processes.items) << 32 | frame.module;
    const struct mapping *found = map_get_pointer(&code->last_mappings, key);
    if (!found || !holds(found, frame) || !is_live(found, at_ns)) {
        found = NULL;
        vec_foreach(mapping, &process->mappings)
            if (holds(mapping, frame) && (!found || is_live(mapping, at_ns)))
                found = mapping;
        map_set_pointer(&code->last_mappings, key, found);
    }
    return found ? found->address + (frame.offset - found->offset) : 0;
}

void code_records_fini(struct code_records *code)
{
    map_fini(&code->listed);
    map_fini(&code->last_mappings);
}
