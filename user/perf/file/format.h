/* The layout of perf.data, as far as the kernel's headers do not give it. */
#pragma once

#include "perf/record.h"

#define PERF_FILE_MAGIC "PERFILE2"
#define PERF_FILE_MAGIC_SWAPPED "2ELIFREP"
#define PERF_FILE_MAGIC_OLD "PERFFILE"
#define PERF_FILE_MAGIC_BYTES 8
#define PERF_PIPE_HEADER_BYTES 16
#define PERF_FEATURE_LIMIT 256

struct perf_file_section {
    uint64_t offset;
    uint64_t size_bytes;
};

/* A pipe has only the first two members. After the data, a section for each feature's bit. */
struct perf_file_header {
    char magic[PERF_FILE_MAGIC_BYTES];
    uint64_t size_bytes;
    uint64_t attr_bytes; /* of an attr and the section of its ids */
    struct perf_file_section attrs;
    struct perf_file_section data;
    struct perf_file_section event_types;
    uint64_t features[PERF_FEATURE_LIMIT / 64];
};

enum perf_tool_record {
    PERF_TOOL_ATTR = PERF_RECORD_FIRST_TOOL_TYPE,
    PERF_TOOL_EVENT_TYPE = 65,
    PERF_TOOL_TRACING_DATA = 66, /* u32 size of a payload that follows the record */
    PERF_TOOL_BUILD_ID = 67,
    PERF_TOOL_FINISHED_ROUND = 68,
    PERF_TOOL_ID_INDEX = 69,
    PERF_TOOL_AUXTRACE_INFO = 70,
    PERF_TOOL_AUXTRACE = 71, /* struct perf_auxtrace, and a payload that follows the record */
    PERF_TOOL_STAT_CONFIG = 75,
    PERF_TOOL_EVENT_UPDATE = 78,
    PERF_TOOL_TIME_CONV = 79,
    PERF_TOOL_FEATURE = 80,
    PERF_TOOL_COMPRESSED = 81,
    PERF_TOOL_FINISHED_INIT = 82,
    PERF_TOOL_COMPRESSED2 = 83, /* starts with its length, as it is padded */
};

enum perf_feature {
    PERF_FEATURE_TRACING_DATA = 1,
    PERF_FEATURE_BUILD_ID = 2,
    PERF_FEATURE_HOSTNAME = 3,
    PERF_FEATURE_OSRELEASE = 4,
    PERF_FEATURE_ARCH = 6,
    PERF_FEATURE_NRCPUS = 7,
    PERF_FEATURE_CPUID = 9,
    PERF_FEATURE_EVENT_DESC = 12,
    PERF_FEATURE_PMU_MAPPINGS = 16,
    PERF_FEATURE_AUXTRACE = 18,
    PERF_FEATURE_STAT = 19,
    PERF_FEATURE_DIR_FORMAT = 24,
    PERF_FEATURE_COMPRESSED = 27,
    PERF_FEATURE_CLOCK_DATA = 29,
};

struct perf_auxtrace {
    uint64_t size_bytes; /* with up to 7 bytes of padding */
    uint64_t offset;     /* in all that its ring has held */
    uint64_t reference_tsc;
    uint32_t ring;
    uint32_t tid;
    uint32_t cpu; /* UINT32_MAX for a thread's ring */
    uint32_t reserved;
};

#define PERF_AUXTRACE_INTEL_PT 1

/* The u64 values of PERF_TOOL_AUXTRACE_INFO, after its type. Old versions of perf write fewer. */
enum perf_pt_info {
    PERF_PT_PMU_TYPE,
    PERF_PT_TIME_SHIFT,
    PERF_PT_TIME_MULT,
    PERF_PT_TIME_ZERO,
    PERF_PT_HAS_TIME_ZERO,
    PERF_PT_TSC_BIT,
    PERF_PT_NORETCOMP_BIT,
    PERF_PT_HAS_SWITCHES,
    PERF_PT_SNAPSHOT,
    PERF_PT_PER_CPU,
    PERF_PT_MTC_BIT,
    PERF_PT_MTC_PERIOD_BITS,
    PERF_PT_TSC_ART_NUMERATOR,
    PERF_PT_TSC_ART_DENOMINATOR,
    PERF_PT_CYC_BIT,
    PERF_PT_MAX_NONTURBO_RATIO,
    PERF_PT_FILTER_BYTES,
    PERF_PT_INFO_WORDS
};
