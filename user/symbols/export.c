/* Writes and reads the records that carry modules in a capture. */
#include "symbols/export.h"

#include "base/cursor.h"
#include "symbols/its_thunks.h"
#include "symbols/module_private.h"

#include <errno.h>

#define RECORD_BYTES MIB
#define NAME_LIMIT_BYTES (64 * KIB)
#define SEGMENT_LIMIT 4096
/* Lines for every function mean reading all of the DWARF: seconds, in a large program. */
#define ALL_LINES_SYMBOL_LIMIT 50000

enum module_record_kind {
    RECORD_IDENTITY,
    RECORD_SYMBOLS,
    RECORD_ALL_SYMBOLS_GIVEN,
    RECORD_CODE,
    RECORD_PATCH,
    RECORD_LOAD,
    RECORD_UNLOAD,
    RECORD_INLINED,
};

static void begin_record(struct buffer *record, const struct module *module,
                         enum module_record_kind kind)
{
    record->count = 0;
    buffer_u8(record, (uint8_t)kind);
    buffer_varint(record, module->id);
}

static void end_record(struct buffer *record, const struct module_sink *sink)
{
    if (record->count)
        sink->write(sink->context, record->items, record->count);
    vec_fini(record);
}

void module_export_identity(const struct module *module, const struct module_sink *sink)
{
    const struct module_identity *identity = &module->identity;
    struct buffer record = {0};
    begin_record(&record, module, RECORD_IDENTITY);
    buffer_u8(&record, (uint8_t)identity->kind);
    buffer_string(&record, identity->path);
    buffer_u8(&record, identity->build_id.size_bytes);
    buffer_bytes(&record, identity->build_id.bytes, identity->build_id.size_bytes);
    buffer_varint(&record, identity->file_stamp);
    end_record(&record, sink);
}

static void put_name(struct buffer *record, const char *name)
{
    buffer_bytes(record, name, strnlen(name, NAME_LIMIT_BYTES));
    buffer_u8(record, 0);
}

void module_export_symbols(const struct module *module, const struct symbol_table *table,
                           const struct module_sink *sink)
{
    struct buffer record = {0};
    uint64_t last_end = 0;
    vec_foreach(symbol, &table->symbols) {
        if (!record.count) {
            begin_record(&record, module, RECORD_SYMBOLS);
            last_end = 0;
        }
        buffer_varint(&record, symbol->start - last_end);
        buffer_varint(&record, symbol->end - symbol->start);
        buffer_varint(&record, symbol->flags & ~(uint32_t)(SYMBOL_LOCAL | SYMBOL_UNSIZED));
        put_name(&record, symbol->name);
        put_name(&record, symbol->file ? symbol->file : "");
        buffer_varint(&record, symbol->line);
        last_end = symbol->end;
        if (record.count >= RECORD_BYTES)
            end_record(&record, sink);
    }
    end_record(&record, sink);
}

static void choose(struct module *module, const struct symbol *symbol, bool with_line,
                   struct symbol_table *chosen)
{
    const struct source_line where =
        with_line ? module_local_line(module, symbol) : (struct source_line){0};
    struct symbol *copy = vec_add(&chosen->symbols);
    *copy = *symbol;
    copy->file = where.file;
    copy->line = where.line;
}

static void choose_used(struct module *module, const struct map *offsets,
                        struct symbol_table *chosen)
{
    for (size_t i = 0; i < offsets->capacity; i++) {
        const uint64_t offset = offsets->slots[i].key;
        if (!offsets->slots[i].value || offset == UINT64_MAX)
            continue;
        const struct symbol *symbol = symbol_table_find(&module->local, offset);
        const struct symbol unknown = {offset, offset + 1, "", .flags = SYMBOL_UNBOUNDED};
        choose(module, symbol ? symbol : &unknown, symbol != NULL, chosen);
    }
}

static struct inlined_call *shared_caller(struct inlined_call *a, struct inlined_call *b)
{
    while (a && b && a != b) {
        if (a->depth > b->depth)
            a = a->caller;
        else
            b = b->caller;
    }
    return a == b ? a : NULL;
}

/* Outermost first, from below `shared` down to `call`. */
static void put_calls(struct buffer *record, const struct inlined_call *call,
                      const struct inlined_call *shared)
{
    if (call == shared)
        return;
    put_calls(record, call->caller, shared);
    put_name(record, call->name);
    put_name(record, call->file ? call->file : "");
    buffer_varint(record, call->line);
}

