/*
 * Takes a launched command through its exec and the dynamic loader, a syscall at a time, as that
 * is the only way to learn where its code lies before it runs. It writes nothing to the command,
 * so the kernel lets it run on unharmed if we die.
 */
#pragma once

#include "record/target/target.h"

/*
 * Lets the command go, and calls `is_done` whenever it may have mapped code, until that gives true
 * or the loader has finished. target_release must follow. 0, or the negative errno of ptrace.
 */
int loader_steps_follow(const struct target *target, bool (*is_done)(void *context), void *context);
