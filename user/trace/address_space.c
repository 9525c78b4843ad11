#include "trace/address_space.h"

#include <string.h>

struct live_mappings address_space_live(const struct address_space *space)
{
    if (!space->items)
        return (struct live_mappings){0};
    return (struct live_mappings){space->items + space->ended_count,
                                  space->count - space->ended_count};
}

struct live_mappings address_space_overlap(const struct address_space *space, uint64_t address,
                                           uint64_t end_address)
{
    struct live_mappings live = address_space_live(space);
    if (!live.count)
        return live;
    const size_t end = vec_count_up_to(&live, address, end_address - 1);
    size_t first = end;
    while (first && mapping_end_address(&live.items[first - 1]) > address)
        first--;
    return (struct live_mappings){live.items + first, end - first};
}

const struct mapping *address_space_at(const struct address_space *space, uint64_t address,
                                       uint64_t at_ns)
{
    const struct live_mappings live = address_space_overlap(space, address, address + 1);
    if (LIKELY(live.count && live.items->start_ns <= at_ns))
        return live.items;
    size_t i = count_keys_up_to(space->items, space->ended_count, sizeof(*space->items),
                                offsetof(struct mapping, end_ns), at_ns);
    for (; i < space->ended_count; i++) {
        const struct mapping *ended = &space->items[i];
        if (address - ended->address < ended->size_bytes && ended->start_ns <= at_ns)
            return ended;
    }
    return NULL;
}

/* Moves the mapping at `index` down to its place among the first `sorted_count`, which ended. */
static void end_mapping(struct address_space *space, size_t index, size_t sorted_count,
                        uint64_t at_ns)
{
    struct mapping ended = space->items[index];
    ended.end_ns = at_ns;
    const size_t to = count_keys_up_to(space->items, sorted_count, sizeof(ended),
                                       offsetof(struct mapping, end_ns), at_ns);
    memmove(space->items + to + 1, space->items + to, (index - to) * sizeof(ended));
    space->items[to] = ended;
}

/* For a mapping that is reported late: what it overlaps ended sooner than was thought. */
static void shorten_ended(struct address_space *space, const struct mapping *added)
{
    size_t i = space->ended_count;
    while (i && space->items[i - 1].end_ns > added->start_ns)
        i--;
    for (; i < space->ended_count; i++)
        if (space->items[i].address < mapping_end_address(added) &&
            mapping_end_address(&space->items[i]) > added->address)
            end_mapping(space, i, i, added->start_ns);
}

static struct mapping remainder_of(struct mapping whole, uint64_t address, uint64_t end_address,
                                   uint64_t at_ns)
{
    whole.offset = mapping_offset_of(&whole, address);
    whole.address = address;
    whole.size_bytes = end_address - address;
    whole.start_ns = at_ns;
    return whole;
}

void address_space_map(struct address_space *space, struct mapping added)
{
    struct mapping parts[3];
    size_t count = 0;
    vec_reserve(space, space->count + ARRAY_SIZE(parts));
    shorten_ended(space, &added);
    added.end_ns = UINT64_MAX;
    const uint64_t end_address = mapping_end_address(&added);
    const struct live_mappings old = address_space_overlap(space, added.address, end_address);
    if (old.count && old.items->address < added.address)
        parts[count++] =
            remainder_of(*old.items, old.items->address, added.address, added.start_ns);
    parts[count++] = added;
    if (old.count && mapping_end_address(vec_last(&old)) > end_address)
        parts[count++] = remainder_of(*vec_last(&old), end_address,
                                      mapping_end_address(vec_last(&old)), added.start_ns);

    size_t index = (size_t)(old.items - space->items);
    for (size_t i = 0; i < old.count; i++)
        end_mapping(space, index++, space->ended_count++, added.start_ns);
    memmove(space->items + index + count, space->items + index,
            (space->count - index) * sizeof(*parts));
    memcpy(space->items + index, parts, count * sizeof(*parts));
    space->count += count;
}

void address_space_end(struct address_space *space, uint64_t reported_by_ns, uint64_t at_ns)
{
    for (size_t i = space->ended_count; i < space->count; i++)
        if (space->items[i].reported_ns <= reported_by_ns)
            end_mapping(space, i, space->ended_count++, at_ns);
}

void address_space_inherit(struct address_space *child, const struct address_space *parent,
                           uint64_t at_ns)
{
    const struct live_mappings live = address_space_live(parent);
    vec_foreach(mapping, &live) {
        *vec_add(child) = *mapping;
        vec_last(child)->start_ns = at_ns;
    }
}

void address_space_forget(struct address_space *space, size_t count)
{
    if (!count)
        return;
    space->count -= count;
    space->ended_count -= count;
    memmove(space->items, space->items + count, space->count * sizeof(*space->items));
}
