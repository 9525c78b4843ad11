/*
 * Which stacks show a runtime holding its application up: for its collector, a safepoint or the
 * like. Each language has a list of rules, and a row in pauses.c.
 */
#pragma once

#include "trace/stack.h"

enum pause_role {
    PAUSE_NONE,    /* within a pause's frames, and yet no part of it */
    PAUSE_WAITS,   /* an application's thread, asleep or spinning until the pause is over */
    PAUSE_PARKS,   /* the same, but it sleeps on afterwards unless there is work for it */
    PAUSE_WORKS,   /* an application's thread does the pause's work in place of its own */
    PAUSE_GATHERS, /* a thread of the runtime waits for the others to stop: no stall of its own */
    PAUSE_SERVES,  /* a thread of the runtime does the pause's work: no stall either */
};

/* A list ends with a NULL `frame`. Of the rules that fit a frame, the first counts. */
struct pause_rule {
    const char *frame; /* the start of a function's name */
    enum pause_role role;
    const char *operation; /* "garbage collection"; NULL if another frame or thread tells */
    const char *remedy;    /* follows "try"; may be NULL */
};

extern const struct pause_rule go_pauses[];
extern const struct pause_rule jvm_pauses[];
extern const struct pause_rule python_pauses[];
extern const struct pause_rule v8_pauses[];

/* The rule of the innermost frame that has one, which gives the stack its role. Else NULL. */
const struct pause_rule *pause_rule_of(const struct stack *stack);
/* The same among the rules that name an operation. */
const struct pause_rule *pause_operation_of(const struct stack *stack);
