/* The files that a target runs code from, and the functions in them, by name. */
#pragma once

#include "record/code/tracker.h"
#include "record/target/target.h"
#include "symbols/module_parts.h"

/* A module that probes may be placed in, and who uses it. */
struct probe_file {
    struct module *module;
    const struct elf_file *elf; /* the module's; its fd reaches even a deleted file */
    VEC(uint32_t) pids;         /* the targets that map it, or may come to */
    bool is_program;            /* of a target */
    bool is_late;               /* not mapped yet: named by PATH, for a target to load later */
};

/* Zero-initialised is empty. */
struct probe_files {
    struct module_set *modules;
    VEC(struct probe_file *) files;
};

struct found_function {
    struct probe_file *file;
    const struct symbol *symbol; /* `start` is its offset in the file */
    bool is_resolver;            /* of an indirect function: it runs once, to choose the code */
};

struct found_functions {
    VEC(struct found_function) functions;
};

/* A uprobe belongs to an inode, so copies of one build are different files. */
bool probe_file_is(const struct probe_file *file, const struct elf_file *elf);
bool probe_file_is_mapped(const struct probe_file *file, const struct code_mapping *mapping);
bool probe_file_has_user(const struct probe_file *file, uint32_t pid);

/* Adds what the targets have mapped, or what the loader will map for a launched command. */
void probe_files_open(struct probe_files *files, const struct target *target);
/* Frees the DWARF, which can be large. */
void probe_files_close_lines(const struct probe_files *files);
void probe_files_fini(struct probe_files *files);

/*
 * Adds the functions that `pattern` names and `found` lacks. It is GLOB, or PATH:GLOB with a PATH
 * that starts with "/" or ".", which need not be mapped yet. If nothing matches it fails, and
 * suggests names. The results last as long as `files`.
 */
int probe_files_find(struct probe_files *files, const struct target *target, const char *pattern,
                     struct found_functions *found, struct error *error);
/* The same for one name as the linker has it, which may well be absent. */
void probe_files_find_exact(const struct probe_files *files, const char *name,
                            struct found_functions *found);
/* Every function that has a name. */
void probe_files_list(const struct probe_files *files, struct found_functions *found);
