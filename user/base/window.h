/* Windows of time, and sums over them. */
#pragma once

#include "base/vec.h"

/* [start_ns, end_ns); empty unless the end is after the start. */
struct window {
    uint64_t start_ns;
    uint64_t end_ns;
};

static inline uint64_t window_ns(struct window window)
{
    return sub_or_zero(window.end_ns, window.start_ns);
}

static inline uint64_t window_middle_ns(struct window window)
{
    return window.start_ns + window_ns(window) / 2;
}

static inline struct window window_clip(struct window a, struct window b)
{
    return (struct window){max_u64(a.start_ns, b.start_ns), min_u64(a.end_ns, b.end_ns)};
}

static inline struct window window_hull(struct window a, struct window b)
{
    return (struct window){min_u64(a.start_ns, b.start_ns), max_u64(a.end_ns, b.end_ns)};
}

/* amount * part / whole, rounded down; 0 if there is no whole. */
static inline uint64_t scale_u64(uint64_t amount, uint64_t part, uint64_t whole)
{
    if (part == whole || !whole)
        return whole ? amount : 0;
    uint64_t product = 0;
    if (!__builtin_mul_overflow(amount, part, &product))
        return product / whole;
    return (uint64_t)((__uint128_t)amount * part / whole);
}

/* How much of an amount that is spread evenly over `extent` lies within `window`. */
static inline uint64_t window_share(uint64_t amount, struct window extent, struct window window)
{
    return scale_u64(amount, window_ns(window_clip(extent, window)), window_ns(extent));
}

static inline bool is_most_of(uint64_t part, uint64_t whole)
{
    return part > whole / 2;
}

/* In a vector sorted by `field`: the index of the first item with field >= key. */
#define vec_first_from(vec, field, key) ((key) ? vec_count_up_to(vec, field, (key)-1) : 0)
/* Likewise, of the last item with field <= key; else 0. */
#define vec_index_at(vec, field, key) sub_or_zero(vec_count_up_to(vec, field, key), 1)

/* Sorts, and keeps the first `top`. */
#define vec_keep_top(vec, compare, top) \
    (vec_sort(vec, compare), (void)((vec)->count = min_u64((vec)->count, top)))
/*
 * Adds an item to a vector of which vec_keep_top will keep the `top` first, at least one. Its first
 * `top` items are kept in order, so most items are turned away by one comparison.
 */
#define top_offer(vec, compare, top, item)                                           \
    do {                                                                             \
        const __typeof__(*(vec)->items) offered = (item);                            \
        if ((vec)->count >= (top) && compare(&offered, &(vec)->items[(top)-1]) >= 0) \
            break;                                                                   \
        *vec_add(vec) = offered;                                                     \
        if ((vec)->count == (top) || (vec)->count == 2 * (size_t)(top) + 64)         \
            vec_keep_top(vec, compare, top);                                         \
    } while (0)
