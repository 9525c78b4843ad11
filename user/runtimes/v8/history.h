/*
 * Names a frame as it was when its stack was copied, from a heap that has moved on since.
 *
 * A frame holds its closure, but that may be young: within milliseconds a collection moves it and
 * puts another in its place. Code and bytecode move only in a full collection, so they say which
 * function it is, and one of two witnesses must confirm that:
 *
 * - Another slot of the frame, such as the closure, still leads to the same function.
 * - The same code was at that address both before the stack's moment and after it.
 *
 * A program that makes and drops code in a steady beat can bring all of a frame's addresses back
 * for another function. So eval's code needs the second witness, and so does all code for a while
 * after an address was seen to be reused quickly.
 *
 * Where nothing can be read any more, a closure and code that were lately seen together will do.
 */
#pragma once

#include "runtimes/managed_names.h"
#include "runtimes/v8/code.h"
#include "runtimes/v8/functions.h"

/* The slots of a JavaScript frame; 0 for those that the stack's copy lacks. */
struct v8_frame {
    uint64_t time_ns;
    uint64_t closure;
    uint64_t bytecode;    /* in an optimised frame, these three hold anything */
    uint64_t feedback[2]; /* one may be its FeedbackVector, by tier and version */
};

/* Something was at its address throughout this time. */
struct v8_sighting {
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t closure; /* the latest that confirmed it */
    bool is_eval;
};

struct v8_known_code {
    struct v8_code code;
    struct v8_sighting seen;
    uint32_t prologue; /* these are of optimised code */
    struct v8_inlined_calls calls;
    struct location *names; /* by inlining; without a module where it could not be read */
    bool is_complete;
};

struct v8_history {
    struct v8_heap heap;
    struct v8_scripts scripts;
    struct managed_names *names;
    VEC(struct v8_known_code) codes; /* in order, with no overlap */
    size_t code_bytes;               /* that their tables take */
    struct map misses;               /* address / 256 -> when no code was found there */
    struct map bytecodes;            /* pointer -> struct known_bytecode */
    struct arena arena;
    uint64_t wary_until_ns; /* an address was reused quickly */
};

void v8_history_init(struct v8_history *history, struct v8_heap heap, struct managed_names *names);
void v8_history_fini(struct v8_history *history);

/* The code that is there now, or else was last. NULL if none; valid until the next call. */
struct v8_known_code *v8_history_code(struct v8_history *history, uint64_t address,
                                      uint64_t time_ns);
/* The two witnesses, for optimised code. */
bool v8_history_frame_runs(struct v8_history *history, const struct v8_frame *frame,
                           struct v8_known_code *known);
bool v8_sighting_covers(const struct v8_sighting *seen, uint64_t time_ns);

/*
 * The function of an interpreted or baseline frame, if it is one. Unless it `is_interpreted` for
 * sure, only its closure counts as a witness.
 */
bool v8_history_interpreted(struct v8_history *history, const struct v8_frame *frame,
                            bool is_interpreted, struct location *name);
/* The frame is that of a function like Array.prototype.map, which has no script. */
bool v8_history_is_builtin(struct v8_history *history, const struct v8_frame *frame);
