/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the BPF programs and user/record/ share: settings, ring layout and records.
 *
 * Records travel through rings in a mapped array rather than a BPF ring buffer, whose lock costs
 * as much as the rest of a program. Each CPU has a few of these per-CPU rings. A program takes the
 * first ring that is not busy, so one that interrupts or preempts another never shares a ring with
 * it. That makes a ring single-writer and ordered by time, with no atomic instruction.
 */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define RINGS_PER_CPU 3
#define SCRATCHES_PER_CPU 2 /* for stacks; a tick may interrupt a copy */
#define SEGMENT_WORDS 512
#define PIECE_SEGMENTS 128 /* in each of the maps that make up the rings */
#define RECORD_MAX_WORDS 16
#define PID_LIMIT (1U << 22)
#define RECORD_FOREIGN_ID_BASE (1U << 30)
#define SYSCALL_TABLE_SIZE 512
#define RECORD_SYSCALL_ARGS 4
#define COMM_BYTES 16
#define SYSCALL_TRIGGERS 8
#define MAX_WATCHES 16384
#define LAST_EPOCH 63
#define SOFTIRQ_SOURCES 10
#define DEVICE_SOURCES 4
#define INTERRUPT_SOURCES (SOFTIRQ_SOURCES + 2 + DEVICE_SOURCES)

/* See identity.h. Bits 0-21: the root-namespace tid. Bits 32-63: the id. The idle task is 0. */
typedef __u64 identity_t;

struct trigger_setting {
    __u64 threshold_ns; /* 0 if it is not set */
    __u32 index;        /* identifies the trigger in a trigger_message */
    __u32 number;       /* a syscall trigger's x86-64 number */
    __u32 i386_number;
};

/* The settings that both skeletons take. */
struct common_settings {
    __u64 message_ring_bytes;
    __u32 pid_namespace; /* the inode number of the tracer's PID namespace */
    __u32 tracer_pid;
};

/* See enum target_scope. */
enum kernel_scope {
    KERNEL_SCOPE_PROCESSES,
    KERNEL_SCOPE_TREES,
    KERNEL_SCOPE_CGROUP,
    KERNEL_SCOPE_MACHINE,
};

/* Fixed before the programs are loaded, so that the verifier drops what is not needed. */
struct kernel_settings {
    __u32 launched_pid;      /* becomes a target at its exec; or 0 */
    __u16 scope;             /* enum kernel_scope */
    __u16 cgroup_hierarchy;  /* of the targets' cgroup; 0 for v2 */
    __u64 long_wait_ns;      /* a wait this long gets a stack and evidence */
    __u64 waker_life_ns;     /* a waker is watched for so long after it last ended a long wait */
    __u64 callee_wait_ns;    /* a process that a request waits for so long is a callee */
    __u64 describe_every_ns; /* a socket in use is described again after so long; or 0 */
    __u32 socket_salt;
    __u32 signal_vector_bytes; /* see signal_frame_vector_bytes */
    __u8 follows_sockets;
    __u8 infers_requests; /* else the sockets that targets have accepted are left out */
    __u8 has_socket_tracepoints;
    struct trigger_setting request_trigger;
    struct trigger_setting stall_trigger;
    struct trigger_setting crash_trigger;
    struct trigger_setting syscall_triggers[SYSCALL_TRIGGERS]; /* those that are set come first */
    __u8 wait_stacks;                                          /* copy the targets' stacks */
    __u8 other_stacks;     /* copy the stacks of threads that keep targets waiting */
    __u8 sample_targets;   /* copy a running target's stack at every tick */
    __u8 reads_arguments;  /* send them at each exec, and the first with each user stack */
    __u8 switch_has_state; /* sched_switch has the prev_state argument */
    __u8 waits_only;       /* syscalls are named at switches: see saved_calls.h */
    __u8 sees_resume;      /* a program runs in each task as it gets its CPU back */
    __u8 getrq_has_queue;  /* as its first argument */
    __u8 rq_issue_has_queue;
    __u8 dirty_pause_has_levels; /* balance_dirty_pages has them as arguments */
    __u8 has_dirty_bytes;        /* vm.dirty_bytes is set, and not vm.dirty_ratio */
    __u8 syscall_arg_counts[SYSCALL_TABLE_SIZE];
    __u8 syscall_takes_fd[SYSCALL_TABLE_SIZE]; /* its first argument is a descriptor */
};

/* A record that starts in a segment ends in it too, running over into the spare words. */
struct ring_segment {
    __u64 words[SEGMENT_WORDS + RECORD_MAX_WORDS];
};

