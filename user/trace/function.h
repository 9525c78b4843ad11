/* Functions, interned: one pointer for each, whichever source named it. */
#pragma once

#include "base/util.h"
#include "trace/function_role.h"

enum function_flags {
    FUNCTION_KERNEL = 1 << 0,
    FUNCTION_UNNAMED = 1 << 1, /* no symbol: the name is module+0xoffset */
    FUNCTION_PLT = 1 << 2,
    FUNCTION_MANAGED = 1 << 3, /* interpreted or compiled by the runtime that `module` names */
};

struct function {
    const char *name;   /* demangled; any bytes but NUL */
    const char *module; /* file name without its folder; "" if unknown */
    const char *file;   /* where it is defined; NULL if unknown */
    uint32_t line;
    uint32_t flags; /* enum function_flags */
    uint32_t index; /* dense, for side tables; depends on timing, so never let it reach output */
    uint8_t role;   /* enum function_role */
};

struct function_table;

struct function_table *function_table_new(void);
void function_table_free(struct function_table *table);

/*
 * The function with `wanted`'s name and module, and its file if it is managed. It is copied if it
 * is new, but for `index` and `role`. Valid until the table is freed. Safe from any thread, at the
 * price of a lock.
 */
const struct function *function_table_add(struct function_table *table,
                                          const struct function *wanted);
