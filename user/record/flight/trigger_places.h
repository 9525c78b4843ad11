/* From the triggers that fire where a thread gets to, to places in the target's files. */
#pragma once

#include "record/probes/files.h"
#include "record/source/stack_writer.h"
#include "record/source/trigger_spec.h"

enum indicator_form {
    INDICATOR_NONE,
    INDICATOR_PLAIN,
    INDICATOR_TAGGED, /* OCaml passes n as 2n + 1 */
};

struct trigger_place {
    const char *spec; /* for "?", the name that was chosen */
    const struct probe_file *file;
    uint64_t offset;
    bool takes_probe;
    enum indicator_form indicator;
};

/* Zero-initialised is empty. */
struct trigger_places {
    VEC(struct trigger_place) list; /* no two are at one instruction */
    struct arena names;
};

/* Refuses a trigger that has no place. The results last as long as `files`, which may grow. */
int trigger_places_find(struct trigger_places *places, struct probe_files *files,
                        const struct target *target, const struct trigger_specs *specs,
                        struct error *error);
void trigger_places_fini(struct trigger_places *places);

/* Raises the alarm for a thread that is there, and marks its stack. Fills in the stack's kind. */
void trigger_place_report(const struct trigger_place *place, struct stack_writer *stacks,
                          struct raw_stack *stack, uint64_t duration_ns);
