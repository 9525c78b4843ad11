#include "input/perf_data/modules.h"

#include "base/safe_open.h"
#include "symbols/elf/file.h"

/* The landmark is among the first symbols of code, which follow the per-CPU variables. */
#define LANDMARK_SEARCH_BYTES (256 * KIB)
#define KERNEL_IMAGE_BYTES (64 * MIB)
/* Of its text, where that is not randomised. */
#define KERNEL_DEFAULT_ADDRESS UINT64_C(0xffffffff81000000)
#define NOTES_BYTES (4 * KIB)

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *intern(struct perf_modules *modules, const char *path)
{
    return string_pool_add(&modules->paths, path, strlen(path));
}

static struct build_id build_id_of(struct perf_modules *modules, const char *path,
                                   struct cursor own)
{
    const struct perf_build_id *listed =
        map_get_pointer(&modules->build_ids, (uintptr_t)intern(modules, path));
    struct cursor bytes = cursor_left(&own) || !listed ? own : listed->id;
    struct build_id id = {.size_bytes = (uint8_t)min_u64(cursor_left(&bytes), BUILD_ID_MAX_BYTES)};
    if (id.size_bytes)
        cursor_copy(&bytes, id.bytes, id.size_bytes);
    return id;
}

void perf_modules_init(struct perf_modules *modules, struct import *import,
                       const struct perf_file *file)
{
    struct recording *recording = import->recording;
    *modules = (struct perf_modules){.recording = recording, .file = file, .import = import};
    vec_foreach(entry, &file->build_ids)
        map_set_pointer(&modules->build_ids, (uintptr_t)intern(modules, entry->path), entry);
    modules->kernel_build_id = build_id_of(modules, KERNEL_PATH, cursor_over(NULL, 0));
    /* The names in a folder of --kcore are also those of its PT, which has no samples to ask. */
    if (recording->folder)
        recording->kernel_module = perf_modules_locate_in_kernel(modules, 0).module;
    perf_kcore_open(&modules->kcore, recording, import->options->notifier);
}

static uint32_t module_for(struct perf_modules *modules, const struct module_identity *identity)
{
    const uint64_t key = hash_u64((uintptr_t)intern(modules, identity->path) + identity->kind) ^
                         hash_bytes(identity->build_id.bytes, identity->build_id.size_bytes);
    if (!map_get(&modules->by_identity, key))
        map_set(&modules->by_identity, key, module_set_add(modules->recording->modules, identity));
    return (uint32_t)map_get(&modules->by_identity, key);
}

static uint32_t jit_module(struct perf_modules *modules, uint32_t pid)
{
    const struct recording_options *options = modules->import->options;
    /* A link is followed only if the user named it. */
    char *path = options->perf_map ? realpath(options->perf_map, NULL) : NULL;
    if (!path)
        path = options->perf_map
                   ? xstrdup(options->perf_map)
                   : xasprintf("%s/tmp/perf-%u.map", options->symfs ? options->symfs : "", pid);
    const uint32_t id =
        module_for(modules, &(struct module_identity){.kind = MODULE_JIT, .path = path});
    free(path);
    return id;
}

static bool is_anonymous(const char *path)
{
    return !*path || starts_with(path, "/memfd:") || mapping_path_is_anonymous(path);
}

static void note_kernel(struct perf_modules *modules, const struct perf_mapping *mapping)
{
    if (!starts_with(mapping->path, KERNEL_PATH) || modules->kernel_module)
        return;
    modules->kernel_landmark = intern(modules, mapping->path + strlen(KERNEL_PATH));
    modules->landmark_address = mapping->offset;
    modules->kernel_build_id = build_id_of(modules, KERNEL_PATH, mapping->build_id);
}

static bool is_running_kernel(const struct build_id *id)
{
    struct buffer notes = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, "/sys/kernel/notes"), NOTES_BYTES, &notes);
    const bool found = notes.count && memmem(notes.items, notes.count, id->bytes, id->size_bytes);
    vec_fini(&notes);
    return found;
}

/* 0 if the list lacks it, or hides its addresses. */
static uint64_t find_landmark(const struct perf_modules *modules, const char *path)
{
    struct buffer text = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, path), LANDMARK_SEARCH_BYTES, &text);
    char *ending = xasprintf(" %s\n", modules->kernel_landmark);
    const uint8_t *line =
        text.count ? memmem(text.items, text.count, ending, strlen(ending)) : NULL;
    while (line && line > text.items && line[-1] != '\n')
        line--;
    const uint64_t address = line ? strtoull((const char *)line, NULL, 16) : 0;
    free(ending);
    vec_fini(&text);
    return address;
}

/*
 * Without a build-id, the names of the host and of its kernel have to do. A container has a host
 * name of its own, but where the kernel's address is random, that address tells the boot.
 */
static bool is_from_running_kernel(const struct perf_modules *modules)
{
    if (modules->kernel_build_id.size_bytes)
        return is_running_kernel(&modules->kernel_build_id);
    if (perf_file_is_from_this_host(modules->file))
        return true;
    return perf_file_has_our_release(modules->file) && modules->landmark_address &&
           modules->landmark_address != KERNEL_DEFAULT_ADDRESS &&
           find_landmark(modules, "/proc/kallsyms") == modules->landmark_address;
}

