/* Feeds each process's address space, and bounds the work that a hostile file can ask for. */
#include "model/build_state.h"

/* Moving or visiting a live mapping is a step, and making one counts as so many. */
#define STEPS_PER_MAPPING 256

bool model_builder_has_too_many_mappings(const struct model_builder *builder)
{
    return builder->mapping_steps > MAPPING_LIMIT * STEPS_PER_MAPPING;
}

static uint64_t mapping_time_ns(const struct model_builder *builder)
{
    return builder->in_scene ? 0 : builder->now_ns;
}

static struct address_space *space_of(const struct model_builder *builder, uint32_t process)
{
    return &builder->processes.items[process].process.mappings;
}

void mappings_add(struct model_builder *builder, const struct event *event)
{
    const struct mapping mapping = {
        .start_ns = mapping_time_ns(builder),
        .address = event->map.address,
        .size_bytes = min_u64(event->map.size_bytes, UINT64_MAX - event->map.address),
        .offset = event->map.offset,
        .reported_ns = builder->event_ns,
        .module = event->map.module,
    };
    if (!mapping.size_bytes)
        return;
    struct address_space *space = space_of(builder, identity_process(builder, event->tid));
    const size_t ended_count = space->ended_count;
    address_space_map(space, mapping);
    builder->mapping_steps += STEPS_PER_MAPPING + address_space_live(space).count *
                                                      (1 + space->ended_count - ended_count);
}

const struct mapping *model_builder_mapping(const struct model_builder *builder, uint32_t pid,
                                            uint64_t address)
{
    const uint64_t found = map_get(&builder->process_by_pid, pid);
    return found ? address_space_at(space_of(builder, (uint32_t)found - 1), address, UINT64_MAX)
                 : NULL;
}

void mappings_inherit(struct model_builder *builder, uint32_t child, uint32_t parent)
{
    struct address_space *space = space_of(builder, child);
    if (space->count)
        return;
    address_space_inherit(space, space_of(builder, parent), mapping_time_ns(builder));
    builder->mapping_steps += STEPS_PER_MAPPING * space->count;
}

void mappings_end(struct model_builder *builder, uint32_t process, uint64_t mapped_by_ns)
{
    struct address_space *space = space_of(builder, process);
    const size_t ended_count = space->ended_count;
    address_space_end(space, mapped_by_ns, mapping_time_ns(builder));
    builder->mapping_steps +=
        address_space_live(space).count * (1 + space->ended_count - ended_count);
}