struct cpu_ring {
    __u64 head_words; /* ever growing; written by BPF */
    __u64 tail_words; /* written by the reader */
    __u64 size_words; /* a power of two */
    __u32 first_segment;
    __u32 busy;
    __u64 lost_count; /* records dropped since the last one that fitted */
    __u64 lost_since_ns;
};

enum record_context {
    RECORD_CONTEXT_TASK,
    RECORD_CONTEXT_IRQ,
    RECORD_CONTEXT_SOFTIRQ,
    RECORD_CONTEXT_TIMER,
    RECORD_CONTEXT_IPI,
};

/* An interrupt being served. */
struct interrupt {
    __u16 context; /* enum record_context; TASK if there is none */
    __u16 number;
};

struct interrupt_level {
    struct interrupt serving;
    __u64 since_ns; /* 0 if it is not being timed */
    __u64 nested_ns;
};

/* A burst that is being summed. See bursts.h. */
struct burst_sum {
    __u32 tid; /* the faulting thread, in a burst of faults */
    union {
        __u32 compaction_us;     /* likewise */
        struct interrupt source; /* in a burst of interrupts */
    };
    __u64 start_ns; /* 0 if it is empty */
    __u64 end_ns;
    __u64 busy_ns;
    __u32 count;
    __u16 major_count;
    __u16 reclaim_count;
};

/* The syscall that a target is in, and the fault that a watched thread is in. */
struct open_call {
    __u64 long_wait_since_ns; /* the start of its last long wait, or 0 */
    __u64 waited_ns;          /* the sum of its waits since that one */
    __u64 fault_since_ns;     /* the start of the fault in progress, or 0 */
    __u64 start_ns;
    __u32 number;      /* the syscall, with RECORD_SYSCALL_I386 */
    __u32 fingerprint; /* this and `fd` are kept only by saved_calls.h */
    __u32 fd;
    __u8 is_open;
    __u8 was_uninterruptible;
    __u8 is_reclaiming; /* fault_since_ns times reclaim outside any fault */
};

/* The state of the CPU quota when a runnable wait began. The pointers are only ever read with
 * bpf_probe_read_kernel. */
struct quota_reading {
    const struct cfs_rq *queue;      /* NULL if no quota can hold the task */
    const struct task_group *holder; /* the cgroup whose quota had run out, or NULL */
    __u64 held_ns;
};

/* The latest freeze of one cgroup v1 freezer. See freezers.h. */
struct followed_freezer {
    __u64 address;
    __u64 frozen_ns; /* 0 if there was none */
    __u64 thawed_ns; /* 0 while it lasts */
    __u32 by_tid;    /* 0 if unknown */
};

/* What a cgroup v1 freezer can do, or has done, to a waiting thread. See freezers.h. */
enum freeze_phase {
    FREEZE_NOT_APPLICABLE,
    FREEZE_POSSIBLE, /* it sleeps, and can be frozen with no event */
    FREEZE_ENTERED,  /* it left its CPU frozen, and no record has yet said by whom */
    FREEZE_REPORTED,
};

/* The current wait of a watched thread. See waits.h. */
struct watch {
    __u64 off_since_ns; /* 0 while it runs */
    __u64 queued_since_ns;
    __u64 stalled_since_ns; /* since when it has had work to do; or 0 */
    struct open_call call;
    struct quota_reading quota;
    __u64 thawed_ns;       /* the end of the last v1 freeze that was reported for it */
    __u64 run_delay_ns;    /* the kernel's sum of its waits for a CPU, at the switch-out */
    __u64 needed_ns;       /* when a waker last ended a long wait of a thread nearer to a target */
    __u32 migration_count; /* the kernel's, at the switch-out */
    __u32 queued_cpu;
    __u8 is_queued;
    __u8 is_being_woken; /* sched_waking has come since the switch-out */
    __u8 freeze_phase;   /* enum freeze_phase */
    __u8 has_parked_stack;
    __u8 holds_request; /* see struct cpu_state */
    __u8 distance;      /* in wake-ups, from a target */
};

/* The running task's priority, as last seen. See priorities.h. */
struct priority_reading {
    __u64 time_ns;
    __u32 tid;
    __s16 priority;
    __u8 policy;
    __u8 epoch;
};

/* The disk requests that a CPU has seen lately. See disks.bpf.c. */
struct disk_ration {
    __u64 switched_ns; /* the start of the sched slice that own_count is of */
    __u64 period;
    __u32 own_count;
    __u32 count;
};

/* A moment at which a limit on I/O showed. See io_limits.h. */
struct io_hold {
    __u64 key;
    __u64 at_ns;
    __u64 css; /* these three as for send_limit */
    __u64 limit;
    __u64 value;
};

