/*
 * What to trace: running processes, a command that we launch, a cgroup or the machine. Once the
 * sources have started, the code tracker knows which processes that means; see code/tracker.h.
 */
#pragma once

#include "base/map.h"
#include "record/target/cgroup_names.h"
#include "record/target/login.h"
#include "record/target/processes.h"

enum target_scope {
    TARGET_PROCESSES, /* those that were named or launched, and no others */
    TARGET_TREES,     /* those and their descendants, present and future */
    TARGET_CGROUP,    /* whichever are in a cgroup or below it */
    TARGET_MACHINE,   /* all in our PID namespace */
};

/* Start from TARGET_NONE. The tracer itself and kernel threads are targets in no scope. */
struct target {
    enum target_scope scope;
    struct id_list pids; /* those that were named or launched, then all others found at attach */
    VEC(int) pid_fds;    /* of the former; readable once that process has ended */
    struct cgroup_ref cgroup; /* its id changes if it is removed and made again */
    _Atomic bool is_outlived; /* the former have ended, and a descendant has not */
    bool launched;            /* pids has our child, held just before its exec */
    bool is_released;
    const char *command;
    char *const *argv; /* the command with its arguments; borrowed */
    char *program;     /* the file that `command` names */
    struct login user; /* whom the command runs as */
    int child_fd;      /* a socket to the held child */
};

#define TARGET_NONE ((struct target){.scope = TARGET_TREES, .child_fd = -1})

/*
 * Each id is a process, or any of its threads. As long as one of them runs, those that have exited
 * get a remark and no error.
 */
int target_attach(struct target *target, const struct id_list *ids, const struct notifier *notifier,
                  struct error *error);
/* See cgroup_resolve for the names. */
int target_attach_cgroup(struct target *target, const char *name, struct error *error);
int target_attach_machine(struct target *target, struct error *error);

/* Forks a child that waits for target_release. `user` may be NULL. `argv` is borrowed. */
int target_launch(struct target *target, char *const *argv, const char *user, struct error *error);
/* Whether a launched command will get other ids or capabilities from its file. */
bool target_gains_rights(const struct target *target);
/* The first half of target_release, which must follow: it does not wait for the exec. */
void target_let_go(const struct target *target);
/* Lets a launched command run, and fails if it could not be executed. */
int target_release(struct target *target, struct error *error);

/* Whether a process can become a target other than by a target's fork. */
static inline bool target_has_entrants(const struct target *target)
{
    return target->scope == TARGET_CGROUP || target->scope == TARGET_MACHINE;
}

/* Whether the user named or launched that very process. */
bool target_names(const struct target *target, uint32_t pid);
/*
 * Fills an empty list with the processes that are targets now, from /proc or the cgroup's files.
 * That misses a descendant that was born and orphaned since the attach. Those in the set `known`,
 * which may be NULL, are spared a check.
 */
void target_list_processes(const struct target *target, const struct map *known,
                           struct id_list *pids);

/* Whether all that were named or launched have. Never so for a cgroup or the machine. */
bool target_has_ended(const struct target *target);
/* The same, but waits a moment for an exit that is under way. */
bool target_is_ending(const struct target *target);
/* A descriptor that becomes readable when the process ends. -1 and errno, ESRCH if it has. */
int target_watch_process(uint32_t pid);
bool target_watch_has_fired(int fd);
/* Waits for a launched command, and gives its status as a shell would. 0 if we attached. */
int target_wait(struct target *target);
/* A command that was never released exits without having run. */
void target_fini(struct target *target);
