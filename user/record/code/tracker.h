/*
 * Follows what code the traced processes have mapped. Opens each file while it can still be
 * reached, and writes EVENT_MAP and the modules to the capture. For one thread at a time.
 */
#pragma once

#include "base/id_list.h"
#include "capture/writer.h"
#include "runtimes/reader.h"
#include "symbols/module.h"

/* An executable mapping, as perf or /proc reports it. */
struct code_mapping {
    uint64_t time_ns;
    uint32_t pid;
    uint64_t address;
    uint64_t size_bytes;
    uint64_t offset;
    const char *path;         /* as the kernel gives it: "[vdso]", "//anon", "... (deleted)" */
    struct build_id build_id; /* where the kernel gave one, */
    uint64_t inode;           /* else these, or 0 */
    uint32_t device_major;
    uint32_t device_minor;
    bool is_remapped; /* it is an anonymous copy of that file's code, where no uprobe can go */
};

struct code_tracker;

/* Both are borrowed. */
struct code_tracker *code_tracker_new(struct capture_writer *capture,
                                      const struct notifier *notifier);
void code_tracker_free(struct code_tracker *tracker);

/* Follows a process, from its /proc maps on. Call it once mapping records flow. */
void code_tracker_follow(struct code_tracker *tracker, uint32_t pid);
/* The same, but reads them at its first stack or fork, unless its code is to be kept. */
void code_tracker_follow_lazily(struct code_tracker *tracker, uint32_t pid);
/* Follows a process that is held before its exec, leaving out the code that it is about to drop. */
void code_tracker_follow_from_exec(struct code_tracker *tracker, uint32_t pid);
/* Follows from now on, too, the processes that followed ones create. */
void code_tracker_follow_children(struct code_tracker *tracker);
/* The process runs on, and is no target from that time on. */
void code_tracker_unfollow(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns);

/* The followed processes are the targets. UINT64_MAX asks about the latest record's time. */
bool code_tracker_is_target(const struct code_tracker *tracker, uint32_t pid, uint64_t time_ns);
/* Appends those that have not ended, in no order. There are none until the sideband has started. */
void code_tracker_list_targets(const struct code_tracker *tracker, struct id_list *pids);

/* These take the records of any process, in time order. Only followed ones get files opened. */
void code_tracker_map(struct code_tracker *tracker, const struct code_mapping *mapping);
void code_tracker_fork(struct code_tracker *tracker, uint32_t parent_pid, uint32_t child_pid,
                       uint64_t time_ns);
void code_tracker_exec(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns);
void code_tracker_exit(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns);
/* Says that records were lost in that period. Call it before any stack from after its start. */
void code_tracker_lose(struct code_tracker *tracker, uint64_t start_ns, uint64_t end_ns);
/* Reads /proc maps again for each target that a loss has left in doubt. */
void code_tracker_recover(struct code_tracker *tracker);

/* Says that the stacks from before that time have come. What later ones may need is then kept. */
void code_tracker_note_drained(struct code_tracker *tracker, uint64_t time_ns);

/*
 * Hears what happens to the targets, in time order, as the sideband starts or is drained. Each
 * function may be NULL, and must not call the tracker back.
 */
struct target_listener {
    /*
     * A new target, forked by `parent_pid` and with its mappings. If that is 0 it was found
     * running, at the start or as it entered the cgroup, and no on_mapping tells what it has mapped
     * so far.
     */
    void (*on_process)(void *context, uint32_t pid, uint32_t parent_pid, uint64_t time_ns);
    void (*on_exec)(void *context, uint32_t pid, uint64_t time_ns);
    void (*on_mapping)(void *context, const struct code_mapping *mapping);
    /* It has exited or left the cgroup. An exit may be told 100 ms late, or 1 s after a loss. */
    void (*on_end)(void *context, uint32_t pid);
    void (*on_loss)(void *context); /* any of the above may have been missed */
    void *context;
};

void code_tracker_listen(struct code_tracker *tracker, struct target_listener listener);

/*
 * Hears when a runtime's reader has attached to a process, target or not, and when that process has
 * exec'd or ended. It is told at once of those that are attached already. It must not call back.
 */
struct runtime_listener {
    void (*on_attach)(void *context, enum runtime_id runtime,
                      const struct runtime_process *process);
    void (*on_end)(void *context, enum runtime_id runtime, const struct runtime_process *process);
    void *context;
};

void code_tracker_listen_to_runtimes(struct code_tracker *tracker,
                                     struct runtime_listener listener);
/* Removes the listeners of both kinds with that context. */
void code_tracker_unlisten(struct code_tracker *tracker, const void *context);

/*
 * These turn addresses into locations, and remember them so that their names are saved. A process
 * that is not followed yet is from then on, but without EVENT_MAP. The mappings are those of
 * `time_ns`, which may lie up to two seconds before the latest record or drain. Where they are not
 * known for that moment, a location has no module.
 */
struct unwind_result code_tracker_unwind(struct code_tracker *tracker,
                                         const struct thread_stack *stack, struct location *frames,
                                         size_t capacity);
struct location code_tracker_locate(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns,
                                    uint64_t address);
/* A kernel stack, innermost first. Return addresses are moved back into their call. */
void code_tracker_locate_kernel(struct code_tracker *tracker, const uint64_t *addresses,
                                size_t count, struct location *frames);
/* The module that those frames refer to, borrowed for as long as the tracker lives. */
struct module *code_tracker_kernel(struct code_tracker *tracker);

/*
 * Announces that the save will be `with_code`. Files that have long been out of use are closed
 * before the save; with this, their code is written first.
 */
void code_tracker_keep_code(struct code_tracker *tracker);
/* Writes EVENT_MAP again for all that targets have mapped, or had a moment ago. */
void code_tracker_write_mappings(struct code_tracker *tracker);
/* Appends the names that the capture needs; `with_code` adds every symbol and the code, for PT. */
void code_tracker_save(struct code_tracker *tracker, bool with_code);
