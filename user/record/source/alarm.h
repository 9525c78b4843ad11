/*
 * Collects the hits of triggers. PT's history is short and the recorder's loop may be busy,
 * so a real-time thread waits on their descriptors and does nothing but freeze it.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct source;

struct trigger_hit {
    const char *spec; /* must outlive the recording */
    uint64_t time_ns;
    uint64_t duration_ns; /* of what a timed trigger measured, up to time_ns */
    uint32_t tid;
    uint16_t cpu;
    bool has_cpu;
    bool is_request;    /* by the user */
    bool has_indicator; /* magic_trace_stop_indicator's arguments: */
    uint64_t start_tsc;
    uint64_t value; /* without the indicator, a fatal signal or 0 */
};

struct trigger_hits {
    VEC(struct trigger_hit) list;
    uint64_t unlisted_count;
};

struct alarm;

/* `epoll_fd` is the recorder's, which is woken after each freeze. */
int alarm_new(int epoll_fd, struct alarm **out, struct error *error);
/* Do this before freeing the source that it freezes. Takes NULL. */
void alarm_free(struct alarm *alarm);

/* For the sources. `fd` must signal each hit at once, and nothing else. 0 or a negative errno. */
int alarm_watch(struct alarm *alarm, int fd);
/* The same for one that signals only the hits on that CPU, which is then frozen first. */
int alarm_watch_cpu(struct alarm *alarm, int fd, uint16_t cpu);
/* Reports a hit, from a source's drain. */
void alarm_raise(struct alarm *alarm, const struct trigger_hit *hit);
/* Reports hits that came too fast to be described. */
void alarm_count_unlisted(struct alarm *alarm, uint64_t count);
/* For a wait or a call that goes on, and is found at every check: true at the first. */
bool alarm_is_newly_overdue(struct alarm *alarm, uint32_t tid, uint64_t since_ns);

/* For the recorder. `to_freeze` has a freeze operation, or is NULL. */
void alarm_arm(struct alarm *alarm, struct source *to_freeze);
/* Appends the hits since the last call, in the order in which they were raised. */
void alarm_take_hits(struct alarm *alarm, struct trigger_hits *into);
/* When the freeze since arming was complete, or 0. A drain that begins later finds its hit. */
uint64_t alarm_frozen_ns(const struct alarm *alarm);
/* Until it is armed again nothing is frozen, and the recorder is not woken. Hits still count. */
void alarm_disarm(struct alarm *alarm);
