#include "record/code/module_store.h"

#include "base/safe_open.h"
#include "symbols/text_symbols.h"

#include <fcntl.h>

#define IDLE_MODULE_LIMIT 64

struct module_record_owner {
    struct capture_writer *capture;
    uint32_t id;
};

static void write_record(void *context, const void *bytes, size_t size_bytes)
{
    const struct module_record_owner *owner = context;
    capture_add_module(owner->capture, owner->id, bytes, size_bytes);
}

void module_store_init(struct module_store *store, struct capture_writer *capture,
                       const struct notifier *notifier)
{
    const struct module_set_options options = {.notifier = notifier, .is_recording = true};
    *store = (struct module_store){
        .capture = capture, .drained_ns = UINT64_MAX, .set = module_set_new(NULL, &options)};
}

static void free_module(struct module_store *store, struct stored_module *stored)
{
    map_set(&store->by_id, stored->id, 0);
    module_set_remove(store->set, stored->id);
    close_if_open(stored->perf_map.folder_fd);
    map_fini(&stored->used_offsets);
    map_fini(&stored->seen_offsets);
    free(stored);
}

void module_store_fini(struct module_store *store)
{
    vec_foreach(stored, &store->modules)
        free_module(store, *stored);
    vec_fini(&store->modules);
    map_fini(&store->by_id);
    module_set_free(store->set);
}

/* Takes `file` and `root_fd`. */
static struct stored_module *add_module(struct module_store *store,
                                        const struct module_identity *identity,
                                        struct elf_file *file, int root_fd)
{
    struct stored_module *stored = xmalloc(sizeof(*stored));
    *stored = (struct stored_module){
        .id = module_set_add(store->set, identity), .perf_map.folder_fd = -1, .users = 1};
    stored->module = module_set_get(store->set, stored->id);
    module_attach(stored->module, file, root_fd);
    struct module_record_owner owner = {store->capture, stored->id};
    const struct module_sink sink = {write_record, &owner};
    module_export_identity(stored->module, &sink);
    *vec_add(&store->modules) = stored;
    map_set_pointer(&store->by_id, stored->id, stored);
    return stored;
}

static enum module_kind kind_of(const struct stored_module *stored)
{
    return module_identity_of(stored->module)->kind;
}

static uint64_t device_of(const struct code_mapping *mapping)
{
    return (uint64_t)mapping->device_major << 32 | mapping->device_minor;
}

/* The stored module for a mapping; one whose file is open is preferred. */
static struct stored_module *find_file(const struct module_store *store,
                                       const struct code_mapping *mapping, const char *path)
{
    struct stored_module *fileless = NULL;
    vec_foreach(entry, &store->modules) {
        struct stored_module *stored = *entry;
        const bool same =
            mapping->build_id.size_bytes
                ? build_id_equal(&module_identity_of(stored->module)->build_id, &mapping->build_id)
                : stored->inode == mapping->inode && stored->device == device_of(mapping) &&
                      (mapping->inode || !module_file(stored->module));
        if (!same || kind_of(stored) != MODULE_FILE ||
            strcmp(module_path(stored->module), path) != 0)
            continue;
        if (!module_file(stored->module))
            fileless = stored;
        else if (!elf_file_changed(module_file(stored->module)))
            return stored;
    }
    return fileless;
}

/* perf's records identify a file by its build-id and /proc by its inode, yet it is one module. */
static struct stored_module *find_twin(const struct module_store *store,
                                       const struct code_mapping *mapping, const char *path,
                                       const struct elf_file *file)
{
    if (!file->build_id.size_bytes)
        return NULL;
    struct stored_module *twin =
        find_file(store, &(struct code_mapping){.build_id = file->build_id}, path);
    if (!twin || !module_file(twin->module))
        return NULL;
    twin->device = device_of(mapping);
    twin->inode = mapping->inode;
    return twin;
}

/* Takes `file`. */
static struct stored_module *add_file(struct module_store *store,
                                      const struct code_mapping *mapping, const char *path,
                                      struct elf_file *file, const struct process_root *root)
{
    struct module_identity identity = {MODULE_FILE, path, file ? file->build_id : mapping->build_id,
                                       .file_stamp = 0};
    if (!identity.build_id.size_bytes) /* real stamps are odd, so 2 matches no file */
        identity.file_stamp = file ? file->stamp : 2;
    const int root_fd =
        file && root && root->fd != OWN_ROOT ? fcntl(root->fd, F_DUPFD_CLOEXEC, 0) : OWN_ROOT;
    struct stored_module *stored = add_module(store, &identity, file, root_fd);
    stored->device = device_of(mapping);
    stored->inode = mapping->inode;
    return stored;
}

