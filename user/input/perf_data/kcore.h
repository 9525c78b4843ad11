/* The kernel's code in a folder of `perf record --kcore`, and its changes since that was copied. */
#pragma once

#include "base/map.h"
#include "input/import/contents.h"
#include "perf/record.h"

/* Zero-initialised ignores every record. */
struct perf_kcore {
    struct module *module;
    struct map loaded; /* the addresses of what has been loaded since the start */
};

/* Does nothing unless the recording has PT of the kernel. Says so if that will lack its code. */
void perf_kcore_open(struct perf_kcore *kcore, const struct recording *recording,
                     const struct notifier *notifier);
/* A KSYMBOL or TEXT_POKE record, in time order. */
void perf_kcore_add(struct perf_kcore *kcore, const struct perf_record *record);
void perf_kcore_fini(struct perf_kcore *kcore);
