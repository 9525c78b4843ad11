/* Reaches the files behind another process's code, as that process sees them. */
#pragma once

#include "record/code/tracker.h"
#include "symbols/elf/file.h"

/* A process's root folder, kept so that its files can be reached after it has gone. Counted. */
struct process_root {
    int fd; /* OWN_ROOT if it is ours */
    uint64_t identity[3];
    uint32_t users;
};

/* Where a process would write its perf map. */
struct perf_map_location {
    int folder_fd; /* its /tmp, or -1 */
    uint32_t pid;  /* in its own PID namespace */
    uint32_t uid;
};

/* Replaces `*root`, which may be NULL, if the process still exists and has changed its root. */
void process_root_update(struct process_root **root, uint32_t pid);
/* Both accept NULL. */
struct process_root *process_root_share(struct process_root *root);
void process_root_release(struct process_root *root);

/* Reports each executable mapping in /proc, and remapped text as its file. */
void process_each_mapping(uint32_t pid, void (*take)(void *context, struct code_mapping *mapping),
                          void *context);
bool process_exists(uint32_t pid);
/* Whether /proc denies us its files, as for another user's process without CAP_SYS_PTRACE. */
bool process_hides_files(uint32_t pid);
bool process_has_other_threads(uint32_t pid);

/* The mapping's path without " (deleted)". The caller frees it. */
char *mapping_file_path(const struct code_mapping *mapping);
/* The very file that was mapped; NULL if it is out of reach or not ELF. `root` may be NULL. */
struct elf_file *mapping_open_file(const struct code_mapping *mapping,
                                   const struct process_root *root);
/* The vDSO that is mapped there; NULL if unknown. */
struct elf_file *mapping_open_vdso(const struct code_mapping *mapping, bool may_read_memory);

/* The caller closes `folder_fd`. */
struct perf_map_location perf_map_locate(uint32_t pid, const struct process_root *root);
/* A descriptor; -1 if there is no map, or if it belongs to someone other than its user or root. */
int perf_map_open(const struct perf_map_location *location);
