/* Events carry no names, which would override those of the FXT records. */
#include "output/fxt/draw_sched.h"
#include "output/fxt/packets.h"
#include "output/fxt/sched_replay.h"

#define BUNDLE_BYTES (16 * KIB)
#define MAX_EVENT_BYTES 127 /* so that every length in an event takes one byte */
#define SEQUENCE_ID 1
#define UNKNOWN_SYMBOL 1

/* Field numbers of Perfetto's messages. */
/* clang-format off */
enum { INTERNED_KERNEL_SYMBOL = 26 };
enum { SYMBOL_ID = 1, SYMBOL_NAME = 2 };
enum { SYSTEM_UTSNAME = 1 };
enum { UTSNAME_SYSNAME = 1, UTSNAME_RELEASE = 3, UTSNAME_MACHINE = 4 };
enum { TREE_THREAD = 2 };
enum { THREAD_TID = 1, THREAD_PID = 2, THREAD_IS_IDLE = 5 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT = 2 };
enum { FTRACE_TIME = 1, FTRACE_TID = 2, FTRACE_SWITCH = 4, FTRACE_BLOCKED = 18,
       FTRACE_WAKING = 20 };
enum { PREV_TID = 2, PREV_PRIORITY = 3, PREV_STATE = 4, NEXT_TID = 6, NEXT_PRIORITY = 7 };
enum { WAKING_TID = 2, WAKING_PRIORITY = 3, WAKING_TARGET_CPU = 5 };
enum { BLOCKED_TID = 1, BLOCKED_CALLER = 2, BLOCKED_IO_WAIT = 3 };
/* clang-format on */

struct bundles {
    struct packet_sequence packets;
    struct buffer *by_cpu; /* the fields of each CPU's next bundle */
};

static void write_packet(struct bundles *bundles, enum packet_field field, const uint8_t *content,
                         size_t size_bytes)
{
    packet_add(&bundles->packets, field, 0, content, size_bytes);
}

/* The event that marks a wait for I/O must name a kernel function. */
static void declare_unknown_symbol(struct bundles *bundles)
{
    uint8_t bytes[MAX_EVENT_BYTES];
    uint8_t *symbol = open_field(bytes, INTERNED_KERNEL_SYMBOL);
    const uint8_t *end = put_text(put_int(symbol, SYMBOL_ID, UNKNOWN_SYMBOL), SYMBOL_NAME, "");
    close_field(symbol, end);
    write_packet(bundles, PACKET_INTERNED, bytes, (size_t)(end - bytes));
}

/* The release says how ftrace_state numbers the states, not which kernel was recorded. */
static void declare_state_numbering(struct bundles *bundles)
{
    uint8_t bytes[MAX_EVENT_BYTES];
    uint8_t *utsname = open_field(bytes, SYSTEM_UTSNAME);
    uint8_t *out = put_text(utsname, UTSNAME_SYSNAME, "Linux");
    out = put_text(out, UTSNAME_RELEASE, "6.1.0");
    out = put_text(out, UTSNAME_MACHINE, "x86_64");
    close_field(utsname, out);
    write_packet(bundles, PACKET_SYSTEM_INFO, bytes, (size_t)(out - bytes));
}

/* Perfetto draws tid 0 like any other thread, unless it is new enough to read this packet. */
static void declare_idle_task(struct bundles *bundles)
{
    fxt_name_process(bundles->packets.fxt, 0, "idle");
    fxt_name_thread(bundles->packets.fxt, 0, 0, "idle");
    uint8_t bytes[MAX_EVENT_BYTES];
    uint8_t *thread = open_field(bytes, TREE_THREAD);
    uint8_t *out = put_int(thread, THREAD_TID, 0);
    out = put_int(out, THREAD_PID, 0);
    out = put_int(out, THREAD_IS_IDLE, true);
    close_field(thread, out);
    write_packet(bundles, PACKET_PROCESS_TREE, bytes, (size_t)(out - bytes));
}

static void flush_bundle(struct bundles *bundles, uint16_t cpu)
{
    struct buffer *bundle = &bundles->by_cpu[cpu];
    if (bundle->count)
        write_packet(bundles, PACKET_FTRACE_EVENTS, bundle->items, bundle->count);
    bundle->count = 0;
}

