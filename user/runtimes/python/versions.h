/* Which CPython a file is, from what even a stripped one exports. */
#pragma once

#include "bpf/abi/python.h"
#include "runtimes/reader.h"

#define PYTHON_OLDEST_MINOR 9
#define PYTHON_NEWEST_MINOR 14

struct address_range {
    uint64_t start;
    uint64_t end;
};

/* The interpreter, as one process has mapped it. */
struct python_image {
    struct python_process process;
    uint32_t module;
    bool is_embedded;   /* the module has a program's own code too */
    uint64_t code_bias; /* from the offset of a location in `module` to its address */
    struct address_range code;
    struct address_range data;
    uint64_t function_table; /* its .eh_frame_hdr */
    uint64_t evaluate;       /* _PyEval_EvalFrameDefault */
    uint64_t collect;        /* PyGC_Collect */
};

/* Of Python 3.`minor`; NULL for one that is not known. */
const struct python_layout *python_layout_of(uint32_t minor);
bool python_is_interpreter(const struct runtime_file *file);
/* False, with the reason, for a version or a build that is not known. Reads only the file. */
bool python_identify(const struct runtime_file *file, struct python_image *image,
                     struct error *why);
