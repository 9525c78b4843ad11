/* A vector of process, thread or CPU numbers, as a type that functions can take. */
#pragma once

#include "base/vec.h"

struct id_list {
    uint32_t *items;
    size_t count;
    size_t capacity;
};

static inline void id_list_append(struct id_list *to, const struct id_list *added)
{
    vec_foreach(id, added)
        *vec_add(to) = *id;
}
