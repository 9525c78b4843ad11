/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Messages are too large for the per-CPU rings, and rare enough for a BPF ring buffer. Losing one
 * does not mark scheduler events as lost, so no message may decide a stall's cause.
 */
#pragma once

#include "bpf/abi/records.h"

#define KERNEL_STACK_FRAMES 48
#define USER_STACK_MAX_BYTES (128 * 1024)
#define PATH_NAMES 8
#define PATH_NAME_BYTES 96
#define AFFINITY_WORDS 16
#define FIRST_ARGUMENT_BYTES 128
#define ARGUMENTS_MAX_BYTES 4096

enum message_kind {
    MESSAGE_DOORBELL, /* has no body, and wakes the reader as a per-CPU ring fills */
    MESSAGE_STACK,
    MESSAGE_CGROUP,
    MESSAGE_AFFINITY,
    MESSAGE_FILE,
    MESSAGE_WORK,
    MESSAGE_ARGUMENTS,
};

struct message_head {
    __u64 time_ns;
    __u32 tid;
    __u16 cpu;
    __u16 kind; /* enum message_kind */
};

enum stack_reason {
    STACK_AT_TICK,
    STACK_AT_WAIT,
    STACK_AT_WAKE,
    STACK_AT_SIGNAL,
    STACK_AT_TICK_AFTER_IO, /* see SAMPLE_AFTER_IO */
};

enum user_part {
    USER_PART_NONE,
    USER_PART_COPIED,
    USER_PART_REGISTERS, /* the thread is still waiting, and the reader may copy its stack */
};

/* The kernel's pt_regs, whose layout ptrace has fixed. */
struct user_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __u64 orig_ax, ip, cs, flags, sp, ss;
};

/* Where a server keeps its title, which it may rewrite for each request. */
struct first_argument {
    __u64 address;
    __u64 size_bytes; /* of all the arguments that it was started with */
    char text[FIRST_ARGUMENT_BYTES];
};

/* Followed by `user_bytes` of the stack, from sp up, and then by `runtime_bytes`. */
struct stack_message {
    struct message_head head;
    __u64 age_ns; /* how long ago the wait began */
    __u32 pid;
    __u32 user_bytes;
    __u32 kernel_bytes;
    __u16 reason;    /* enum stack_reason */
    __u16 user_part; /* enum user_part */
    __u32 runtime_bytes;
    __u32 runtime_reader; /* enum bpf_reader */
    __u64 tls_base;
    /* If not 0, only so many user bytes are from sp up. The rest are from `interrupted_sp` up. */
    __u64 signal_stack_bytes;
    __u64 interrupted_sp;
    struct user_registers registers;
    __u64 kernel[KERNEL_STACK_FRAMES];
    struct first_argument first_argument; /* its text comes only with USER_PART_COPIED */
};

/* Of the process `head.tid`, at an exec. Followed by `size_bytes` of its arguments. */
struct arguments_message {
    struct message_head head;
    __u64 address;
    __u32 size_bytes;
    __u32 parent_pid;
    char comm[COMM_BYTES];
};

struct path_names {
    __u32 count;
    __u32 is_whole;                          /* else the outer names are missing */
    char names[PATH_NAMES][PATH_NAME_BYTES]; /* innermost first */
};

/* Names the cgroup of a record_throttle or a record_limit. */
struct cgroup_message {
    struct message_head head;
    __u64 group;
    struct path_names path;
};

struct affinity_message {
    struct message_head head;
    __u64 mask[AFFINITY_WORDS]; /* bits beyond the possible CPUs mean nothing */
};

struct file_message {
    struct message_head head;
    struct path_names path;
};

/* What a kworker is doing. */
struct work_message {
    struct message_head head;
    char name[64];
};

/* Sent through `trigger_hits`, not `messages`. */
struct trigger_message {
    __u64 time_ns;
    __u64 duration_ns;
    __u32 tid;
    __u16 index;
    __u16 signal; /* of a crash */
};

_Static_assert(sizeof(struct stack_message) == 768, "layout");
_Static_assert(sizeof(struct arguments_message) == 48, "layout");
_Static_assert(sizeof(struct cgroup_message) == 800, "layout");
_Static_assert(sizeof(struct affinity_message) == 144, "layout");
_Static_assert(sizeof(struct work_message) == 80, "layout");
_Static_assert(sizeof(struct file_message) == 792, "layout");
