/*
 * What the interpreter's own functions are for. A stripped interpreter names almost none of them,
 * so they are found from its exports, its branches, and the tables that list its built-ins.
 */
#pragma once

#include "runtimes/python/versions.h"

enum native_role {
    NATIVE_PLUMBING,
    NATIVE_EVALUATES, /* it runs Python frames */
    NATIVE_COLLECTS,  /* the garbage collector calls it, though others may too */
    NATIVE_LOCKS,     /* the method `acquire` of a Lock or an RLock */
    NATIVE_BUILT_IN,  /* any other function or method that Python code can call */
};

struct native_function {
    uint64_t start;
    uint64_t end;
    uint64_t name_address;    /* of a built-in */
    struct location location; /* for the caller to keep its name in */
    enum native_role role;
};

/* In order, without the plumbing. Zero-initialised is empty. */
struct native_code {
    VEC(struct native_function);
};

/* The process must have been relocated. What cannot be read is left out. */
void native_code_survey(struct native_code *code, const struct python_image *image,
                        const struct target_memory *memory);
/* NULL for plumbing. */
struct native_function *native_code_find(const struct native_code *code, uint64_t address);
