/* Growable arrays. Zero-initialised is empty; growing moves the items. */
#pragma once

#include "base/alloc.h"

#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Internal to the macros below. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes) NEVER_NULL;

/* Makes room for `wanted` items in all. */
#define vec_reserve(vec, wanted)                 \
    ((vec)->items && (wanted) <= (vec)->capacity \
         ? (void)0                               \
         : (void)((vec)->items =                 \
                      vec_grow((vec)->items, &(vec)->capacity, wanted, sizeof(*(vec)->items))))

/* Adds an uninitialised item and points to it: `*vec_add(&list) = value`. */
#define vec_add(vec) (vec_reserve(vec, (vec)->count + 1), &(vec)->items[(vec)->count++])

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here. */
#define vec_foreach(item, vec)                           \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         item && item < (vec)->items + (vec)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define vec_sort(vec, compare) \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

#define vec_fini(vec) \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

/* Internal to the macro below. */
size_t count_keys_up_to(const void *items, size_t count, size_t item_bytes, size_t key_offset,
                        uint64_t key);

/* In a vector sorted by the uint64_t member `field`: how many items have field <= key. */
#define vec_count_up_to(vec, field, key)                                \
    count_keys_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), \
                     offsetof(__typeof__(*(vec)->items), field), key)
