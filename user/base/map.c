#include "base/map.h"

#include "base/alloc.h"

#include <string.h>
#include <sys/random.h>

uint64_t hash_secret;

static __attribute__((constructor)) void draw_secret(void)
{
    /* Early in a boot there is no entropy, but addresses are already random. */
    if (getrandom(&hash_secret, sizeof(hash_secret), GRND_NONBLOCK) != sizeof(hash_secret))
        hash_secret = hash_u64((uintptr_t)__builtin_frame_address(0));
}

uint64_t hash_bytes(const void *bytes, size_t size_bytes)
{
    const uint8_t *next = bytes;
    uint64_t hash = hash_keyed(size_bytes);
    uint64_t word = 0;
    for (; size_bytes >= sizeof(word); size_bytes -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = hash_keyed(hash ^ word);
    }
    for (word = 0; size_bytes; size_bytes--)
        word = word << 8 | *next++;
    return hash_keyed(hash ^ word);
}

static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
    for (size_t i = hash_keyed(key);; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

static void grow(struct map *map)
{
    const struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = xcalloc(map->capacity, sizeof(*map->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

/* Frees a slot, then reinserts the entries that may have probed past it. */
static void remove_slot(struct map *map, struct map_slot *slot)
{
    slot->value = 0;
    map->count--;
    for (size_t i = (size_t)(slot - map->slots) + 1;; i++) {
        struct map_slot *next = &map->slots[i & (map->capacity - 1)];
        if (!next->value)
            return;
        const struct map_slot moved = *next;
        next->value = 0;
        *find_slot(map, moved.key) = moved;
    }
}

void map_set(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_slot *slot = find_slot(map, key);
    if (value) {
        map->count += !slot->value;
        *slot = (struct map_slot){key, value};
    } else if (slot->value) {
        remove_slot(map, slot);
    }
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof(*map->slots));
    map->count = 0;
}

void map_fini(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
