#include "output/fxt/draw_sched.h"
#include "output/fxt/sched_replay.h"

#define IDLE_WEIGHT INT32_MIN /* this, and not tid 0, marks the idle task */

static enum fxt_thread_state native_state(enum thread_state state)
{
    switch (state) {
    case THREAD_RUNNING:
    case THREAD_RUNNABLE:
        return FXT_THREAD_RUNNABLE;
    case THREAD_STOPPED:
    case THREAD_TRACED:
    case THREAD_FROZEN:
        return FXT_THREAD_SUSPENDED;
    case THREAD_DEAD:
        return FXT_THREAD_DEAD;
    default:
        return FXT_THREAD_BLOCKED;
    }
}

static void add_switch(void *context, const struct replayed_switch *event)
{
    struct fxt *fxt = context;
    fxt_arg_int(fxt, "incoming_weight", event->next_tid ? event->next_priority : IDLE_WEIGHT);
    fxt_arg_int(fxt, "outgoing_weight", event->tid ? event->priority : IDLE_WEIGHT);
    fxt_switch(fxt, event->time_ns, event->cpu, event->tid, native_state(event->state),
               event->next_tid);
}

static void add_wakeup(void *context, const struct replayed_wakeup *event)
{
    struct fxt *fxt = context;
    fxt_arg_int(fxt, "weight", event->priority);
    fxt_arg_id(fxt, "waker", event->waker_tid);
    fxt_wakeup(fxt, event->time_ns, event->target_cpu, event->tid);
}

void draw_sched_native(struct canvas *canvas, const struct progress *progress)
{
    sched_replay(canvas, &(struct sched_encoder){add_switch, add_wakeup, canvas->fxt}, progress);
}
