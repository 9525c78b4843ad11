/*
 * Breakpoints that run a BPF program, in all threads of one process and in no other process.
 * Descriptors alone hold them, so the kernel removes them however we end.
 */
#pragma once

#include "record/probes/plan.h"

struct bpf_program;

/* Zero-initialised is empty. */
struct uprobes {
    bool has_multi_link; /* else each breakpoint is a perf event */
    VEC(int) fds;
};

struct uprobe_sites {
    VEC(uint64_t) offsets;
    VEC(uint64_t) cookies; /* for bpf_get_attach_cookie */
};

/* Before loading: has the program loaded, in the way that this kernel can attach it. */
void uprobes_prepare(struct uprobes *uprobes, struct bpf_program *program);
/* In each of the file's processes. The file need not be mapped yet. Empties `sites`. */
int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program,
                   const struct probe_file *file, struct uprobe_sites *sites, struct error *error);
int uprobes_attach_plan(struct uprobes *uprobes, const struct bpf_program *program,
                        const struct probe_plan *plan, struct error *error);
/* Returns promptly. False if there are so many that the last of them will go only later. */
bool uprobes_detach(struct uprobes *uprobes);