/* What has just been put into a socket. See sockets.h. */
enum delivery {
    DELIVERY_NONE,
    DELIVERY_REQUEST,
    DELIVERY_LOCAL_ANSWER, /* the running task has sent it */
};

struct cpu_state {
    struct cpu_ring rings[RINGS_PER_CPU];
    __u64 no_ring_count; /* records lost because every ring was busy */
    __u64 lost_messages;
    __s64 waiting;         /* watched threads on its run queue */
    struct open_call call; /* of the running task */
    __u64 runs_watched;
    __u64 stolen_ns;          /* the CPU's total steal time at the last switch */
    __u64 switched_ns;        /* the time of the last reported switch */
    __u64 switched_to;        /* the address of the task that got the CPU then */
    __u64 first_call_ns;      /* the first syscall event since then, or 0 */
    __u64 stack_due_since_ns; /* the start of a long wait whose user stack on_resume is to send */
    __u64 first_scratch;      /* its entries in stack_scratches; beyond them if it has none */
    __u64 ticked_io;          /* the tid of the last target at a tick, and its count of I/O then */
    __u64 delivered_ns;
    __u32 delivery;      /* enum delivery */
    __u32 holds_request; /* the running task has read one, and written no reply since */
    struct priority_reading priority;
    struct interrupt_level hard;
    struct interrupt_level soft;
    struct burst_sum faults; /* of the running task */
    struct burst_sum interrupts[INTERRUPT_SOURCES];
    struct disk_ration disk_ration;
} __attribute__((aligned(128)));

enum record_kind {
    RECORD_SYSCALL_ENTER,
    RECORD_SYSCALL_EXIT,
    RECORD_SWITCH,
    RECORD_WAKING,
    RECORD_WAKEUP,
    RECORD_MIGRATE,
    RECORD_TASK,
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_EXIT,
    RECORD_RENAME,
    RECORD_LOST,
    RECORD_FAULTS,
    RECORD_INTERRUPTS,
    RECORD_STEAL,
    RECORD_THROTTLE,
    RECORD_PRIORITY,
    RECORD_STOP,
    RECORD_THAW,
    RECORD_RECOVERED_WAKEUP,
    RECORD_RECOVERED_SWITCH_IN,
    RECORD_SYSCALL_WAITS,
    RECORD_SYSCALL_WAITS_AGAIN,
    RECORD_LIMIT,
    RECORD_DISK_REQUEST,
    RECORD_SOCKET, /* sockets.h has these four */
    RECORD_TRANSFER,
    RECORD_RETRANSMIT,
    RECORD_ACCEPT_QUEUE_FULL,
};

/* Each record starts with a stamp: the low 48 bits of CLOCK_MONOTONIC, its words, its kind. */
#define STAMP_TIME_SHIFT 16
#define STAMP_WORDS_SHIFT 8

/* Set in the number of a 32-bit syscall. */
#define RECORD_SYSCALL_I386 (1U << 31)

/* An entry is cut short after the arguments that the call takes. Also RECORD_SYSCALL_WAITS. */
struct record_syscall_enter {
    __u64 stamp;
    __u32 tid;
    __u32 number;
    __u64 args[RECORD_SYSCALL_ARGS];
};

struct record_syscall_exit {
    __u64 stamp;
    __u32 tid;
    __u32 number;
    __s64 result;
};

enum record_switch_flags {
    RECORD_SWITCH_PREEMPT = 1 << 0,
    RECORD_SWITCH_IO_WAIT = 1 << 1,
    RECORD_SWITCH_REFAULT = 1 << 2,
};

struct record_switch {
    __u64 stamp;
    __u32 tid;
    __u32 next_tid;
    __u16 state; /* the kernel's raw bits */
    __u8 flags;  /* enum record_switch_flags */
    __u8 next_policy;
    __s16 priority;
    __s16 next_priority;
};

struct record_waking {
    __u64 stamp;
    __u32 tid;
    __u32 waker_tid;
    struct interrupt interrupt;
    __u32 unused;
};

/* RECORD_WAKEUP and RECORD_MIGRATE; RECORD_EXIT has no CPU. */
struct record_placement {
    __u64 stamp;
    __u32 tid;
    __u32 cpu;
};

enum record_task_flags {
    RECORD_TASK_TARGET = 1 << 0,
    RECORD_TASK_KERNEL_THREAD = 1 << 1,
    RECORD_TASK_HAS_STATE = 1 << 2, /* `state`, `cpu` and ON_CPU are as found at attach */
    RECORD_TASK_ON_CPU = 1 << 3,
    RECORD_TASK_TRACER = 1 << 4,
    RECORD_TASK_WAITS_ONLY = 1 << 5,
    RECORD_TASK_OUTSIDE = 1 << 6,
    RECORD_TASK_LAUNCHED = 1 << 7,
};

