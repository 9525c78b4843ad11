/* A hash table from 64-bit keys to 64-bit values. Zero-initialised is empty. */
#pragma once

#include "base/util.h"

struct map_slot {
    uint64_t key;
    uint64_t value; /* 0 marks a free slot */
};

/* To visit every entry, look at the `capacity` slots whose value is not 0. */
struct map {
    struct map_slot *slots;
    size_t capacity; /* a power of two, or 0 */
    size_t count;
};

/* The same in every run, and easy to invert: for what is stored or shown, not for a file's keys. */
static inline uint64_t hash_u64(uint64_t key)
{
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return key ^ (key >> 32);
}

/* Random, and set before main(), so that no input file can be made to cause collisions. */
extern uint64_t hash_secret;

/* Keyed hashes and the order of slots differ from run to run: let no output depend on them. */
static inline uint64_t hash_keyed(uint64_t key)
{
    const __uint128_t product = (__uint128_t)(key ^ hash_secret) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size_bytes);

/* 0 if the key is absent, so store an index as index + 1. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    if (!map->capacity)
        return 0;
    for (size_t i = hash_keyed(key);; i++) {
        const struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot->value;
    }
}

/* A value of 0 removes the key. */
void map_set(struct map *map, uint64_t key, uint64_t value);
void map_clear(struct map *map);
void map_fini(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

static inline void map_set_pointer(struct map *map, uint64_t key, const void *pointer)
{
    map_set(map, key, (uintptr_t)pointer);
}