/*
 * A file without a build-id is taken to be the one at its path. For the vDSO that is our own, if
 * the kernel is. A 32-bit process has another, which perf lists under another name.
 */
static struct build_id vdso_build_id(struct perf_modules *modules,
                                     const struct perf_mapping *mapping)
{
    if (mapping->address <= UINT32_MAX)
        return build_id_of(modules, "[vdso32]", mapping->build_id);
    const struct build_id listed = build_id_of(modules, mapping->path, mapping->build_id);
    if (listed.size_bytes)
        return listed;
    if (!modules->has_chosen_vdso && is_from_running_kernel(modules)) {
        struct elf_file *own = elf_file_own_vdso();
        modules->vdso_build_id = own ? own->build_id : listed;
        elf_file_close(own);
    }
    modules->has_chosen_vdso = true;
    return modules->vdso_build_id;
}

void perf_modules_map(struct perf_modules *modules, const struct perf_record *record,
                      uint64_t time_ns)
{
    const struct perf_mapping *mapping = &record->mapping;
    const uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_KERNEL)
        note_kernel(modules, mapping);
    if (!mapping->executable || !tid_is_thread(mapping->pid) || mode == PERF_RECORD_MISC_KERNEL ||
        mode == PERF_RECORD_MISC_GUEST_KERNEL)
        return;
    struct event event = {.kind = EVENT_MAP,
                          .time_ns = time_ns,
                          .tid = mapping->pid,
                          .cpu = CPU_UNKNOWN,
                          .map = {mapping->address, mapping->size_bytes, mapping->offset, 0}};
    if (is_anonymous(mapping->path)) {
        event.map.module = jit_module(modules, mapping->pid);
        event.map.offset = mapping->address;
    } else {
        const bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
        const struct module_identity identity = {
            .kind = is_vdso ? MODULE_VDSO : MODULE_FILE,
            .path = mapping->path,
            .build_id = is_vdso ? vdso_build_id(modules, mapping)
                                : build_id_of(modules, mapping->path, mapping->build_id)};
        event.map.module = module_for(modules, &identity);
        if (is_vdso)
            event.map.offset = 0;
    }
    task_table_emit(&modules->import->tasks, &event);
}

struct location perf_modules_locate(const struct perf_modules *modules, uint32_t pid,
                                    uint64_t address)
{
    const struct mapping *mapping = model_builder_mapping(modules->import->builder, pid, address);
    if (!mapping)
        return (struct location){.offset = address};
    return (struct location){.module = mapping->module,
                             .offset = address - mapping->address + mapping->offset};
}

/*
 * The same build lies elsewhere after each boot, by one amount for all but its loadable modules.
 * A pipe has no build-ids, and PT asks by address, so for those the landmark has to be where it
 * was.
 */
static char *find_kallsyms(struct perf_modules *modules)
{
    if (modules->recording->folder)
        return xasprintf("%s/kcore_dir/kallsyms", modules->recording->folder);
    if (!modules->kernel_landmark || !modules->landmark_address)
        return NULL;
    char id[BUILD_ID_TEXT_BYTES];
    build_id_format(&modules->kernel_build_id, id);
    const bool may_be_running = is_from_running_kernel(modules);
    const char *const roots[] = {NULL, modules->import->options->symfs, getenv("HOME")};
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        if (i ? !roots[i] || !id[0] : !may_be_running)
            continue;
        char *wanted = i ? xasprintf("%s/.debug/" KERNEL_PATH "/%s/kallsyms", roots[i], id)
                         : xstrdup("/proc/kallsyms");
        char *path = realpath(wanted, NULL);
        free(wanted);
        const uint64_t address = path ? find_landmark(modules, path) : 0;
        if (address && ((id[0] && !modules->recording->pt.setup.kernel) ||
                        address == modules->landmark_address)) {
            modules->kernel_shift = address - modules->landmark_address;
            return path;
        }
        free(path);
    }
    return NULL;
}

struct location perf_modules_locate_in_kernel(struct perf_modules *modules, uint64_t address)
{
    if (UNLIKELY(!modules->kernel_module)) {
        char *path = find_kallsyms(modules);
        const struct module_identity identity = {.kind = MODULE_KERNEL,
                                                 .path = path ? path : KERNEL_PATH};
        modules->kernel_module = module_set_add(modules->recording->modules, &identity);
        free(path);
    }
    if (modules->kernel_shift && address - modules->landmark_address >= KERNEL_IMAGE_BYTES)
        return (struct location){.offset = address};
    return (struct location){.module = modules->kernel_module,
                             .offset = address + modules->kernel_shift};
}

void perf_modules_fini(struct perf_modules *modules)
{
    string_pool_fini(&modules->paths);
    map_fini(&modules->build_ids);
    map_fini(&modules->by_identity);
    perf_kcore_fini(&modules->kcore);
}
