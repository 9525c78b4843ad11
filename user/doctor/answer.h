/*
 * What a recording of the self-test must show. It is text that says all that the judge needs, so a
 * later build can replay a bundle whatever its own workload is. docs/dev/architecture.md has the
 * lines.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct answer_step {
    const char *name;
    const char *caller; /* NULL at depth 0 */
    uint64_t after_ns;  /* the thread's own readings of the clock around it */
    uint64_t before_ns;
    uint32_t line;
    uint32_t depth;
    uint16_t cpu;
    bool is_syscall;
    bool is_required;
};

struct answer_thread {
    uint32_t tid;
    size_t steps_before_trigger; /* 0 unless it fires one */
    VEC(struct answer_step) steps;
};

struct answer {
    VEC(struct answer_thread) threads;
    bool wraps;
    uint64_t foreign_addresses; /* that the PT held, and that were blanked */
    struct arena names;
};

/* Call answer_fini either way. `name` is for messages. */
int answer_parse(struct answer *answer, const struct buffer *text, const char *name,
                 struct error *error);
void answer_fini(struct answer *answer);
