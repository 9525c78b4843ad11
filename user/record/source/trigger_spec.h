/* What --trigger accepts. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define MAX_SYSCALL_TRIGGERS 8

enum trigger_kind {
    TRIGGER_STALL,
    TRIGGER_SYSCALL,
    TRIGGER_REQUEST,
    TRIGGER_CRASH,
    TRIGGER_SLOW,      /* `subject` is a function */
    TRIGGER_FUNCTION,  /* likewise */
    TRIGGER_ADDRESS,   /* `number` is the address */
    TRIGGER_LINE,      /* `subject` is a source file, `number` a line of it */
    TRIGGER_INDICATOR, /* "." */
    TRIGGER_CHOSEN,    /* "?" */
};

struct trigger_spec {
    const char *text; /* as typed; borrowed */
    enum trigger_kind kind;
    char *subject; /* owned; the name of a TRIGGER_SYSCALL too; else NULL */
    uint64_t number;
    uint64_t threshold_ns; /* of the timed kinds */
};

struct trigger_specs {
    VEC(struct trigger_spec) list;
};

/* Checks all that can be checked without the target. */
int trigger_specs_add(struct trigger_specs *specs, const char *text, struct error *error);
void trigger_specs_fini(struct trigger_specs *specs);
/* Whether any of them watches the target's code. */
bool trigger_specs_watch_code(const struct trigger_specs *specs);

/* Whether it is decided by the programs of --kernel. The others watch the target's code. */
static inline bool trigger_is_kernel_event(const struct trigger_spec *spec)
{
    return spec->kind <= TRIGGER_CRASH;
}

static inline bool trigger_needs_kernel(const struct trigger_spec *spec)
{
    return spec->kind <= TRIGGER_SLOW;
}
