/* A source of recorded data, as the recorder's loop sees it. All calls come from one thread. */
#pragma once

#include "record/code/tracker.h"
#include "record/source/alarm.h"
#include "record/source/copier.h"
#include "record/target/target.h"

/* What every source is given. It outlives them. */
struct source_context {
    struct source *sideband; /* drain it before unwinding a stack newer than its last drain */
    struct source *probes;   /* NULL without --probe, or a --request on code */
    struct source *identity; /* there from the start on; see record/identity/source.h */
    struct alarm *alarm;     /* NULL but in the flight recorder */
    struct copier *copier;   /* give it each ring that a starved reader would let overflow */
    const struct target *target;
    struct capture_writer *capture;
    struct code_tracker *code;
    const struct notifier *notifier;
    int epoll_fd;            /* add descriptors with EPOLLET to be drained before the next tick */
    int64_t clock_offset_ns; /* add to every stamp of the kernel's; see clock_namespace_offset_ns */
    uint64_t pt_locked_bytes; /* on each CPU */
    bool has_sample_filter;
    int sample_filter_fd; /* a BPF program that lets only the targets' samples be taken */
};

/* What has happened to the targets, other than forks and exits. See target_has_entrants. */
struct target_change {
    struct id_list entered;
    struct id_list left;
    bool is_new_cgroup; /* it was removed and made again, and the target has its new id */
};

struct source;

struct source_ops {
    /* Arms it. For a launched command, data flows from its exec on. */
    int (*start)(struct source *source, struct error *error);
    /* Moves what is ready into the capture; called every 50 ms, unless starved. */
    void (*drain)(struct source *source);
    /* Ends the flow as quickly as it can. Every source is stopped before any is finished. */
    void (*stop)(struct source *source);
    /* Moves all that remains into the capture. */
    void (*finish)(struct source *source);
    void (*free)(struct source *source);
    /* Tells the user of data missing since `since_ns` that no EVENT_LOST counts. May be NULL. */
    void (*remark)(struct source *source, uint64_t since_ns);
    /* Extends or ends its hold on those processes. May be NULL. */
    void (*retarget)(struct source *source, const struct target_change *change);
    /* Appends the processes that it takes for targets, ended ones too. May be NULL. */
    void (*list_targets)(struct source *source, struct id_list *pids);
    /* The probes' source only: the ip to unwind from, for a thread that may be in a uprobe. */
    uint64_t (*true_ip)(struct source *source, uint32_t pid, uint32_t tid, uint64_t time_ns,
                        const struct unwind_registers *registers);

    /* The rest are for the flight recorder, and may be NULL. */

    /*
     * Stops the flow at once, until the next start; first on the trigger's CPU, unless that is
     * CPU_UNKNOWN. Called from the alarm's thread.
     */
    void (*freeze)(struct source *source, uint16_t first_cpu);
    /* Switches its triggers, which begin switched off. They report to the alarm when drained. */
    void (*set_armed)(struct source *source, bool armed);
    /* Comes just before a launched command is released, and may follow it through its exec. */
    void (*launch)(struct source *source);
    /* Describes the threads as they are now, which the next drain moves into the capture. */
    void (*snapshot_tasks)(struct source *source);
    /* Follows a drain, and adds the losses that no later record has told of yet. */
    void (*report_pending_losses)(struct source *source);
};

/* The first member of each kind of source. */
struct source {
    const struct source_ops *ops;
};
