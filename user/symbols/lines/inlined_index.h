/* Finds the calls that are inlined at an address, from DWARF. For one thread at a time. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "symbols/lines/inlined_call.h"

#include <elfutils/libdw.h>

/* Zero-initialised is empty. Each function is read when it is first asked about. */
struct inlined_index {
    struct map functions; /* by their entries */
    struct map names;     /* by the entries that declare them */
    struct arena memory;
};

/* The innermost one, or NULL. Valid while the index and the DWARF are. */
struct inlined_call *inlined_index_find(struct inlined_index *index, Dwarf_Die *function,
                                        uint64_t address, bool with_lines);
void inlined_index_fini(struct inlined_index *index);