/* Neighbours share most of their calls, so each offset gives only how it differs from the last. */
static void write_inlined(struct module *module, const struct map *offsets,
                          const struct module_sink *sink)
{
    VEC(uint64_t) sorted = {0};
    for (size_t i = 0; i < offsets->capacity; i++)
        if (offsets->slots[i].value)
            *vec_add(&sorted) = offsets->slots[i].key;
    vec_sort(&sorted, compare_u64_items);
    struct buffer record = {0};
    struct inlined_call *last = NULL;
    uint64_t last_offset = 0;
    vec_foreach(offset, &sorted) {
        struct inlined_call *call = module_local_inlined(module, *offset);
        if (!call)
            continue;
        if (!record.count) {
            begin_record(&record, module, RECORD_INLINED);
            last = NULL;
            last_offset = 0;
        }
        const struct inlined_call *shared = shared_caller(call, last);
        buffer_varint(&record, *offset - last_offset);
        buffer_varint(&record, shared ? shared->depth : 0);
        buffer_varint(&record, call->depth);
        put_calls(&record, call, shared);
        last = call;
        last_offset = *offset;
        if (record.count >= RECORD_BYTES)
            end_record(&record, sink);
    }
    end_record(&record, sink);
    vec_fini(&sorted);
}

void module_export_names(struct module *module, const struct map *offsets, bool all,
                         const struct module_sink *sink)
{
    const struct symbol_table *local = module_local_symbols(module);
    /* Saying nothing of a file that could not be read leaves a later reader free to find it. */
    if (local->symbols.count) {
        struct symbol_table chosen = {0};
        for (size_t i = 0; all && i < local->symbols.count; i++)
            choose(module, &local->symbols.items[i], local->symbols.count <= ALL_LINES_SYMBOL_LIMIT,
                   &chosen);
        if (offsets)
            choose_used(module, offsets, &chosen);
        symbol_table_keep_latest(&chosen);
        module_export_symbols(module, &chosen, sink);
        symbol_table_fini(&chosen);
        if (offsets && module->identity.kind == MODULE_FILE)
            write_inlined(module, offsets, sink);
        if (all)
            module_export_no_more_symbols(module, sink);
    }
    module_unload(module);
}

void module_export_code(struct module *module, const struct module_sink *sink)
{
    const struct elf_file *file = module_local_file(module);
    if (!file || elf_file_changed(file))
        return;
    struct buffer record = {0};
    vec_foreach(segment, &file->segments) {
        for (uint64_t done = 0; done < segment->size_bytes; done += RECORD_BYTES) {
            const size_t size_bytes = min_u64(RECORD_BYTES, segment->size_bytes - done);
            const uint64_t offset = segment->offset + done;
            begin_record(&record, module, RECORD_CODE);
            buffer_varint(&record, offset);
            if (!elf_file_read(file, offset, buffer_room(&record, size_bytes), size_bytes))
                break;
            sink->write(sink->context, record.items, record.count + size_bytes);
        }
    }
    vec_fini(&record);
}

void module_export_bytes(const struct module *module, uint64_t offset, const uint8_t *code,
                         size_t size_bytes, const struct module_sink *sink)
{
    struct buffer record = {0};
    begin_record(&record, module, RECORD_CODE);
    buffer_varint(&record, offset);
    buffer_bytes(&record, code, size_bytes);
    end_record(&record, sink);
}

void module_export_no_more_symbols(const struct module *module, const struct module_sink *sink)
{
    struct buffer record = {0};
    begin_record(&record, module, RECORD_ALL_SYMBOLS_GIVEN);
    end_record(&record, sink);
}

/* `thunks` may be NULL. */
static bool write_kernel_code(const struct module *module, const struct kcore *kcore,
                              struct its_search *thunks, uint64_t start, uint64_t end,
                              const struct module_sink *sink)
{
    bool is_whole = true;
    struct buffer code = {0};
    for (; start < end; start += min_u64(RECORD_BYTES, end - start)) {
        const size_t size_bytes = min_u64(RECORD_BYTES + ITS_OVERLAP_BYTES, end - start);
        if (!kcore_read(kcore, start, buffer_room(&code, size_bytes), size_bytes)) {
            is_whole = false;
            continue;
        }
        if (thunks)
            its_search_scan(thunks, start, code.items, size_bytes);
        module_export_bytes(module, start, code.items, min_u64(RECORD_BYTES, size_bytes), sink);
    }
    vec_fini(&code);
    return is_whole;
}

