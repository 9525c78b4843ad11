/* Finds a module's file and its separate debug file. One with another build-id is never given. */
#pragma once

#include "symbols/elf/file.h"

struct search_roots {
    int root_fd;       /* where the module was mapped from, or OWN_ROOT */
    const char *symfs; /* may be NULL */
};

/* The caller closes the result, which is NULL if there is none. */
struct elf_file *find_module_file(const struct search_roots *roots,
                                  const struct module_identity *identity);
/* By build-id, by .gnu_debuglink, from debuginfod if DEBUGINFOD_URLS is set, or .gnu_debugdata. */
struct elf_file *find_debug_file(const struct search_roots *roots, const struct elf_file *file,
                                 const char *path);
/* The DWARF that `file` shares with others through .gnu_debugaltlink. */
struct elf_file *find_shared_dwarf(const struct search_roots *roots, const struct elf_file *file);
