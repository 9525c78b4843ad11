#include "record/code/address_space.h"

#define REPLACED_REGION_LIMIT 128

struct address_space *address_space_new(uint32_t pid, uint64_t start_ns, struct process_root *root)
{
    struct address_space *space = xmalloc(sizeof(*space));
    *space = (struct address_space){
        .pid = pid, .start_ns = start_ns, .end_ns = UINT64_MAX, .root = process_root_share(root)};
    return space;
}

void address_space_free(struct address_space *space, struct module_store *store)
{
    vec_foreach(region, &space->regions)
        module_store_release(store, region->module);
    vec_foreach(region, &space->replaced)
        module_store_release(store, region->module);
    module_store_release(store, space->jit);
    process_root_release(space->root);
    vec_fini(&space->regions);
    vec_fini(&space->replaced);
    free(space);
}

void address_space_inherit(struct address_space *child, const struct address_space *parent,
                           struct module_store *store)
{
    vec_foreach(region, &parent->regions) {
        *vec_add(&child->regions) = *region;
        module_store_share(store, region->module);
    }
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct stored_module *module_of(struct address_space *space, struct module_store *store,
                                       const struct code_mapping *mapping)
{
    if (strcmp(mapping->path, "[vdso]") == 0)
        return module_store_vdso(store, mapping, space->is_target);
    if (!mapping_path_is_anonymous(mapping->path)) {
        struct stored_module *module = module_store_file(store, mapping, &space->root);
        /* A memfd holds a program, or the output of a JIT that maps it twice. */
        if (module->file || !starts_with(mapping->path, "/memfd:"))
            return module;
        module_store_release(store, module);
    }
    if (!space->jit)
        space->jit = module_store_jit(store, mapping->pid, &space->root);
    return module_store_share(store, space->jit);
}

static void forget_old_regions(struct address_space *space, struct module_store *store,
                               uint64_t now_ns)
{
    size_t old = 0;
    while (old < space->replaced.count &&
           (space->replaced.count - old > REPLACED_REGION_LIMIT ||
            space->replaced.items[old].replaced_ns + LATE_STACK_LIMIT_NS < now_ns))
        module_store_release(store, space->replaced.items[old++].module);
    if (!old)
        return;
    space->replaced.count -= old;
    memmove(space->replaced.items, space->replaced.items + old,
            space->replaced.count * sizeof(*space->replaced.items));
}

/* Puts `added` in place of the regions [first, end), keeping what sticks out on either side. */
static const struct code_region *splice(struct address_space *space, struct module_store *store,
                                        size_t first, size_t end, const struct code_region *added)
{
    struct code_region parts[3];
    size_t count = 0;
    if (first < end && space->regions.items[first].start < added->start) {
        parts[count] = space->regions.items[first];
        parts[count].end = added->start;
        module_store_share(store, parts[count++].module);
    }
    const size_t place = first + count;
    parts[count++] = *added;
    if (first < end && space->regions.items[end - 1].end > added->end) {
        parts[count] = space->regions.items[end - 1];
        parts[count].offset += added->end - parts[count].start;
        parts[count].start = added->end;
        module_store_share(store, parts[count++].module);
    }
    for (size_t i = first; i < end; i++) {
        space->regions.items[i].replaced_ns = added->mapped_ns;
        *vec_add(&space->replaced) = space->regions.items[i];
    }
    const size_t after = space->regions.count - end;
    vec_reserve(&space->regions, first + count + after);
    memmove(space->regions.items + first + count, space->regions.items + end,
            after * sizeof(*parts));
    memcpy(space->regions.items + first, parts, count * sizeof(*parts));
    space->regions.count = first + count + after;
    return &space->regions.items[place];
}

static bool covers(const struct code_region *known, const struct code_region *added)
{
    return known->module == added->module && known->start <= added->start &&
           known->end >= added->end && known->offset - known->start == added->offset - added->start;
}

const struct code_region *address_space_map(struct address_space *space, struct module_store *store,
                                            const struct code_mapping *mapping)
{
    struct code_region added = {.start = mapping->address,
                                .end = mapping->address + mapping->size_bytes,
                                .mapped_ns = mapping->time_ns};
    if (added.end <= added.start)
        return NULL;
    added.module = module_of(space, store, mapping);
    added.offset = added.module->kind == MODULE_JIT    ? mapping->address
                   : added.module->kind == MODULE_VDSO ? 0
                                                       : mapping->offset;
    added.module->in_target |= space->is_target;

    const size_t end = vec_count_up_to(&space->regions, start, added.end - 1);
    const size_t first = vec_count_up_to(&space->regions, end, added.start);
    if (first < end && covers(&space->regions.items[first], &added)) {
        module_store_release(store, added.module);
        return NULL;
    }
    forget_old_regions(space, store, mapping->time_ns);
    return splice(space, store, first, end, &added);
}

const struct code_region *address_space_find(const struct address_space *space, uint64_t address,
                                             uint64_t time_ns)
{
    const size_t count = vec_count_up_to(&space->regions, start, address);
    const struct code_region *region = count ? &space->regions.items[count - 1] : NULL;
    if (!region || address >= region->end)
        return NULL;
    if (LIKELY(region->mapped_ns <= time_ns))
        return region;
    vec_foreach(old, &space->replaced)
        if (address >= old->start && address < old->end && time_ns < old->replaced_ns)
            return old;
    return region;
}
