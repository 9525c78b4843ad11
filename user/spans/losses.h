/* Where the recording's lost events concern one thread. */
#pragma once

#include "model/model.h"

struct thread_loss {
    uint64_t start_ns;
    uint64_t end_ns;
    enum lost_kind what;
};

/* In time order, disjoint, and within the thread's life. Free it with vec_fini. */
struct losses {
    struct thread_loss *items;
    size_t count;
    size_t capacity;
};

struct losses losses_of_thread(const struct model *model, const struct thread *thread);
/* What a gap in the timeline is called. */
const char *loss_text(enum lost_kind what);
