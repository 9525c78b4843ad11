/* Turns the locations in an event's stack into interned functions, as the model wants them. */
#pragma once

#include "input/import/contents.h"
#include "input/import/frame_roles.h"

/* Zero but for `recording`, which gives the names and keeps the stacks. */
struct stack_namer {
    struct recording *recording;
    struct map by_location;
    struct arena names;
    struct frame_roles roles;
};

/* The functions that are active at a location: those inlined there, innermost first, and its own.
 */
struct location_names {
    const struct function *const *functions;
    size_t count; /* at least 1 */
};

/* Valid until stack_namer_fini. */
struct location_names stack_namer_names(struct stack_namer *namer, struct location location);
/* The last of those. */
const struct function *stack_namer_function(struct stack_namer *namer, struct location location);
/* Sets `user` and `kernel` of an EVENT_SAMPLE from its frames. */
void stack_namer_name(struct stack_namer *namer, struct event *event);
void stack_namer_fini(struct stack_namer *namer);
