/*
 * One perf event, opened on every CPU for the targets, those to come included (see reach.h), or for
 * the whole machine. All that happens on a CPU goes to that CPU's ring.
 */
#pragma once

#include "perf/aux_ring.h"
#include "perf/record.h"
#include "record/perf/reach.h"
#include "record/source/source.h"

struct perf_set_options {
    const char *what; /* for messages: "Intel PT" */
    /*
     * The set adds inheritance, watermarks, the TID, TIME and IDENTIFIER fields, and the
     * recording's clock unless another is given.
     */
    struct perf_event_attr attr;
    /* Without one of these three, the set chooses its reach; with an AUX ring, REACH_THREADS. */
    bool machine_wide;
    const char *cgroup_directory; /* borrowed for as long as the set lives */
    uint32_t only_pid; /* if not 0, that process in place of the targets; no exec enables it */
    bool wake;         /* wake the recorder at attr.wakeup_watermark, or else a quarter of a ring */
    /* Powers of two. Where memory is short they are halved, with a remark. */
    uint64_t data_bytes;
    uint64_t aux_bytes;          /* 0 for no AUX ring */
    uint64_t aux_fallback_bytes; /* if not 0, the next size to try */
    bool aux_overwrite;
};

struct perf_cpu {
    uint16_t number;
    VEC(int) fds;    /* the first one owns the rings */
    bool has_anchor; /* and does nothing else, as targets come and go: it is never enabled */
    struct perf_ring ring;
    struct aux_ring aux;
    uint64_t lost_count;    /* of the records that were reported lost so far */
    uint64_t closed_count;  /* of the records lost by events that are closed by now */
    uint64_t pending_count; /* the part of lost_count whose PERF_RECORD_LOST is still to come */
    uint64_t last_time_ns;  /* of the latest record, or of the enabling */
    struct {
        uint32_t tid;
        uint64_t id;
        uint64_t dropped_id;
    } run; /* the latest consecutive records of one thread */
};

struct perf_set {
    const struct source_context *context;
    struct perf_event_attr attr; /* as the kernel accepted it */
    uint32_t only_pid;           /* as in the options */
    const char *what;            /* likewise */
    enum perf_reach reach;
    const char *cgroup_directory; /* for REACH_CGROUP */
    bool is_enabled;
    bool has_missed_entrants; /* and the user has been told */
    VEC(struct perf_cpu) cpus;
    uint64_t first_late_id; /* of the events on threads that appeared while opening; 0 if none */
};

/* The events start disabled. A failure leaves nothing to close. */
int perf_set_open(struct perf_set *set, const struct source_context *context,
                  const struct perf_set_options *options, struct error *error);
void perf_set_close(struct perf_set *set);
/*
 * Reaches the processes that have entered, and a new cgroup. Events on threads stay with those that
 * have left, as others may have inherited them.
 */
void perf_set_retarget(struct perf_set *set, const struct target_change *change);
/* Closes all events on threads and opens them anew, on those processes alone. The rings stay. */
void perf_set_reopen(struct perf_set *set, const struct id_list *pids);
/* Has the copier empty the rings when their reader is late. See struct copied_ring. */
void perf_set_add_to_copier(const struct perf_set *set, bool is_rationed);

/* Enables the events, except those on a launched command, which its exec enables. */
int perf_set_start(struct perf_set *set, struct error *error);
/* When it returns, nothing more is written and every AUX head is up to date. */
void perf_set_disable(struct perf_set *set);
/* Its quick half: one ioctl for each event, from those of `first_cpu` on, or CPU_UNKNOWN. */
void perf_set_freeze(struct perf_set *set, uint16_t first_cpu);
/* The other half, for the events of threads that were being created meanwhile. */
void perf_set_catch_new_threads(struct perf_set *set);
void perf_cpu_disable(const struct perf_cpu *cpu);
/* 0 or a negative errno. */
int perf_cpu_enable(const struct perf_cpu *cpu);
/* While paused, records count as lost. Unlike disabling, it is one call for any number of threads.
 */
void perf_cpu_set_paused(const struct perf_cpu *cpu, bool paused);

/*
 * The next record of the batch that perf_ring_begin started on `cpu`, valid until the next call,
 * with its CPU filled in and its time on the recording's clock. For PERF_RECORD_LOST, which dates
 * the end of the loss, `cpu->last_time_ns` is still its start. Any switch is a PERF_RECORD_SWITCH.
 */
bool perf_set_next(const struct perf_set *set, struct perf_cpu *cpu, struct perf_record *record);

/*
 * The kernel reports a loss only with the next record that fits. After a batch, this counts the
 * records lost since `cpu->last_time_ns`. None is counted twice. Where the kernel cannot tell, a
 * ring that ended full counts one.
 */
uint64_t perf_set_unreported_loss(const struct perf_set *set, struct perf_cpu *cpu);
