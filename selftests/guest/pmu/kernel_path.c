// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The functions here really run, as the kernel has patched them, and note their own return
 * addresses. They have no conditional branch, so those notes are all that their packets need. Only
 * the gates, which stand for the kernel's entry code, and the BPF program are never run.
 */
#include "kernel_path.h"

#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/jiffies.h>
#include <linux/jump_label.h>
#include <linux/module.h>

#define MAX_NOTES 16
#define INDIRECT_CALL_BYTES 2
#define NOTE(notes, branch_kind) \
    (*(notes)->next++ = (struct path_note){branch_kind, (uint64_t)__builtin_return_address(0)})

struct path_note {
    enum branch_kind kind;
    uint64_t return_ip;
};

struct notes {
    struct path_note *next;
};

/* Addresses in gates.S, which has one for each enum kernel_gate. */
struct gate {
    uint64_t entry;
    uint64_t after_work;
    uint64_t after_program;
    uint64_t after_wait;
};

extern const struct gate standin_gates[];
extern const uint64_t standin_waiting_ip;

static DEFINE_STATIC_KEY_FALSE(detour_key);
static struct bpf_prog *program;

void standin_leaf(struct notes *notes);
void standin_detour(struct notes *notes);
unsigned int standin_tail(struct notes *notes);
void standin_work(struct notes *notes);

noinline void standin_leaf(struct notes *notes)
{
    NOTE(notes, BRANCH_CALL);
    NOTE(notes, BRANCH_RETURN);
}

noinline void standin_detour(struct notes *notes)
{
    NOTE(notes, BRANCH_CALL);
    standin_leaf(notes);
    NOTE(notes, BRANCH_RETURN);
}

/* Ends with a jump into the kernel's own text, to a function that only multiplies. */
noinline unsigned int standin_tail(struct notes *notes)
{
    NOTE(notes, BRANCH_CALL);
    NOTE(notes, BRANCH_RETURN);
    return jiffies_to_usecs(jiffies);
}

noinline void standin_work(struct notes *notes)
{
    standin_leaf(notes);
    if (static_branch_unlikely(&detour_key))
        standin_detour(notes);
    standin_tail(notes);
    barrier();
}

static int set_detour(const char *text, const struct kernel_param *parameter)
{
    bool wanted;
    const int status = kstrtobool(text, &wanted);

    if (!status && wanted)
        static_branch_enable(&detour_key);
    else if (!status)
        static_branch_disable(&detour_key);
    return status;
}
module_param_call(detour, set_detour, NULL, NULL, 0200);
MODULE_PARM_DESC(detour, "Patches a call of standin_detour into the path, or out of it");

static int set_program(const char *text, const struct kernel_param *parameter)
{
    int fd;
    const int status = kstrtoint(text, 10, &fd);

    if (status)
        return status;
    struct bpf_prog *next = fd < 0 ? NULL : bpf_prog_get_type(fd, BPF_PROG_TYPE_SOCKET_FILTER);

    if (IS_ERR(next))
        return (int)PTR_ERR(next);
    kernel_path_fini();
    WRITE_ONCE(program, next);
    return 0;
}
module_param_call(program, set_program, NULL, NULL, 0200);
MODULE_PARM_DESC(program, "The writer's descriptor of a BPF program without branches, or -1");

void kernel_path_fini(void)
{
    struct bpf_prog *former = xchg(&program, NULL);

    if (former)
        bpf_prog_put(former);
}

uint64_t kernel_path_entry(enum kernel_gate gate)
{
    return standin_gates[gate].entry;
}

uint64_t kernel_path_waiting_ip(void)
{
    return standin_waiting_ip;
}

/* Of a call the unit needs only the address after it, which `from` with no size gives. */
static void trace(struct trace_unit *unit, enum branch_kind kind, uint64_t from, uint64_t to,
                  uint64_t tsc)
{
    trace_unit_branch(unit, &(struct branch){.kind = kind, .from = from, .to = to}, tsc);
}

void kernel_path_enter(struct trace_unit *unit, enum kernel_gate which, uint64_t tsc)
{
    const struct gate *gate = &standin_gates[which];
    const struct bpf_prog *called = READ_ONCE(program);
    struct path_note taken[MAX_NOTES];
    struct notes notes = {taken};

    standin_work(&notes);
    trace(unit, BRANCH_CALL, gate->after_work, 0, tsc);
    for (const struct path_note *note = taken; note < notes.next; note++)
        trace(unit, note->kind, note->return_ip, note->kind == BRANCH_CALL ? 0 : note->return_ip,
              tsc);
    trace(unit, BRANCH_RETURN, 0, gate->after_work, tsc);
    if (called) {
        trace(unit, BRANCH_NOT_TAKEN, 0, gate->after_program - INDIRECT_CALL_BYTES, tsc);
        trace(unit, BRANCH_INDIRECT_CALL, gate->after_program, (uint64_t)called->bpf_func, tsc);
    }
    trace(unit, called ? BRANCH_RETURN : BRANCH_TAKEN, 0, gate->after_program, tsc);
    trace(unit, BRANCH_CALL, gate->after_wait, 0, tsc);
}

void kernel_path_leave(struct trace_unit *unit, enum kernel_gate gate, uint64_t tsc)
{
    trace(unit, BRANCH_RETURN, 0, standin_gates[gate].after_wait, tsc);
}
