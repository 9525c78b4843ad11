/* What the reader of each format fills in: everything that analysis and output work from. */
#pragma once

#include "input/import/branch_store.h"
#include "model/windows.h"
#include "symbols/module.h"
#include "trace/pt_data.h"

struct summary;

struct recording_options {
    bool without_lines;              /* files and lines will not be shown */
    const char *symfs;               /* may be NULL */
    const struct notifier *notifier; /* may be NULL */
    const struct progress *progress; /* may be NULL */
    const char *perf_map;            /* names the anonymous code of an import; may be NULL */
    const uint32_t *pids;            /* the targets of an import; with none, every thread is one */
    size_t pid_count;
    /* May be NULL. Not used for Intel PT or perf script text, which stay in one model. */
    struct model_windows *windows;
    /* May be NULL. Else a JSON report is accepted too: it fills this, and leaves no model. */
    struct summary *saved_report;
};

struct recording {
    struct model *model; /* the last, if it is read in windows */
    struct function_table *functions;
    struct stack_table stacks; /* those of the model */
    struct module_set *modules;
    struct pt_data pt;                /* no pieces if there is no PT */
    struct branch_source branches;    /* those of perf script text */
    struct branch_store branch_store; /* holds `branches` */
    const uint8_t *file;              /* the mapped input, which the pieces point into */
    size_t file_bytes;
    char *folder;           /* of `perf record --kcore`, which holds kcore_dir/kcore; else NULL */
    uint32_t kernel_module; /* named by that folder's kallsyms; else 0 */
    int rest_fd;            /* while a stream is opened: where it goes on after `file`; else -1 */
};
