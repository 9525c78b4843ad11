/*
 * Finds the frame that longjmp or an exception goes to. PT shows no stack pointer, so where a
 * function has several frames, only what the thread did earlier tells them apart.
 */
#pragma once

#include "calls/shadow.h"

/* A call of setjmp, by the frame at the top of a stack of `depth`. */
struct landing {
    uint64_t call_ip;
    size_t depth;
};

struct exits {
    VEC(struct landing) landings; /* by depth */
    uint64_t walk_ip;             /* the unwinder's call that last looked up a frame */
    size_t walked_frames;         /* the frames that this call has looked up */
};

/* The top frame has just been entered, and its function has a role. */
void exits_note_entry(struct exits *exits, struct shadow *shadow);
/*
 * For an indirect jump into the middle of another function. Leaves frames until that one is at the
 * top; false, with nothing done, if the jump stays in its frame.
 */
bool exits_follow(struct exits *exits, struct shadow *shadow, const struct branch *branch);
/* Whether longjmp or the unwinder is running, both of which end with an indirect jump. */
bool exits_is_under_way(const struct shadow *shadow);
void exits_fini(struct exits *exits);
