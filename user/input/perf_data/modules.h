/* The code that a perf.data maps, as modules. No file is opened until something is asked of it. */
#pragma once

#include "input/import/import.h"
#include "input/perf_data/kcore.h"
#include "perf/file/header.h"

struct perf_modules {
    struct recording *recording;
    const struct perf_file *file;
    struct import *import;
    struct string_pool paths;
    struct map build_ids; /* the file's, by interned path */
    struct map by_identity;

    struct build_id kernel_build_id;
    const char *kernel_landmark; /* a symbol, such as _text */
    uint64_t landmark_address;   /* the landmark's address in the recorded boot */
    uint64_t kernel_shift;       /* added to a recorded address, gives the one in our kallsyms */
    uint32_t kernel_module;      /* 0 until it is needed */
    struct perf_kcore kcore;

    bool has_chosen_vdso;
    struct build_id vdso_build_id; /* for mappings of it that have none; empty if unknown */
};

void perf_modules_init(struct perf_modules *modules, struct import *import,
                       const struct perf_file *file);
/* An MMAP or MMAP2 record. */
void perf_modules_map(struct perf_modules *modules, const struct perf_record *record,
                      uint64_t time_ns);
/* As of the last event that the model was given. */
struct location perf_modules_locate(const struct perf_modules *modules, uint32_t pid,
                                    uint64_t address);
struct location perf_modules_locate_in_kernel(struct perf_modules *modules, uint64_t address);
void perf_modules_fini(struct perf_modules *modules);
