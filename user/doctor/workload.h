/*
 * The process that a part of the PT self-test records, and the answer that must come out.
 *
 * Its threads run known_calls.h. Those that are older than the recording wait at a gate; the first
 * starts the others. When all have done their actions, the first says so, and waits to be killed.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define WORKLOAD_THREAD_LIMIT 4
/* The ids in an answer: the process has the first, and each further thread the next. */
#define WORKLOAD_FIRST_TID 100
/* Where a part has a trigger, it is this syscall, and known_trigger is called right after it. */
#define WORKLOAD_TRIGGER_SYSCALL "getuid"
#define WORKLOAD_PATIENCE_NS (30 * NS_PER_S)

struct pt_part {
    const char *name;
    uint32_t threads;
    uint32_t older_threads; /* than the recording */
    uint32_t actions;       /* of each, besides those that keep them in step */
    uint32_t hop_period;    /* a thread moves to the other CPU after so many; or 0 */
    uint64_t ring_bytes;    /* too few for the actions; or 0 for the default */
    bool has_trigger;       /* halfway; the threads then wait at a second gate, and go on */
    bool wants_kernel;
};

#define PT_PARTS 5
extern const struct pt_part PT_PART_TABLE[PT_PARTS];

struct pt_workload;

/* Returns once the older threads are at the gate. */
int workload_start(const struct pt_part *part, struct pt_workload **out, struct error *error);
/* Kills the process. Takes NULL. */
void workload_free(struct pt_workload *workload);

/* Of each thread, and then zeros. The first is the pid. */
void workload_tids(const struct pt_workload *workload, uint32_t tids[WORKLOAD_THREAD_LIMIT]);
/* Whether it has two CPUs to use. */
bool workload_can_migrate(void);
void workload_open_gate(struct pt_workload *workload);
/* Becomes readable when all is done. */
int workload_done_fd(const struct pt_workload *workload);
/* Fails if it is not done by then. */
int workload_wait(const struct pt_workload *workload, uint64_t timeout_ns, struct error *error);
/* The text that answer.h reads. `kernel` says whether syscalls were recorded. */
void workload_write_answer(const struct pt_workload *workload, bool kernel, struct buffer *text);

/* Runs every part within this process, with its gates open, for a generator of PT to step. */
int workload_rehearse(struct error *error);
