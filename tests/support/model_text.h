/* Parts of a model as short text, so that a test can state all of one in a line. */
#pragma once

#include "tests/support/events.h"

/*
 * Each interval as its start, a letter and flags, then the end: "100 run? 200 S 310 wait 900".
 * "wait" is runnable, "preempted" too, "-" is unknown, "lost" too; "?" marks an open start, and
 * "dead" follows the end of a thread that died.
 */
void assert_states(const struct thread *thread, const char *expected);
/* Each call as "number:start-end=result". "?" precedes an open start, or replaces the result. */
void assert_syscalls(const struct thread *thread, const char *expected);
/* Each slice as "start:tid", with "-" for an unknown holder. */
void assert_sched_slices(const struct model *model, uint16_t cpu, const char *expected);
