/*
 * Collects the hits of triggers. PT's history is short and the recorder's loop may be busy,
 * so a real-time thread waits on their descriptors and does nothing but freeze it.
 */
#pragma once

#include "base/error.h"

struct source;

struct trigger_hit {
    const char *spec; /* must outlive the recording */
    uint64_t time_ns;
    uint64_t duration_ns; /* of what a timed trigger measured, up to time_ns */
    uint32_t tid;
    bool has_indicator; /* magic_trace_stop_indicator's arguments: */
    uint64_t start_tsc;
    uint64_t value; /* without the indicator, a fatal signal or 0 */
};

struct alarm;

/* `epoll_fd` is the recorder's, which is woken after each freeze. */
int alarm_new(int epoll_fd, struct alarm **out, struct error *error);
/* Do this before freeing the source that it freezes. Takes NULL. */
void alarm_free(struct alarm *alarm);

/* For the sources. `fd` must signal each hit at once, and nothing else. 0 or a negative errno. */
int alarm_watch(struct alarm *alarm, int fd);
/* Reports a hit, from a source's drain. Only the first after arming counts. */
void alarm_raise(struct alarm *alarm, const struct trigger_hit *hit);

/* For the recorder. `to_freeze` has a freeze operation, or is NULL. */
void alarm_arm(struct alarm *alarm, struct source *to_freeze);
/* The hit that counts, and when the freeze was complete; NULL if there is none yet. */
const struct trigger_hit *alarm_hit(const struct alarm *alarm, uint64_t *frozen_ns);
/* True if something woke the thread since arming. A drain that begins later finds its hit. */
bool alarm_has_rung(const struct alarm *alarm);
/* Until it is armed again there is no hit, and nothing is frozen. */
void alarm_disarm(struct alarm *alarm);
