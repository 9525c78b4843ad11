/* The locations in a text, as interned functions. */
#pragma once

#include "input/import/contents.h"
#include "input/perf_text/syntax.h"

/* Zero but for the first two. */
struct text_names {
    struct function_table *functions;
    struct module *perf_map; /* names what perf did not; may be NULL */
    struct map by_text;
    struct arena names;
    uint64_t text_bytes; /* of all in `by_text` */
};

struct resolved_location {
    const struct function *function; /* never NULL */
    uint8_t flags;                   /* BRANCH_TO_ENTRY and BRANCH_UNBOUNDED */
};

struct resolved_location text_names_find(struct text_names *names,
                                         const struct text_location *location);
void text_names_fini(struct text_names *names);
