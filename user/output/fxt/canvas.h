/*
 * What the parts of the timeline share: the file, the time window that it shows, and the tracks
 * and made-up threads for things that are no task.
 */
#pragma once

#include "output/fxt/tracks.h"
#include "spans/stitcher.h"

struct canvas {
    struct fxt *fxt;
    struct tracks *tracks;
    const struct model *model;
    uint64_t start_ns;
    uint64_t end_ns;
    struct map named; /* the made-up ids that have been given a name */
    uint64_t flows;
    uint32_t new_tracks;
    struct string_pool constants; /* the causes and keys of findings, whose reports come and go */
    struct map stalled_until_ns;  /* by thread */
    const struct periods *kept;   /* the only parts of the window that are drawn; NULL for all */
    struct sched_replay *replay;  /* left by a model that ends within such a part; else NULL */
};

/* Whether any of this time is shown. One that only touches the edge counts if it is empty. */
static inline bool canvas_shows(const struct canvas *canvas, uint64_t start_ns, uint64_t end_ns)
{
    return start_ns == end_ns ? start_ns >= canvas->start_ns && start_ns <= canvas->end_ns
                              : end_ns > canvas->start_ns && start_ns < canvas->end_ns;
}

static inline uint64_t canvas_clamp(const struct canvas *canvas, uint64_t time_ns)
{
    return min_u64(max_u64(time_ns, canvas->start_ns), canvas->end_ns);
}

/* A copy of text that fxt_constant can take. There must be few different ones. */
const char *canvas_constant(struct canvas *canvas, const char *text);

/* Names the model's processes and threads. Comes before anything else is drawn. */
void canvas_name_tasks(struct canvas *canvas);

/* These name their thread or track on first use, so call them with no arguments gathered. */

/* The tid that stands for whoever had a CPU while we could not see. */
uint32_t canvas_unknown_runner(struct canvas *canvas, uint16_t cpu);
/* The tid that stands for an interrupt, or with any other context for an unknown waker. */
uint32_t canvas_waker(struct canvas *canvas, enum context_kind context, uint16_t number);
/* The track for one CPU's losses of one kind. */
struct track_ref canvas_gap_track(struct canvas *canvas, uint16_t cpu, enum lost_kind what);
/* The track for notes on the timeline itself. Each kind of note has its own. */
enum note_track {
    NOTE_LEFT_OUT,
    NOTE_NO_TIMES
};
struct track_ref canvas_note_track(struct canvas *canvas, enum note_track track);
/* The tracks of the verdict's group, which are numbered from 1. */
struct track_ref canvas_verdict_track(struct canvas *canvas, uint32_t number, const char *name);
/* A track for one trigger: beside that thread, or with pid 0 in the first target's process. */
struct track_ref canvas_trigger_track(struct canvas *canvas, struct task_id thread);
/* One more track for critical paths or goroutines. */
struct track_ref canvas_new_track(struct canvas *canvas, struct task_id owner, const char *name);
/* The track for a thread's stalls, beside it. */
struct track_ref canvas_stall_track(struct canvas *canvas, const struct thread *thread);
