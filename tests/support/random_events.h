/* Repeatable streams of made-up events. */
#pragma once

#include "trace/event.h"

/* Advances `seed`, which may be any value. */
uint64_t random_next(uint64_t *seed);
/* Any kind, on a handful of threads and CPUs, with no regard for what came before. */
struct event random_event(uint64_t *seed, uint64_t time_ns);
/* One of four sockets is described, read, written or troubled. */
struct event random_socket_event(uint64_t *seed, uint64_t time_ns, uint16_t cpu, uint32_t tid);
