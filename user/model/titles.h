/* What tells like-named processes apart. Each title is borrowed from the model, and may be NULL. */
#pragma once

#include "model/model.h"

/*
 * The title that a process had set for itself when a stack of it was last taken, up to that time.
 * Without one it is process.title.
 */
const char *process_title_at(const struct process *process, uint64_t at_ns);
/*
 * The title during a window, such as "postgres: app db UPDATE", if a stack of the thread vouches
 * for it; else what all of its process's titles have in common.
 */
const char *thread_title_within(const struct thread *thread, struct window window);
