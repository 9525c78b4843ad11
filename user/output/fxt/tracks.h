/*
 * Tracks for what is no task's own stack: findings, losses and notes. As Perfetto's track events
 * they lie beside a thread and are labelled by name alone. FXT has only threads, so in its own
 * records each track is a made-up thread, with the track's id as its tid.
 */
#pragma once

#include "output/fxt/packets.h"

/* A thread, or with tid 0 a process. */
struct task_id {
    uint32_t pid;
    uint32_t tid;
};

/* A track that tracks_add made, or with id 0 the owner's own stack. */
struct track_ref {
    struct task_id owner;
    uint32_t id;
};

enum track_event {
    TRACK_BEGIN = 1,
    TRACK_END = 2,
    TRACK_INSTANT = 3,
};

struct tracks;

struct tracks *tracks_new(struct fxt *fxt, bool is_native, uint64_t start_ns);
/* Writes the rest and frees. */
void tracks_finish(struct tracks *tracks);

/* Call these three with no arguments gathered. */

/* A group of tracks apart from all processes. Its tracks are owned by the made-up process `pid`. */
void tracks_add_group(struct tracks *tracks, uint32_t pid, const char *name);
void tracks_add(struct tracks *tracks, struct track_ref track, const char *name);
/* Asks for the thread and its process to come before those that are raised later, or never. */
void tracks_raise(struct tracks *tracks, struct task_id thread);

/* Each adds an argument to the next event. `name` is a constant, as for fxt_constant. */
void tracks_arg_int(struct tracks *tracks, const char *name, int64_t value);
void tracks_arg_true(struct tracks *tracks, const char *name);
void tracks_arg_text(struct tracks *tracks, const char *name, const char *text);
bool tracks_have_room_for_arg(const struct tracks *tracks);
/* Leads a flow through the next event or end. `kind` is one of FXT_FLOW_*, and `id` is not 0. */
void tracks_flow(struct tracks *tracks, enum fxt_event_kind kind, uint64_t id);

/* A begin or an instant. `category` is a constant, and `name` any text. */
void tracks_event(struct tracks *tracks, struct track_ref track, enum track_event kind,
                  const char *category, const char *name, uint64_t time_ns);
void tracks_end(struct tracks *tracks, struct track_ref track, uint64_t time_ns);