static void write_thunks(struct module *module, struct its_search *thunks,
                         const struct module_sink *sink)
{
    struct symbol_table names = {0};
    its_search_name(thunks, module_local_symbols(module), &names);
    module_export_symbols(module, &names, sink);
    symbol_table_fini(&names);
    vec_foreach(page, &thunks->pages)
        module_export_bytes(module, page->address, page->code, sizeof(page->code), sink);
}

bool module_export_kernel(struct module *module, const struct kcore *kcore, bool with_thunks,
                          struct map *saved, const struct module_sink *sink)
{
    module_unload(module);
    const struct symbol_table *local = module_local_symbols(module);
    struct symbol_table fresh = {0};
    vec_foreach(symbol, &local->symbols) {
        const uint64_t stamp = hash_bytes(symbol->name, strlen(symbol->name)) | 1;
        if (map_get(saved, symbol->start) != stamp)
            *vec_add(&fresh.symbols) = *symbol;
        map_set(saved, symbol->start, stamp);
    }
    module_export_symbols(module, &fresh, sink);
    if (fresh.symbols.count)
        module_export_no_more_symbols(module, sink);

    bool is_whole = true;
    struct its_search thunks = {0};
    if (with_thunks)
        its_search_init(&thunks, kcore, local);
    const struct symbol *first = fresh.symbols.items;
    vec_foreach(last, &fresh.symbols) {
        if (last != vec_last(&fresh.symbols) && last[1].start == last->end)
            continue;
        is_whole &= write_kernel_code(module, kcore, with_thunks ? &thunks : NULL, first->start,
                                      last->end, sink);
        first = last + 1;
    }
    write_thunks(module, &thunks, sink);
    its_search_fini(&thunks);
    symbol_table_fini(&fresh);
    return is_whole;
}

void module_export_patch(const struct module *module, const struct code_patch *patch,
                         const struct module_sink *sink)
{
    struct buffer record = {0};
    begin_record(&record, module, RECORD_PATCH);
    buffer_varint(&record, patch->time_ns);
    buffer_varint(&record, patch->offset);
    buffer_varint(&record, patch->old_bytes);
    buffer_bytes(&record, patch->old_code, patch->old_bytes);
    buffer_bytes(&record, patch->new_code, patch->new_bytes);
    end_record(&record, sink);
}

void module_export_load(const struct module *module, const struct code_load *load,
                        const struct module_sink *sink)
{
    struct buffer record = {0};
    begin_record(&record, module, load->is_unload ? RECORD_UNLOAD : RECORD_LOAD);
    buffer_varint(&record, load->time_ns);
    buffer_varint(&record, load->offset);
    buffer_varint(&record, load->size_bytes);
    put_name(&record, load->name);
    if (load->code) {
        buffer_varint(&record, load->copied_ns);
        buffer_bytes(&record, load->code, load->size_bytes);
    }
    end_record(&record, sink);
}

static bool import_identity(struct module_set *set, uint32_t id, struct cursor *record)
{
    struct module_identity identity = {0};
    const uint8_t kind = cursor_u8(record);
    identity.path = cursor_string(record);
    identity.build_id.size_bytes = cursor_u8(record);
    if (kind >= MODULE_KINDS || identity.build_id.size_bytes > BUILD_ID_MAX_BYTES)
        return false;
    identity.kind = kind;
    cursor_copy(record, identity.build_id.bytes, identity.build_id.size_bytes);
    identity.file_stamp = cursor_varint(record);
    /* Text files have no build-id to prove them right, so a capture may not point to one. */
    if (kind == MODULE_JIT || kind == MODULE_KERNEL)
        identity.path = kind == MODULE_JIT ? "" : "[kernel]";
    if (!record->failed && !module_set_get(set, id))
        module_set_insert(set, id, &identity);
    return !record->failed;
}

static bool import_symbols(struct module *module, struct cursor *given)
{
    struct symbol_table *table = &module->saved;
    const size_t size_bytes = cursor_left(given);
    struct cursor record =
        cursor_over(arena_text(&table->text, (const char *)given->next, size_bytes), size_bytes);
    for (uint64_t last_end = 0; cursor_left(&record);) {
        struct symbol symbol = {.start = last_end + cursor_varint(&record)};
        symbol.end = symbol.start + cursor_varint(&record);
        symbol.flags = (uint32_t)cursor_varint(&record);
        symbol.name = cursor_string(&record);
        const char *file = cursor_string(&record);
        symbol.file = file[0] ? file : NULL;
        symbol.line = (uint32_t)cursor_varint(&record);
        if (record.failed || symbol.start < last_end || symbol.end <= symbol.start) {
            cursor_fail(&record);
            break;
        }
        if (table->symbols.count && vec_last(&table->symbols)->end > symbol.start)
            module->is_saved_unsorted = true;
        *vec_add(&table->symbols) = symbol;
        last_end = symbol.end;
    }
    return !record.failed;
}

