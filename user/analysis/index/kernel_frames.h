/* What the names in a kernel stack say about a wait. Every stack may be NULL. */
#pragma once

#include "trace/stack.h"

/* What it waits in: the innermost named function above the scheduler. May be NULL. */
const struct stack *kernel_wait_frame(const struct stack *kernel);
const char *kernel_wait_function(const struct stack *kernel);
bool kernel_takes_lock(const struct stack *kernel);
/* It polls, or uses a socket, as an event loop does in every round. */
bool kernel_serves_events(const struct stack *kernel);
bool kernel_is_in_fault(const struct stack *kernel);
bool kernel_waits_for_io(const struct stack *kernel);
