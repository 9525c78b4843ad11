/* A thread's branches to PT bytes and back, both through libipt. */
#pragma once

#include "step_log.h"
#include "trace_unit.h"

struct encoding {
    struct trace_config config;
    /* Until it has so much PT, the thread is interrupted at its end and resumes where it first
       returned to. Each time is a lap. */
    uint64_t min_bytes;
    uint64_t start_tsc;
};

struct thread_stream {
    struct buffer bytes;
    VEC(uint64_t) laps_tsc; /* when each lap but the first began */
    uint64_t end_tsc;
};

/* What a ring of the thread's own would hold. */
struct thread_stream encode_thread(const struct step_log *log, uint32_t tid,
                                   const struct encoding *encoding);
void thread_stream_fini(struct thread_stream *stream);

/*
 * Decodes with libipt's instruction decoder against the log's mappings, ignoring its branches.
 * Prints TSC KIND FROM TO for each call, return and syscall, and fails at the first error.
 */
int print_decoded(const struct step_log *log, const struct trace_config *config,
                  const struct buffer *stream, FILE *out, struct error *error);
