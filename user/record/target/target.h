/* The processes to trace: running ones, or a command that we launch. */
#pragma once

#include "record/target/login.h"

/* Start from TARGET_NONE. */
struct target {
    VEC(uint32_t) pids; /* processes, in our PID namespace */
    bool launched;      /* our child, held just before its exec; its children are targets too */
    VEC(int) pid_fds;   /* readable once that process has ended */
    const char *command;
    char *program;     /* the file that `command` names */
    struct login user; /* whom the command runs as */
    int child_fd;      /* a socket to the held child */
};

#define TARGET_NONE ((struct target){.child_fd = -1})

/* `id` is a process, or any of its threads. */
int target_attach(struct target *target, uint32_t id, struct error *error);

/* Forks a child that waits for target_release. `user` may be NULL. `argv` is borrowed. */
int target_launch(struct target *target, char *const *argv, const char *user, struct error *error);
/* Whether a launched command will get other ids or capabilities from its file. */
bool target_gains_rights(const struct target *target);
/* The first half of target_release, which must follow: it does not wait for the exec. */
void target_let_go(const struct target *target);
/* Lets a launched command run, and fails if it could not be executed. */
int target_release(struct target *target, struct error *error);

bool target_has_ended(const struct target *target);
/* The same, but waits a moment for an exit that is under way. */
bool target_is_ending(const struct target *target);
/* Waits for a launched command, and gives its status as a shell would. 0 if we attached. */
int target_wait(struct target *target);
/* A command that was never released exits without having run. */
void target_fini(struct target *target);