/* RECORD_TASK, RECORD_FORK, RECORD_EXEC and RECORD_RENAME. */
struct record_task {
    __u64 stamp;
    __u32 tid;
    __u32 pid;
    __u32 other_tid; /* a fork's parent, an exec's former tid */
    __u16 flags;     /* enum record_task_flags */
    __u16 state;
    __u32 cpu;
    __u32 syscall_plus_one; /* the syscall that it slept in at attach; or 0 */
    __u32 quota_groups[2];  /* see struct thread */
    char comm[COMM_BYTES];
    __u64 cgroup; /* see cgroup_keys.h */
};

/* RECORD_FAULTS and RECORD_INTERRUPTS. */
struct record_burst {
    __u64 stamp;
    struct burst_sum sum;
    char name[24]; /* of a device's handler */
};

enum record_disk_flags {
    RECORD_DISK_WRITES = 1 << 0,
    RECORD_DISK_NO_DATA = 1 << 1,
    RECORD_DISK_FLUSHES = 1 << 2,
    RECORD_DISK_BY_KERNEL = 1 << 3,
    RECORD_DISK_WAS_HELD = 1 << 4,
};

#define DISK_NAMES_BYTES 80

/* Stamped with its completion, and cut short after the names. See EVENT_DISK_REQUEST. */
struct record_disk_request {
    __u64 stamp;
    __u32 tid;
    __u32 dirtier_tid;
    __u64 age_ns;
    __u64 queue_ns;
    __u32 size_bytes;
    __u32 device;
    __u32 weight;
    __u32 flags; /* enum record_disk_flags */
    char names[DISK_NAMES_BYTES];
};

struct record_steal {
    __u64 stamp;
    __u64 no_tid;
    __u64 stolen_ns;
};

struct record_limit {
    __u64 stamp;
    __u32 tid;
    __u32 group;
    __u64 since_ns;
    __u64 until_ns;
    __u64 value;
    __u32 device;
    __u16 setting; /* enum limit_setting */
    __u16 effect;  /* enum limit_effect */
};

/*
 * The next records are written after the fact, so their events take the time `at_ns`, not the
 * stamp.
 */

struct record_throttle {
    __u64 stamp;
    __u32 tid;
    __u32 group;
    __u64 at_ns;
    __u64 throttled_ns;
    __u64 quota_ns;
    __u64 period_ns;
};

struct record_priority {
    __u64 stamp;
    __u32 tid;
    __s16 priority;
    __u16 policy;
    __u64 at_ns;
};

enum record_stop_kind {
    RECORD_STOP_SIGNAL,
    RECORD_STOP_PTRACE,
    RECORD_STOP_FREEZER,
};

struct stop_origin {
    __u32 by_tid; /* 0 if unknown */
    __u16 kind;   /* enum record_stop_kind */
    __u16 signal;
};

struct record_stop {
    __u64 stamp;
    __u64 tid;
    __u64 at_ns;
    struct stop_origin origin;
};

/* RECORD_THAW, RECORD_RECOVERED_WAKEUP and RECORD_RECOVERED_SWITCH_IN. */
struct record_moment {
    __u64 stamp;
    __u64 tid;
    __u64 at_ns;
};

/* Stamped with the end of the loss. */
struct record_lost {
    __u64 stamp;
    __u64 since_ns;
    __u64 count;
};

#define RECORD_WORDS(type) (sizeof(type) / sizeof(__u64))

_Static_assert(sizeof(struct record_syscall_enter) == 48, "layout");
_Static_assert(sizeof(struct record_syscall_exit) == 24, "layout");
_Static_assert(sizeof(struct record_switch) == 24, "layout");
_Static_assert(sizeof(struct record_waking) == 24, "layout");
_Static_assert(sizeof(struct record_placement) == 16, "layout");
_Static_assert(sizeof(struct record_task) == 64, "layout");
_Static_assert(sizeof(struct record_burst) == 72, "layout");
_Static_assert(sizeof(struct record_steal) == 24, "layout");
_Static_assert(sizeof(struct record_limit) == 48, "layout");
_Static_assert(RECORD_WORDS(struct record_disk_request) == RECORD_MAX_WORDS, "layout");
_Static_assert(sizeof(struct record_throttle) == 48, "layout");
_Static_assert(sizeof(struct record_priority) == 24, "layout");
_Static_assert(sizeof(struct record_stop) == 32, "layout");
_Static_assert(sizeof(struct record_moment) == 24, "layout");
_Static_assert(sizeof(struct record_lost) == 24, "layout");
