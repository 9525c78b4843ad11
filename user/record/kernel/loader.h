/* Loads the BPF programs into whatever kernel is running, and attaches them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "record/kernel/cpu_rings.h"
#include "record/kernel/ring_pieces.h"
#include "record/kernel/shared_load.h"

struct bpf_link;
struct bpf_program;
struct perf_event_attr;
struct kernel_bpf;
struct uprobe_bpf;

struct bpf_load_options {
    uint64_t ring_bytes; /* of each CPU's first ring; a power of two */
    uint64_t message_ring_bytes;
    struct kernel_settings settings; /* the loader adds what it finds out about the machine */
    const struct notifier *notifier;
};

struct loaded_bpf {
    struct kernel_bpf *skeleton;
    struct shared_load shares;
    struct ring_plan plan;
    struct cpu_rings rings;
    VEC(struct bpf_link *) links; /* to perf events */
    size_t cpu_states_bytes;
    struct ring_pieces pieces;
};

/* Whether this process may load tracing programs, and the kernel has BTF; cause and remedy if not.
 */
int bpf_check_privileges(struct error *error);
int bpf_check_btf(struct error *error);

/* The programs do nothing until their `recording` flag is set. Unload after a failure too. */
int bpf_load(struct loaded_bpf *loaded, const struct bpf_load_options *options,
             struct error *error);
/*
 * Opens the skeleton of bpf/uprobe with no program, and no map but `messages` and `probed_marks`,
 * switched on. The caller switches on what it needs, loads `*out` and destroys it, also after a
 * failure. Errors name `option`.
 */
int bpf_open_uprobe_skeleton(struct uprobe_bpf **out, const char *option,
                             uint64_t message_ring_bytes, struct error *error);
/* After the load: the enum probed_mark of each pid, PID_LIMIT bytes to munmap. NULL and errno. */
volatile uint8_t *bpf_map_probed_marks(const struct uprobe_bpf *skeleton);
/* Runs a program at each overflow of an event, on every CPU. 0 or a negative errno. */
int bpf_attach_to_perf_event(struct loaded_bpf *loaded, struct bpf_program *program,
                             const struct perf_event_attr *attr);
/* Runs an iterator's program on all that it iterates over. 0 or a negative errno. */
int bpf_run_iterator(const struct bpf_link *link);
void bpf_unload(struct loaded_bpf *loaded);
