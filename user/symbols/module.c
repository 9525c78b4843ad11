#include "symbols/module_private.h"

#include "base/safe_open.h"
#include "symbols/demangle.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf_symbols.h"
#include "symbols/export.h"
#include "symbols/text_symbols.h"

#include <inttypes.h>

#define LONGEST_INSTRUCTION_BYTES 15
#define PATCHED_FUNCTION_LIMIT_BYTES MIB

struct module_set *module_set_new(struct function_table *functions,
                                  const struct module_set_options *options)
{
    struct module_set *set = xcalloc(1, sizeof(*set));
    set->functions = functions;
    if (options)
        set->options = *options;
    if (set->options.symfs)
        set->options.symfs = xstrdup(set->options.symfs);
    return set;
}

static void module_free(struct module *module)
{
    if (!module)
        return;
    module_unload(module);
    unwind_table_free(module->unwind_table);
    elf_file_close(module->file);
    close_if_open(module->root_fd);
    kcore_close(module->kcore);
    symbol_table_fini(&module->saved);
    map_fini(&module->saved_inlined);
    vec_foreach(code, &module->code)
        vec_fini(&code->bytes);
    vec_fini(&module->code);
    code_history_fini(&module->history);
    pthread_mutex_destroy(&module->lock);
    free((char *)module->identity.path);
    free(module);
}

void module_set_free(struct module_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->modules.capacity; i++)
        module_free((struct module *)(uintptr_t)set->modules.slots[i].value);
    map_fini(&set->modules);
    free((char *)set->options.symfs);
    free(set);
}

struct module *module_set_get(const struct module_set *set, uint32_t id)
{
    return map_get_pointer(&set->modules, id);
}

struct module *module_set_kernel(const struct module_set *set)
{
    return module_set_get(set, set->kernel_id);
}

uint32_t *module_set_ids(const struct module_set *set)
{
    uint32_t *ids = xcalloc(set->modules.count + 1, sizeof(*ids));
    for (size_t i = 0, count = 0; i < set->modules.capacity; i++)
        if (set->modules.slots[i].value)
            ids[count++] = (uint32_t)set->modules.slots[i].key;
    qsort(ids, set->modules.count, sizeof(*ids), compare_u32_items);
    return ids;
}

struct module *module_set_insert(struct module_set *set, uint32_t id,
                                 const struct module_identity *identity)
{
    struct module *module = xmalloc(sizeof(*module));
    *module = (struct module){.set = set, .id = id, .identity = *identity, .root_fd = OWN_ROOT};
    module->identity.path = xstrdup(identity->path);
    pthread_mutex_init(&module->lock, NULL);
    map_set_pointer(&set->modules, id, module);
    set->last_id = (uint32_t)max_u64(set->last_id, id);
    if (identity->kind == MODULE_KERNEL && !set->kernel_id)
        set->kernel_id = id;
    return module;
}

uint32_t module_set_add(struct module_set *set, const struct module_identity *identity)
{
    return module_set_insert(set, set->last_id + 1, identity)->id;
}

void module_set_remove(struct module_set *set, uint32_t id)
{
    module_free(module_set_get(set, id));
    map_set(&set->modules, id, 0);
}

void module_attach(struct module *module, struct elf_file *file, int root_fd)
{
    module_unload(module);
    unwind_table_free(module->unwind_table);
    elf_file_close(module->file);
    close_if_open(module->root_fd);
    module->unwind_table = NULL;
    module->file = file;
    module->root_fd = root_fd;
    module->tried_file = true;
}

