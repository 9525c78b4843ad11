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
    uint32_t module_id;
    void *own_mapping; /* see probe_file_locate; or NULL */
    bool is_program;   /* of a process that the user named, or of any if none was named */
    bool is_late;      /* no target had it mapped at the start */
    bool is_remapped;  /* a target runs an anonymous copy of its code */
    bool is_used;      /* it has a breakpoint's site */
};

/* Zero-initialised is empty. */
struct probe_files {
    struct module_set *modules;
    VEC(struct probe_file *) files;
    struct map by_inode;
    struct map useless; /* the set of files that were searched and closed */
    struct map batch;   /* the mapped files seen since the last probe_files_end_batch */
};

/* To search one file alone. It borrows the pointer, and is not to be changed or freed. */
static inline struct probe_files probe_files_only(struct probe_file **file)
{
    return (struct probe_files){.files = {.items = file, .count = 1}};
}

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
/*
 * The location of the code at `offset`, which that process had at `address`. If the process was
 * gone before its mappings could be read, the file is mapped into this one to stand in for it.
 */
struct location probe_file_locate(struct probe_file *file, uint64_t offset,
                                  struct code_tracker *code, uint32_t pid, uint64_t time_ns,
                                  uint64_t address);
bool probe_file_has_user(const struct probe_file *file, uint32_t pid);

/* Adds what the targets have mapped, or what a launched command will or may come to map. */
void probe_files_open(struct probe_files *files, const struct target *target);
/* Adds the mapping's file. NULL if there is none, or if it was added before. */
struct probe_file *probe_files_add_mapped(struct probe_files *files,
                                          const struct code_mapping *mapping);
/* Closes the files that are not used, and the DWARF of the others, which can be large. */
void probe_files_close_unused(struct probe_files *files);
/* Within a batch, files with the same inode number are taken for the same. */
void probe_files_end_batch(struct probe_files *files);
void probe_files_fini(struct probe_files *files);

/*
 * Adds the functions that `pattern` names and `found` lacks. It is GLOB, or PATH:GLOB with a PATH
 * that starts with "/" or ".", which need not be mapped yet. If nothing matches it suggests names:
 * in a remark if a file that is loaded later may match, else as a failure. The results last as long
 * as their files.
 */
int probe_files_find(struct probe_files *files, const struct target *target, const char *pattern,
                     struct found_functions *found, const struct notifier *notifier,
                     struct error *error);
/* The same in files that were loaded later, where nothing need match. */
void probe_files_find_later(const struct probe_files *files, const char *pattern,
                            struct found_functions *found);
/* The same for one name as the linker has it, which may well be absent. */
void probe_files_find_exact(const struct probe_files *files, const char *name,
                            struct found_functions *found);
/* Every function that has a name. */
void probe_files_list(const struct probe_files *files, struct found_functions *found);
