/* The reading side of the BPF programs' per-CPU rings; bpf/abi/records.h explains them. */
#pragma once

#include "base/id_list.h"
#include "bpf/abi/records.h"
#include "capture/writer.h"

struct copier;
struct ring_reader;

struct cpu_rings {
    struct cpu_state *cpus; /* both arrays are shared with the kernel */
    const struct ring_segment *segments;
    uint32_t cpu_count;
    int64_t clock_offset_ns; /* added to every stamp */
    struct ring_reader *readers;
};

/* A machine may have hundreds of empty slots for CPUs. Those share a small budget. */
struct ring_plan {
    uint64_t ring_bytes; /* of an online CPU's first ring; a power of two */
    struct id_list online_cpus;
};

uint32_t cpu_rings_segment_count(uint32_t cpu_count, const struct ring_plan *plan);
/* Gives each ring its segments, and a reader. */
void cpu_rings_lay_out(struct cpu_rings *rings, const struct ring_plan *plan);
void cpu_rings_add_to_copier(const struct cpu_rings *rings, struct copier *copier);
void cpu_rings_fini(struct cpu_rings *rings);

/* Passes on every record, losses included. `now_ns` must be within a day of their times. */
void cpu_rings_drain(const struct cpu_rings *rings, uint64_t now_ns, const struct event_sink *sink);
/*
 * Copies the records undecoded into a flight recorder's history, most of which is never read. Only
 * those that describe tasks are decoded now. `scratch` is the caller's to free.
 */
void cpu_rings_defer(const struct cpu_rings *rings, uint64_t now_ns, struct capture_writer *history,
                     struct buffer *scratch);
/* Once the programs have stopped: passes on the losses that no later record came to report. */
void cpu_rings_drain_last_losses(const struct cpu_rings *rings, uint64_t end_ns,
                                 const struct event_sink *sink);

/* Passes on the loss of `count` kernel events between the two times. */
void report_lost_events(const struct event_sink *sink, enum lost_kind what, uint16_t cpu,
                        uint64_t since_ns, uint64_t until_ns, uint64_t count);