static bool import_inlined(struct module *module, struct cursor *given)
{
    struct arena *memory = &module->saved.text;
    const size_t size_bytes = cursor_left(given);
    struct cursor record =
        cursor_over(arena_text(memory, (const char *)given->next, size_bytes), size_bytes);
    struct inlined_call *call = NULL;
    for (uint64_t offset = 0; cursor_left(&record);) {
        offset += cursor_varint(&record);
        const uint64_t shared_depth = cursor_varint(&record);
        const uint64_t depth = cursor_varint(&record);
        if (shared_depth > (call ? call->depth : 0) || shared_depth > depth ||
            depth > INLINED_DEPTH_LIMIT)
            return false;
        while (call && call->depth > shared_depth)
            call = call->caller;
        for (uint64_t level = shared_depth + 1; level <= depth && !record.failed; level++) {
            struct inlined_call *inner = arena_alloc(memory, sizeof(*inner));
            *inner = (struct inlined_call){.caller = call, .depth = (uint32_t)level};
            inner->name = cursor_string(&record);
            const char *file = cursor_string(&record);
            inner->file = file[0] ? file : NULL;
            inner->line = (uint32_t)cursor_varint(&record);
            call = inner;
        }
        if (!record.failed)
            map_set_pointer(&module->saved_inlined, offset, call);
    }
    return !record.failed;
}

static bool import_code(struct module *module, struct cursor *record)
{
    const uint64_t offset = cursor_varint(record);
    struct saved_code *code = module->code.count ? vec_last(&module->code) : NULL;
    if (record->failed || module->code.count > SEGMENT_LIMIT)
        return false;
    if (!code || code->offset + code->bytes.count != offset) {
        code = vec_add(&module->code);
        *code = (struct saved_code){.offset = offset};
    }
    buffer_bytes(&code->bytes, record->next, cursor_left(record));
    return true;
}

static bool import_patch(struct module *module, struct cursor *record)
{
    struct code_patch patch = {.time_ns = cursor_varint(record)};
    patch.offset = cursor_varint(record);
    patch.old_bytes = cursor_varint(record);
    if (record->failed || patch.old_bytes > cursor_left(record))
        return false;
    patch.old_code = record->next;
    patch.new_code = record->next + patch.old_bytes;
    patch.new_bytes = cursor_left(record) - patch.old_bytes;
    module_add_patch(module, &patch);
    return true;
}

static bool import_load(struct module *module, struct cursor *record, bool is_unload)
{
    struct code_load load = {.time_ns = cursor_varint(record), .is_unload = is_unload};
    load.offset = cursor_varint(record);
    load.size_bytes = cursor_varint(record);
    load.name = cursor_string(record);
    if (cursor_left(record)) {
        load.copied_ns = cursor_varint(record);
        load.code = record->next;
    }
    if (record->failed || (load.code && cursor_left(record) != load.size_bytes))
        return false;
    module_add_load(module, &load);
    return true;
}

static bool import_record(struct module_set *set, struct cursor *record)
{
    const uint8_t kind = cursor_u8(record);
    const uint64_t id = cursor_varint(record);
    if (record->failed || !id || id > INT32_MAX)
        return false;
    if (kind == RECORD_IDENTITY)
        return import_identity(set, (uint32_t)id, record);
    struct module *module = module_set_get(set, (uint32_t)id);
    if (!module)
        return false;
    switch (kind) {
    case RECORD_SYMBOLS:
        return import_symbols(module, record);
    case RECORD_ALL_SYMBOLS_GIVEN:
        module->has_all_symbols = true;
        return true;
    case RECORD_INLINED:
        return import_inlined(module, record);
    case RECORD_CODE:
        return import_code(module, record);
    case RECORD_PATCH:
        return import_patch(module, record);
    case RECORD_LOAD:
    case RECORD_UNLOAD:
        return import_load(module, record, kind == RECORD_UNLOAD);
    default: /* from a later version */
        return true;
    }
}

int module_set_import(struct module_set *set, const void *bytes, size_t size_bytes,
                      struct error *error)
{
    struct cursor record = cursor_over(bytes, size_bytes);
    if (!import_record(set, &record))
        return error_set(error, EINVAL,
                         "the capture's list of functions is damaged; copy or record it again");
    return 0;
}