bool mapping_path_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon",    "[anon",          "[heap]", "[stack",
                                           "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

const struct module_identity *module_identity_of(const struct module *module)
{
    return &module->identity;
}

const char *module_path(const struct module *module)
{
    return module->identity.path;
}

static const char *module_name(const struct module *module)
{
    if (module->identity.kind == MODULE_JIT)
        return "[jit]";
    if (module->identity.kind == MODULE_KERNEL)
        return "[kernel]";
    const char *slash = strrchr(module->identity.path, '/');
    return slash ? slash + 1 : module->identity.path;
}

static struct search_roots roots_of(const struct module *module)
{
    return (struct search_roots){module->root_fd, module->set->options.symfs};
}

static bool has_file(const struct module *module)
{
    return module->identity.kind == MODULE_VDSO ||
           (module->identity.kind == MODULE_FILE && module->identity.path[0] == '/');
}

struct elf_file *module_local_file(struct module *module)
{
    if (!module->tried_file && has_file(module)) {
        const struct search_roots roots = roots_of(module);
        module->file = find_module_file(&roots, &module->identity);
        if (!module->file && !module->set->options.keeps_quiet_about_missing)
            notify(module->set->options.notifier,
                   "%s is missing or is another build, so its code is unnamed; give --symfs a "
                   "folder that holds the one that ran",
                   module->identity.path);
    }
    module->tried_file = true;
    return module->file;
}

static void load_debug_file(struct module *module)
{
    const struct search_roots roots = roots_of(module);
    if (!module->tried_debug)
        module->debug = find_debug_file(&roots, module->file, module->identity.path);
    module->tried_debug = true;
}

static void load_file_symbols(struct module *module)
{
    const struct elf_file *file = module_local_file(module);
    if (!file)
        return;
    if (elf_file_changed(file)) {
        notify(module->set->options.notifier,
               "%s was overwritten while in use, so its names were not saved; convert the capture "
               "with --symfs and the build that ran",
               module->identity.path);
        return;
    }
    if (!elf_find_section(file, ".symtab") ||
        (!module->set->options.without_lines && !elf_find_section(file, ".debug_info")))
        load_debug_file(module);
    elf_load_symbols(file, module->debug, &module->local);
}

static bool is_missing_kernel(const struct module *module)
{
    return module->identity.kind == MODULE_KERNEL &&
           strcmp(module->identity.path, KERNEL_PATH) == 0;
}

static void load_kernel_symbols(struct module *module)
{
    if (is_missing_kernel(module))
        return;
    const struct build_id boot = kernel_boot_id();
    if (module->identity.path[0] == '/')
        kallsyms_load(open_regular_file(OWN_ROOT, module->identity.path), &module->local);
    else if (build_id_equal(&boot, &module->identity.build_id))
        kallsyms_load(open_regular_file(OWN_ROOT, "/proc/kallsyms"), &module->local);
    if (!module->local.symbols.count && !module->set->options.is_recording)
        notify(module->set->options.notifier,
               "kernel functions are unnamed: that takes /proc/kallsyms of the boot that was "
               "recorded, read with CAP_SYSLOG and kernel.kptr_restrict below 2");
}

struct symbol_table *module_local_symbols(struct module *module)
{
    if (module->tried_symbols)
        return &module->local;
    module->tried_symbols = true;
    if (module->identity.kind == MODULE_KERNEL)
        load_kernel_symbols(module);
    else if (module->identity.kind != MODULE_JIT)
        load_file_symbols(module);
    else if (module->identity.path[0])
        perf_map_load(open_unless_link(OWN_ROOT, module->identity.path), &module->local);
    return &module->local;
}

void module_load_perf_map(struct module *module, int fd)
{
    module_unload(module);
    module->tried_symbols = true;
    perf_map_load(fd, &module->local);
}

const struct elf_file *module_debug_file(struct module *module)
{
    module_local_symbols(module);
    return module->debug;
}

struct unwind_table *module_unwind_table(struct module *module)
{
    if (!module->unwind_table && module_local_file(module))
        module->unwind_table = unwind_table_new(module->file);
    return module->unwind_table;
}

struct source_lines *module_lines(struct module *module)
{
    if (module->tried_lines || !module_local_file(module))
        return module->lines;
    module->tried_lines = true;
    const bool has_own = elf_find_section(module->file, ".debug_info");
    if (!has_own)
        load_debug_file(module);
    const struct search_roots roots = roots_of(module);
    module->lines =
        source_lines_open(has_own || !module->debug ? module->file : module->debug, &roots);
    return module->lines;
}

void module_close_lines(struct module *module)
{
    source_lines_close(module->lines);
    module->lines = NULL;
    module->tried_lines = false;
}

struct source_line module_local_line(struct module *module, const struct symbol *symbol)
{
    uint64_t address;
    if (symbol->file)
        return (struct source_line){symbol->file, symbol->line};
    if (module->set->options.without_lines || symbol->flags & SYMBOL_PLT || !module->file ||
        !elf_address_of(module->file, symbol->start, &address))
        return (struct source_line){0};
    struct source_lines *lines = module_lines(module);
    return lines ? source_lines_find(lines, address) : (struct source_line){0};
}

/* Its insides tell a reader nothing, and its DWARF would cost every import 30 ms. */
static bool is_c_library(const struct module *module)
{
    static const char *const prefixes[] = {"libc.so", "libc-2",   "libm.so",
                                           "ld-musl", "ld-linux", "libpthread"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(module_name(module), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* Go's own table has them even without DWARF, and is far quicker to read. */
static struct inlined_call *inlined_in_go(struct module *module, const struct go_table *table,
                                          uint64_t address)
{
    struct go_function found[INLINED_DEPTH_LIMIT];
    struct inlined_call *call = NULL;
    for (size_t i = go_inlined_at(table, module->file, address, found, ARRAY_SIZE(found)); i--;) {
        struct inlined_call *inner = arena_alloc(&module->local.text, sizeof(*inner));
        *inner = (struct inlined_call){.caller = call,
                                       .name = found[i].name,
                                       .file = found[i].file,
                                       .line = found[i].line,
                                       .depth = call ? call->depth + 1 : 1};
        call = inner;
    }
    return call;
}

struct inlined_call *module_local_inlined(struct module *module, uint64_t offset)
{
    if (module->identity.kind != MODULE_FILE || is_c_library(module))
        return NULL;
    const struct symbol *symbol = symbol_table_find(module_local_symbols(module), offset);
    uint64_t start;
    if (!symbol || !module->file || !elf_address_of(module->file, symbol->start, &start))
        return NULL;
    /* Only Go's symbols come with their files. */
    const struct go_table *go = symbol->file ? unwind_table_go(module_unwind_table(module)) : NULL;
    if (go && go->data_address)
        return inlined_in_go(module, go, start + (offset - symbol->start));
    struct source_lines *lines = module_lines(module);
    return lines ? source_lines_inlined(lines, start, start + (offset - symbol->start),
                                        !module->set->options.without_lines)
                 : NULL;
}

void module_unload(struct module *module)
{
    symbol_table_fini(&module->local);
    module_close_lines(module);
    elf_file_close(module->debug);
    module->debug = NULL;
    module->tried_symbols = module->tried_debug = false;
}

static char *display_name(const struct module *module, const struct symbol *symbol)
{
    if (!symbol->name[0])
        return xasprintf("%s+0x%" PRIx64, module_name(module), symbol->start);
    char *name = symbol->flags & SYMBOL_VERBATIM ? xstrdup(symbol->name) : demangle(symbol->name);
    if (!(symbol->flags & SYMBOL_PLT))
        return name;
    char *stub = xasprintf("%s@plt", name);
    free(name);
    return stub;
}

static const struct function *make_function(const struct module *module,
                                            const struct symbol *symbol, struct source_line where)
{
    char *name = display_name(module, symbol);
    const struct function wanted = {
        .name = name,
        .module = module_name(module),
        .file = where.file,
        .line = where.line,
        .flags = (module->identity.kind == MODULE_KERNEL ? FUNCTION_KERNEL : 0U) |
                 (module->identity.kind == MODULE_MANAGED ? FUNCTION_MANAGED : 0U) |
                 (symbol->name[0] ? 0U : FUNCTION_UNNAMED) |
                 (symbol->flags & SYMBOL_PLT ? FUNCTION_PLT : 0U)};
    const struct function *function = function_table_add(module->set->functions, &wanted);
    free(name);
    return function;
}

static struct symbol *find_saved(struct module *module, uint64_t offset)
{
    if (module->is_saved_unsorted)
        symbol_table_keep_latest(&module->saved);
    module->is_saved_unsorted = false;
    return symbol_table_find(&module->saved, offset);
}

size_t module_inlined_at(struct module *module, uint64_t offset,
                         const struct function *functions[INLINED_DEPTH_LIMIT])
{
    pthread_mutex_lock(&module->lock);
    /* A capture that names a place says all that is known of it, on any machine. */
    struct inlined_call *call = module->has_all_symbols || find_saved(module, offset)
                                    ? map_get_pointer(&module->saved_inlined, offset)
                                    : module_local_inlined(module, offset);
    size_t count = 0;
    for (; call; call = call->caller) {
        if (!call->function)
            call->function = make_function(module, &(struct symbol){.name = call->name},
                                           (struct source_line){call->file, call->line});
        functions[count++] = call->function;
    }
    pthread_mutex_unlock(&module->lock);
    return count;
}

struct function_range module_function_at(struct module *module, uint64_t offset)
{
    pthread_mutex_lock(&module->lock);
    struct symbol *saved = find_saved(module, offset);
    struct symbol *local = saved || module->has_all_symbols
                               ? NULL
                               : symbol_table_find(module_local_symbols(module), offset);
    struct symbol unknown = {offset, offset + 1, "", .flags = SYMBOL_UNBOUNDED};
    struct symbol *symbol = saved ? saved : local ? local : &unknown;
    if (!symbol->function)
        symbol->function = make_function(module, symbol,
                                         local ? module_local_line(module, local)
                                               : (struct source_line){symbol->file, symbol->line});
    const struct function_range range = {.function = symbol->function,
                                         .start_offset = symbol->start,
                                         .end_offset = symbol->end,
                                         .is_cold_part = symbol->flags & SYMBOL_COLD,
                                         .is_unbounded = symbol->flags & SYMBOL_UNBOUNDED};
    pthread_mutex_unlock(&module->lock);
    return range;
}

static const uint8_t *local_code(struct module *module, uint64_t offset, size_t *size_bytes)
{
    if (module->kcore)
        return kcore_code(module->kcore, offset, size_bytes);
    struct elf_file *file = module_local_file(module);
    const struct code_segment *segment = file ? elf_segment_at_offset(file, offset) : NULL;
    const uint8_t *image = segment ? elf_file_map(file) : NULL;
    if (!image)
        return NULL;
    *size_bytes = segment->offset + segment->size_bytes - offset;
    return image + offset;
}

const uint8_t *module_code(struct module *module, uint64_t offset, size_t *size_bytes)
{
    *size_bytes = 0;
    /* A kernel module may have been saved where another once was. */
    for (size_t i = module->code.count; i--;) {
        const struct saved_code *code = &module->code.items[i];
        const uint64_t into = offset - code->offset;
        if (into < code->bytes.count) {
            *size_bytes = code->bytes.count - into;
            return code->bytes.items + into;
        }
    }
    if (module->code.count)
        return NULL;
    pthread_mutex_lock(&module->lock);
    const uint8_t *bytes = local_code(module, offset, size_bytes);
    pthread_mutex_unlock(&module->lock);
    return bytes;
}

int module_open_kcore(struct module *module, const char *path)
{
    return kcore_open(path, &module->kcore);
}

void module_add_patch(struct module *module, const struct code_patch *patch)
{
    code_history_patch(&module->history, patch);
}

void module_add_load(struct module *module, const struct code_load *load)
{
    code_history_load(&module->history, load);
}

static struct transient *named_transient(struct module *module, uint64_t offset, uint64_t at_ns)
{
    pthread_mutex_lock(&module->lock);
    struct transient *transient = code_history_transient(&module->history, offset, at_ns);
    if (transient && !transient->symbol.function)
        transient->symbol.function =
            make_function(module, &transient->symbol, (struct source_line){0});
    pthread_mutex_unlock(&module->lock);
    return transient;
}

struct code_version module_version_at(struct module *module, uint64_t offset, uint64_t at_ns)
{
    const struct transient *transient = named_transient(module, offset, at_ns);
    struct code_version version = {.end_ns = UINT64_MAX};
    if (transient)
        version.range = (struct function_range){.function = transient->symbol.function,
                                                .start_offset = transient->symbol.start,
                                                .end_offset = transient->symbol.end};
    else
        version.range = module_function_at(module, offset);
    code_history_narrow(&module->history, offset, at_ns, &version);

    const uint64_t start = version.range.start_offset;
    const size_t size_bytes =
        version.range.is_unbounded ? LONGEST_INSTRUCTION_BYTES : version.range.end_offset - start;
    if (!transient) {
        version.code = module_code(module, start, &version.code_bytes);
        version.code_bytes = min_u64(version.code_bytes, size_bytes);
    } else if (transient->code) {
        version.code = transient->code + (start - transient->symbol.start);
        version.code_bytes = size_bytes;
    }
    pthread_mutex_lock(&module->lock);
    code_history_replay(&module->history, at_ns, min_u64(size_bytes, PATCHED_FUNCTION_LIMIT_BYTES),
                        &version);
    pthread_mutex_unlock(&module->lock);
    return version;
}

const struct elf_file *module_file(struct module *module)
{
    pthread_mutex_lock(&module->lock);
    const struct elf_file *file = module_local_file(module);
    pthread_mutex_unlock(&module->lock);
    return file;
}

bool module_is_missing(struct module *module)
{
    pthread_mutex_lock(&module->lock);
    const bool missing = (has_file(module) && module->tried_file && !module->file) ||
                         (is_missing_kernel(module) && module->tried_symbols);
    pthread_mutex_unlock(&module->lock);
    return missing;
}
