/* What identifies a file of code across processes and machines. */
#pragma once

#include "base/util.h"

#define BUILD_ID_MAX_BYTES 20

struct build_id {
    uint8_t bytes[BUILD_ID_MAX_BYTES];
    uint8_t size_bytes; /* 0 if there is none */
};

enum module_kind { /* stored in captures */
    MODULE_FILE,
    MODULE_VDSO,
    MODULE_JIT,     /* a process's anonymous code; `path` is its perf map, or "" */
    MODULE_KERNEL,  /* its build-id is the boot's id, as addresses hold for one boot */
    MODULE_MANAGED, /* functions that a runtime's reader named; `path` is such as "[jvm]" */
    MODULE_KINDS
};

/* What tells a module from others, and finds it again among local files. */
struct module_identity {
    enum module_kind kind;
    const char *path;
    struct build_id build_id;
    uint64_t file_stamp; /* stands in for a missing build-id; 0 takes whatever is at `path` */
};
