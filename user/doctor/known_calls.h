/*
 * Code whose calls are known, being written in assembly. It uses no library, so the PT of a thread
 * that runs it shows nothing of the machine. A thread works through a list of actions, and for each
 * reads the clock and makes these calls:
 *
 *   known_action
 *       known_syscall, with the action's syscall and then known_leaf
 *       known_leaf or known_trigger, through a pointer
 *       known_recursion, so many levels deep
 *       known_tail_call, which jumps to known_leaf
 *       known_label, with known_zero or known_one for each bit of the label, through a pointer
 *
 * The label tells which thread and action a few calls come from, as is needed in a wrapped ring.
 */
#pragma once

#include "base/util.h"

#include <time.h>

#define KNOWN_LABEL_BITS 10

/* The assembly knows the offsets of these two. */
struct known_action {
    uint64_t syscall;
    uint64_t args[3];
    uint64_t levels;
    uint64_t label;
    const uint8_t *callee;
    struct known_thread *child; /* is started after the calls; may be NULL */
    struct timespec began;      /* out: on CLOCK_MONOTONIC */
};

struct known_thread {
    uint32_t tid;  /* out, for a child */
    uint32_t mark; /* tells a generator of PT which part of its script to replay */
    struct known_action *first;
    struct known_action *end;
    void *stack_top; /* of a child, which exits at its end; NULL for a thread that returns */
};

void known_thread(struct known_thread *thread);

enum known_function {
    KNOWN_THREAD,
    KNOWN_ACTION,
    KNOWN_SYSCALL,
    KNOWN_RECURSION,
    KNOWN_TAIL_CALL,
    KNOWN_LABEL,
    KNOWN_ZERO,
    KNOWN_ONE,
    KNOWN_TRIGGER,
    KNOWN_LEAF,
    KNOWN_FUNCTIONS
};

struct known_symbol {
    const char *name;
    const uint8_t *start;
};

/* In order of address, each ending where the next begins. They serve a stripped program too. */
extern const struct known_symbol KNOWN_SYMBOLS[KNOWN_FUNCTIONS + 1];

/* The first argument that makes this program run a workload; see bpf_test.h and workload.h. */
#define KNOWN_CALLS_COMMAND "doctor-workload"
