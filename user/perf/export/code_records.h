/* Where code was: perf's records of mappings, its list of build-ids, and a sample's addresses. */
#pragma once

#include "input/recording.h"
#include "perf/export/records.h"

/* Zero but for the first two, which are borrowed. */
struct code_records {
    struct record_stream *stream;
    const struct recording *recording;
    struct map listed;        /* the modules that have their build-id in the list */
    struct map last_mappings; /* by process and module: the last mapping that held a frame */
    bool knows_kernel;
};

void code_records_map_kernel(struct code_records *code);
/* Maps it once, unless this is another boot, whose names perf would take for the right ones. */
void code_records_use_kernel(struct code_records *code, uint32_t module_id);
void code_records_map(struct code_records *code, struct record_origin origin,
                      const struct mapping *mapping);
/* The address that a frame had in that process then; 0 if it was not mapped. */
uint64_t code_records_address(struct code_records *code, const struct process *process,
                              struct location frame, uint64_t at_ns);
void code_records_fini(struct code_records *code);
