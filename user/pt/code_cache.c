#include "pt/code_cache.h"

#define CACHE_SLOTS 4096

struct slot {
    const struct process *process; /* NULL for the kernel */
    struct code_range range;
};

struct code_cache {
    struct module_set *modules;
    struct module *kernel;
    struct slot slots[CACHE_SLOTS];
};

struct code_cache *code_cache_new(struct module_set *modules)
{
    struct code_cache *cache = xcalloc(1, sizeof(*cache));
    cache->modules = modules;
    cache->kernel = modules ? module_set_kernel(modules) : NULL;
    return cache;
}

void code_cache_free(struct code_cache *cache)
{
    free(cache);
}

static struct code_range read_range(struct module *module, const struct mapping *mapping,
                                    uint64_t address)
{
    const uint64_t offset = address - mapping->address + mapping->offset;
    const struct function_range bounds = module_function_at(module, offset);
    uint64_t before = min_u64(sub_or_zero(offset, bounds.start_offset), address - mapping->address);
    const uint64_t room = mapping->size_bytes - (address - mapping->address);
    struct code_range range = {.function = bounds.function,
                               .is_unbounded = bounds.is_unbounded,
                               .end_ns = UINT64_MAX,
                               .mapping = mapping};
    if (!bounds.is_cold_part && !bounds.is_unbounded && before == offset - bounds.start_offset)
        range.entry = address - before;

    range.code = module_code(module, offset - before, &range.code_bytes);
    if (!range.code || range.code_bytes <= before) {
        before = 0;
        range.code = module_code(module, offset, &range.code_bytes);
    }
    range.code_bytes = range.code ? min_u64(range.code_bytes, before + room) : 0;
    range.address = address - before;
    range.size_bytes = before + min_u64(max_u64(sub_or_zero(bounds.end_offset, offset), 1), room);
    return range;
}

static struct code_range read_kernel_range(struct module *kernel, uint64_t address, uint64_t at_ns)
{
    const struct code_version version = module_version_at(kernel, address, at_ns);
    const struct function_range *bounds = &version.range;
    return (struct code_range){
        .address = bounds->start_offset,
        .size_bytes = bounds->end_offset - bounds->start_offset,
        .entry = bounds->is_cold_part || bounds->is_unbounded ? 0 : bounds->start_offset,
        .function = bounds->function,
        .is_unbounded = bounds->is_unbounded,
        .code = version.code,
        .code_bytes = version.code_bytes,
        .start_ns = version.start_ns,
        .end_ns = version.end_ns,
        .switches_thread = strcmp(bounds->function->name, "__switch_to") == 0,
    };
}

static const struct mapping *first_mapped_after(const struct process *process, uint64_t address,
                                                uint64_t at_ns, uint64_t latest_ns)
{
    const struct mapping *first = NULL;
    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct mapping *mapping = &process->mappings.items[i];
        if (address - mapping->address < mapping->size_bytes && mapping->start_ns > at_ns &&
            mapping->start_ns <= latest_ns && (!first || mapping->start_ns < first->start_ns))
            first = mapping;
    }
    return first;
}

static struct slot *slot_for(struct code_cache *cache, uint64_t address)
{
    return &cache->slots[hash_u64(address >> 6) % CACHE_SLOTS];
}

struct code_range code_cache_in(struct code_cache *cache, const struct process *process,
                                const struct mapping *mapping, uint64_t address)
{
    struct slot *slot = slot_for(cache, address);
    if (slot->range.mapping == mapping && code_range_holds(&slot->range, address))
        return slot->range;
    struct module *module = module_set_get(cache->modules, mapping->module);
    if (!module)
        return (struct code_range){0};
    *slot = (struct slot){process, read_range(module, mapping, address)};
    return slot->range;
}

struct code_range code_cache_find(struct code_cache *cache, const struct process *process,
                                  uint64_t address, uint64_t at_ns, uint64_t latest_ns)
{
    struct slot *slot = slot_for(cache, address);
    if (is_kernel_address(address) && cache->kernel) {
        if (!code_range_holds(&slot->range, address) || !code_range_is_current(&slot->range, at_ns))
            *slot = (struct slot){.range = read_kernel_range(cache->kernel, address, at_ns)};
        return slot->range;
    }
    if (!process || !cache->modules)
        return (struct code_range){0};
    if (slot->process == process && code_range_holds(&slot->range, address) &&
        slot->range.mapping->start_ns <= at_ns && at_ns < slot->range.mapping->end_ns)
        return slot->range;

    const struct mapping *mapping = process_mapping_at(process, address, at_ns);
    if (!mapping)
        mapping = first_mapped_after(process, address, at_ns, latest_ns);
    return mapping ? code_cache_in(cache, process, mapping, address) : (struct code_range){0};
}