struct open_event {
    struct buffer *bundle;
    uint8_t *content;
    uint8_t *details; /* the content of the message for its kind */
};

static inline struct open_event open_event(struct bundles *bundles, uint16_t cpu, uint64_t time_ns,
                                           uint32_t tid, uint32_t kind)
{
    struct open_event event = {.bundle = &bundles->by_cpu[cpu]};
    if (event.bundle->count >= BUNDLE_BYTES)
        flush_bundle(bundles, cpu);
    uint8_t *out = buffer_room(event.bundle, 2 * MAX_EVENT_BYTES);
    if (!event.bundle->count)
        out = put_int(out, BUNDLE_CPU, cpu);
    event.content = open_field(out, BUNDLE_EVENT);
    out = put_int(event.content, FTRACE_TIME, (int64_t)time_ns);
    out = put_int(out, FTRACE_TID, tid);
    event.details = open_field(out, kind);
    return event;
}

static void close_event(const struct open_event *event, const uint8_t *end)
{
    close_field(event->details, end);
    close_field(event->content, end);
    event->bundle->count = (size_t)(end - event->bundle->items);
}

/* ftrace cannot say "unknown". Sleep comes nearest, as it is drawn blank. */
static int64_t ftrace_state(const struct replayed_switch *event)
{
    static const uint16_t states[THREAD_DEAD + 1] = {
        [THREAD_UNKNOWN] = 0x1, [THREAD_SLEEPING] = 0x1, [THREAD_UNINTERRUPTIBLE] = 0x2,
        [THREAD_FROZEN] = 0x2,  [THREAD_STOPPED] = 0x4,  [THREAD_TRACED] = 0x8,
        [THREAD_DEAD] = 0x10,   [THREAD_PARKED] = 0x40,  [THREAD_IDLE] = 0x80,
    };
    return event->flags & INTERVAL_PREEMPTED ? 0x100 : states[event->state];
}

static void add_switch(void *context, const struct replayed_switch *event)
{
    struct open_event open =
        open_event(context, event->cpu, event->time_ns, event->tid, FTRACE_SWITCH);
    uint8_t *out = put_int(open.details, PREV_TID, event->tid);
    out = put_int(out, PREV_PRIORITY, event->priority);
    out = put_int(out, PREV_STATE, ftrace_state(event));
    out = put_int(out, NEXT_TID, event->next_tid);
    close_event(&open, put_int(out, NEXT_PRIORITY, event->next_priority));

    if (event->flags & INTERVAL_IO_WAIT) {
        open = open_event(context, event->cpu, event->time_ns, event->next_tid, FTRACE_BLOCKED);
        out = put_int(open.details, BLOCKED_TID, event->tid);
        out = put_int(out, BLOCKED_CALLER, UNKNOWN_SYMBOL);
        close_event(&open, put_int(out, BLOCKED_IO_WAIT, true));
    }
}

static void add_wakeup(void *context, const struct replayed_wakeup *event)
{
    const struct open_event open =
        open_event(context, event->cpu, event->time_ns, event->waker_tid, FTRACE_WAKING);
    uint8_t *out = put_int(open.details, WAKING_TID, event->tid);
    out = put_int(out, WAKING_PRIORITY, event->priority);
    close_event(&open, put_int(out, WAKING_TARGET_CPU, event->target_cpu));
}

void draw_sched_perfetto(struct canvas *canvas, const struct progress *progress)
{
    struct bundles bundles = {.packets = {.fxt = canvas->fxt, .id = SEQUENCE_ID},
                              .by_cpu = xcalloc(CPU_LIMIT, sizeof(struct buffer))};
    declare_state_numbering(&bundles);
    declare_idle_task(&bundles);
    declare_unknown_symbol(&bundles);
    sched_replay(canvas, &(struct sched_encoder){add_switch, add_wakeup, &bundles}, progress);
    for (uint16_t cpu = 0; cpu < CPU_LIMIT; cpu++) {
        flush_bundle(&bundles, cpu);
        vec_fini(&bundles.by_cpu[cpu]);
    }
    free(bundles.by_cpu);
    packet_sequence_finish(&bundles.packets);
}
