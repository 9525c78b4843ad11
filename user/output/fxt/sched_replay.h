/*
 * The model's scheduling as switches and wake-ups in time order, for either encoding. They are
 * consistent whatever the recording lacks: each CPU starts and ends idle, and each switch takes
 * off the thread that the last one put on. Tid 0 is the idle task.
 */
#pragma once

#include "base/error.h"
#include "output/fxt/canvas.h"

struct replayed_switch {
    uint64_t time_ns;
    uint16_t cpu;
    uint32_t tid;
    int16_t priority;
    enum thread_state state;
    uint8_t flags; /* enum interval_flags, of the state that begins */
    uint32_t next_tid;
    int16_t next_priority;
};

struct replayed_wakeup {
    uint64_t time_ns;
    uint16_t cpu; /* the waker's */
    uint32_t waker_tid;
    uint32_t tid;
    int16_t priority;
    uint16_t target_cpu;
};

struct sched_encoder {
    void (*add_switch)(void *context, const struct replayed_switch *event);
    void (*add_wakeup)(void *context, const struct replayed_wakeup *event);
    void *context;
};

/* Frees what a series of models that broke off has left in the canvas. */
void sched_replay_forget(struct canvas *canvas);
/* What the canvas's model owns. In a series, each goes on from the one before. */
void sched_replay(struct canvas *canvas, const struct sched_encoder *encoder,
                  const struct progress *progress);