struct stored_module *module_store_file(struct module_store *store,
                                        const struct code_mapping *mapping,
                                        struct process_root **root)
{
    char *path = mapping_file_path(mapping);
    struct stored_module *stored = find_file(store, mapping, path);
    struct elf_file *file = NULL;
    if (!(stored && module_file(stored->module)) && path[0] == '/') {
        process_root_update(root, mapping->pid);
        file = mapping_open_file(mapping, *root);
    }
    struct stored_module *twin = file ? find_twin(store, mapping, path, file) : NULL;
    if (twin) {
        elf_file_close(file);
        stored = module_store_share(store, twin);
    } else if (stored && !file) {
        module_store_share(store, stored);
    } else {
        stored = add_file(store, mapping, path, file, *root);
    }
    free(path);
    return stored;
}

static bool is_same_vdso(const struct elf_file *a, const struct elf_file *b)
{
    if (!a || !b)
        return a == b;
    return memcmp(a->image, b->image, min_u64(a->size_bytes, b->size_bytes)) == 0;
}

struct stored_module *module_store_vdso(struct module_store *store,
                                        const struct code_mapping *mapping, bool is_target)
{
    struct elf_file *file = mapping_open_vdso(mapping, is_target);
    vec_foreach(entry, &store->modules) {
        if (kind_of(*entry) == MODULE_VDSO && is_same_vdso(module_file((*entry)->module), file)) {
            elf_file_close(file);
            return module_store_share(store, *entry);
        }
    }
    struct module_identity identity = {.kind = MODULE_VDSO, .path = "[vdso]"};
    if (file)
        identity.build_id = file->build_id;
    return add_module(store, &identity, file, OWN_ROOT);
}

struct stored_module *module_store_jit(struct module_store *store, uint32_t pid,
                                       struct process_root **root)
{
    const struct module_identity identity = {.kind = MODULE_JIT, .path = ""};
    struct stored_module *stored = add_module(store, &identity, NULL, OWN_ROOT);
    process_root_update(root, pid);
    stored->perf_map = perf_map_locate(pid, *root);
    return stored;
}

struct stored_module *module_store_kernel(struct module_store *store)
{
    const struct module_identity identity = {
        .kind = MODULE_KERNEL, .path = "[kernel]", .build_id = kernel_boot_id()};
    return add_module(store, &identity, NULL, OWN_ROOT);
}

struct stored_module *module_store_managed(struct module_store *store, const char *name)
{
    const struct module_identity identity = {.kind = MODULE_MANAGED, .path = name};
    return add_module(store, &identity, NULL, OWN_ROOT);
}

struct stored_module *module_store_get(const struct module_store *store, uint32_t id)
{
    return map_get_pointer(&store->by_id, id);
}

struct stored_module *module_store_share(struct module_store *store, struct stored_module *module)
{
    if (!module->users++)
        store->idle_count--;
    return module;
}

static void save_module(const struct module_store *store, struct stored_module *stored,
                        bool with_code)
{
    struct module_record_owner owner = {store->capture, stored->id};
    const struct module_sink sink = {write_record, &owner};
    const bool whole = with_code && stored->in_target && !stored->saved_whole;
    if (!whole && !stored->used_offsets.count)
        return;
    if (kind_of(stored) == MODULE_JIT)
        module_load_perf_map(stored->module, perf_map_open(&stored->perf_map));
    module_export_names(stored->module, &stored->used_offsets, whole, &sink);
    map_fini(&stored->used_offsets);
    if (whole) {
        module_export_code(stored->module, &sink);
        stored->saved_whole = kind_of(stored) != MODULE_JIT;
    }
}

static void evict_oldest(struct module_store *store)
{
    struct stored_module **oldest = NULL;
    vec_foreach(entry, &store->modules)
        if (!(*entry)->users && (!oldest || (*entry)->idle_since < (*oldest)->idle_since))
            oldest = entry;
    if (!oldest)
        return;
    if (store->capture) {
        save_module(store, *oldest, store->keeps_code);
        capture_retire_module(store->capture, (*oldest)->id);
    }
    free_module(store, *oldest);
    *oldest = store->modules.items[--store->modules.count];
    store->idle_count--;
}

void module_store_release(struct module_store *store, struct stored_module *module)
{
    if (!module || --module->users)
        return;
    module->idle_since = store->releases++;
    if (++store->idle_count > IDLE_MODULE_LIMIT)
        evict_oldest(store);
}

void module_store_use(struct module_store *store, const struct location *locations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct stored_module *stored = module_store_get(store, locations[i].module);
        if (!stored || kind_of(stored) == MODULE_MANAGED)
            continue;
        /* A JIT reuses its addresses, so each save names them anew. */
        struct map *known =
            kind_of(stored) == MODULE_JIT ? &stored->used_offsets : &stored->seen_offsets;
        if (map_get(known, locations[i].offset))
            continue;
        map_set(known, locations[i].offset, 1);
        map_set(&stored->used_offsets, locations[i].offset, 1);
    }
}

void module_store_write_names(const struct module_store *store, uint32_t id,
                              const struct symbol_table *names)
{
    struct module_record_owner owner = {store->capture, id};
    module_export_symbols(module_store_get(store, id)->module, names,
                          &(struct module_sink){write_record, &owner});
}

void module_store_save(struct module_store *store, bool with_code)
{
    vec_foreach(stored, &store->modules)
        save_module(store, *stored, with_code);
}
