#include "record/code/process_image.h"

#include "record/code/remapped_text.h"

/* Ended mappings wait for late stacks, but fewer of them while many files are held open. */
#define ENDED_MAPPING_LIMIT 65536
#define CROWDED_ENDED_MAPPING_LIMIT 256
#define CROWDED_MODULE_COUNT 512

struct process_image *process_image_new(uint32_t pid, uint64_t start_ns, struct process_root *root)
{
    struct process_image *image = xmalloc(sizeof(*image));
    *image = (struct process_image){.pid = pid,
                                    .start_ns = start_ns,
                                    .checked_ns = start_ns,
                                    .end_ns = UINT64_MAX,
                                    .root = process_root_share(root)};
    return image;
}

static void share_module(struct module_store *store, const struct mapping *mapping)
{
    module_store_share(store, module_store_get(store, mapping->module));
}

static void release_module(struct module_store *store, const struct mapping *mapping)
{
    module_store_release(store, module_store_get(store, mapping->module));
}

void process_image_free(struct process_image *image, struct module_store *store)
{
    vec_foreach(mapping, &image->space)
        release_module(store, mapping);
    module_store_release(store, image->jit);
    process_root_release(image->root);
    vec_fini(&image->space);
    free(image);
}

void process_image_inherit(struct process_image *child, const struct process_image *parent,
                           struct module_store *store)
{
    child->checked_ns = parent->checked_ns;
    address_space_inherit(&child->space, &parent->space, child->start_ns);
    vec_foreach(mapping, &child->space)
        share_module(store, mapping);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct stored_module *module_of(struct process_image *image, struct module_store *store,
                                       const struct code_mapping *mapping)
{
    if (strcmp(mapping->path, "[vdso]") == 0)
        return module_store_vdso(store, mapping, image->is_target);
    if (!mapping_path_is_anonymous(mapping->path)) {
        struct stored_module *module = module_store_file(store, mapping, &image->root);
        /* A memfd holds a program, or the output of a JIT that maps it twice. */
        if (module_file(module->module) || !starts_with(mapping->path, "/memfd:"))
            return module;
        module_store_release(store, module);
    }
    if (!image->jit)
        image->jit = module_store_jit(store, mapping->pid, &image->root);
    return module_store_share(store, image->jit);
}

/* In batches, since forgetting moves all other mappings. */
static void forget_old_mappings(struct process_image *image, struct module_store *store,
                                uint64_t now_ns)
{
    struct address_space *space = &image->space;
    const size_t limit = store->modules.count > CROWDED_MODULE_COUNT ? CROWDED_ENDED_MAPPING_LIMIT
                                                                     : ENDED_MAPPING_LIMIT;
    const uint64_t needed_from_ns =
        sub_or_zero(min_u64(now_ns, store->drained_ns), LATE_STACK_LIMIT_NS);
    if (!space->ended_count || (space->ended_count < limit &&
                                space->items[0].end_ns + LATE_STACK_LIMIT_NS / 8 >= needed_from_ns))
        return;
    size_t count = 0;
    while (count < space->ended_count &&
           (space->ended_count - count > limit / 2 || space->items[count].end_ns < needed_from_ns))
        release_module(store, &space->items[count++]);
    address_space_forget(space, count);
}

static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
    return a->module == b->module && a->offset - a->address == b->offset - b->address;
}

static bool covers(const struct mapping *outer, const struct mapping *inner)
{
    return is_same_code(outer, inner) && outer->address <= inner->address &&
           mapping_end_address(outer) >= mapping_end_address(inner);
}

/* The result holds a reference to its module. */
static struct mapping resolve(struct process_image *image, struct module_store *store,
                              const struct code_mapping *from)
{
    struct stored_module *stored = module_of(image, store, from);
    stored->in_target |= image->is_target;
    const enum module_kind kind = module_identity_of(stored->module)->kind;
    return (struct mapping){
        .start_ns = from->time_ns,
        .address = from->address,
        .size_bytes = from->size_bytes,
        .offset = kind == MODULE_JIT    ? from->address
                  : kind == MODULE_VDSO ? 0
                                        : from->offset,
        .reported_ns = from->time_ns,
        .module = stored->id,
    };
}

static const struct mapping *add(struct process_image *image, struct module_store *store,
                                 struct mapping added, const struct mapping_losses *losses,
                                 uint64_t since_ns)
{
    forget_old_mappings(image, store, added.reported_ns);
    const uint64_t end_address = mapping_end_address(&added);
    const struct live_mappings old =
        address_space_overlap(&image->space, added.address, end_address);
    /* After a loss a reloaded mapping begins anew, as it may have been away in between. */
    if (old.count && covers(old.items, &added) && old.items->start_ns <= added.start_ns &&
        !(old.items->is_reloaded && mapping_is_in_doubt(old.items, losses, added.reported_ns))) {
        old.items->reported_ns = max_u64(old.items->reported_ns, added.reported_ns);
        release_module(store, &added);
        return NULL;
    }
    vec_foreach(mapping, &old) {
        added.is_reloaded |= mapping->is_reloaded || !is_same_code(mapping, &added);
        /* The kernel merges adjacent mappings, as a JIT's. The parts have stayed. */
        if (covers(&added, mapping))
            mapping->reported_ns = max_u64(mapping->reported_ns, added.reported_ns);
        if (mapping->address < added.address)
            share_module(store, mapping);
        if (mapping_end_address(mapping) > end_address)
            share_module(store, mapping);
    }
    if (!old.count)
        added.start_ns = since_ns;
    address_space_map(&image->space, added);
    return address_space_at(&image->space, added.address, UINT64_MAX);
}

static bool copies_mapped_code(const struct process_image *image, const struct module_store *store,
                               const struct code_mapping *reported)
{
    const struct mapping *old = mapping_path_is_anonymous(reported->path)
                                    ? address_space_at(&image->space, reported->address, UINT64_MAX)
                                    : NULL;
    if (!old || reported->address + reported->size_bytes > mapping_end_address(old))
        return false;
    const struct elf_file *file = module_file(module_store_get(store, old->module)->module);
    return file && remapped_text_replaces(reported, file);
}

const struct mapping *process_image_map(struct process_image *image, struct module_store *store,
                                        const struct code_mapping *reported,
                                        const struct mapping_losses *losses, uint64_t since_ns)
{
    if (reported->address + reported->size_bytes <= reported->address ||
        copies_mapped_code(image, store, reported))
        return NULL;
    return add(image, store, resolve(image, store, reported), losses, since_ns);
}
