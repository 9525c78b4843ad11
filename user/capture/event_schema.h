/* Which members of struct event a capture stores for each kind. */
#pragma once

#include "trace/event.h"

#define LAYOUT_MAX_FIELDS 16

/* An integer member. It must start at least 8 bytes before the end of struct event. */
struct event_field {
    uint8_t offset;
    uint8_t size_bytes; /* 0 ends a layout's fields */
};

/* A member that points to an array, with the one that counts its items. Stored as it is. */
struct event_list {
    uint8_t pointer_offset;
    uint8_t item_bytes; /* 0 if the kind has no list */
    struct event_field count;
};

struct event_layout {
    struct event_field key; /* events of a kind that agree in this are alike in the rest */
    struct event_field fields[LAYOUT_MAX_FIELDS]; /* their order is stored: add at the end */
    struct event_list list;
};

struct event_schema {
    const struct event_layout *layouts; /* by kind */
    uint32_t kinds;
};

#define EVENT_MEMBER(member) (((const struct event *)NULL)->member)
/* clang-format off */
#define EVENT_FIELD(member) {offsetof(struct event, member), sizeof(EVENT_MEMBER(member))}
#define EVENT_LIST(pointer, count) \
    {offsetof(struct event, pointer), sizeof(*EVENT_MEMBER(pointer)), EVENT_FIELD(count)}
/* clang-format on */

/* The schema that this version of the program writes. */
extern const struct event_schema event_schema;
