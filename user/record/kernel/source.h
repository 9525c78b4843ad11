/* The kernel's side of a recording: syscalls, scheduling and the life of tasks, through BPF. */
#pragma once

#include "record/source/source.h"
#include "record/source/trigger_spec.h"

struct bpf_options {
    uint64_t ring_bytes; /* for each CPU; 0 for the default */
    bool wait_stacks;    /* see struct kernel_settings */
    bool other_stacks;
    bool waits_only;
    bool sample_targets;
    bool reads_arguments;
    bool follows_sockets;
    bool infers_requests; /* from them; else they only lead to what requests wait for */
    uint32_t sample_rate_hz;
    uint64_t long_wait_ns;
    const struct trigger_specs *triggers; /* those of other kinds are ignored */
    uint64_t window_ns;
};

int bpf_source_new(const struct source_context *context, const struct bpf_options *options,
                   struct source **out, struct error *error);
