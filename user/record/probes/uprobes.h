/*
 * Breakpoints that run a BPF program in every target, present and future.
 *
 * The kernel sets a breakpoint for one process or for all that map its file. Only the second is in
 * place at a child's first instruction, and only the first spares other processes the trap. So a
 * file that none but targets have mapped is probed file-wide. Any other is probed process by
 * process, and the user is told of the new processes that ran without. If others come to trap on
 * file-wide breakpoints, those are narrowed to the second kind.
 *
 * A thread of its own opens and closes the links of single processes.
 */
#pragma once

#include "record/probes/plan.h"
#include "record/probes/site_set.h"
#include "record/source/source.h"

struct bpf_program;
struct uprobe_bpf;
struct uprobes;

/* These two come before the skeleton is loaded. Both arguments must outlive the result. */
struct uprobes *uprobes_new(const struct source_context *context, struct uprobe_bpf *skeleton);
/* Has the program loaded, in the way that this kernel can attach it. */
void uprobes_prepare(const struct uprobes *uprobes, struct bpf_program *program);
/* After the loading: begins to follow the targets. */
int uprobes_start(struct uprobes *uprobes, struct error *error);
/* Returns promptly. Tells the user what was missed or is left to the kernel. Takes NULL. */
void uprobes_free(struct uprobes *uprobes);

/* Whether breakpoints in that file would be there from each new process's start. */
bool uprobes_can_go_wide(const struct uprobes *uprobes, const struct probe_file *file);
/* The file need not be mapped yet. Empties `sites`. uprobes_settle must follow. */
int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program,
                   const struct probe_file *file, struct uprobe_sites *sites, struct error *error);
/* The same for the plan's sites from `first` on. */
int uprobes_attach_plan(struct uprobes *uprobes, const struct bpf_program *program,
                        const struct probe_plan *plan, size_t first, struct error *error);
/* Waits, for a limited time, until each target has its breakpoints. Gives a failure once. */
int uprobes_settle(struct uprobes *uprobes, struct error *error);
/* These are the operations of source.h. */
void uprobes_drain(struct uprobes *uprobes);
void uprobes_retarget(struct uprobes *uprobes, const struct target_change *change);

/* Whether the first uprobes_settle ran out of time. */
bool uprobes_began_late(const struct uprobes *uprobes);
/* From then on, a trap may run the program twice in a row: file-wide, and for its process. */
bool uprobes_have_narrowed(const struct uprobes *uprobes);
