/*
 * Writes a capture: a header, then checksummed chunks, each of use without those that follow.
 * docs/dev/capture-format.md describes the bytes. For one thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "trace/event.h"
#include "trace/pt_data.h"

#define CAPTURE_INFO_HOST "host"
#define CAPTURE_INFO_KERNEL "kernel"
#define CAPTURE_INFO_SAMPLE_PERIOD "sample_period_ns"

struct capture_writer;

/* `fd` and `name` (for messages) are borrowed. */
struct capture_writer *capture_writer_new(int fd, const char *name);
/* One that keeps its chunks in memory, until capture_forget drops them. It cannot fail. */
struct capture_writer *capture_writer_new_history(void);
void capture_writer_free(struct capture_writer *writer);

/*
 * None of these reports a failure: the first one is kept for capture_flush.
 *
 * Events may come in any order. They are cheapest, and smallest, in long runs that are in time
 * order, such as all that one CPU's ring held. Events with equal times keep their order.
 */
void capture_add_event(struct capture_writer *writer, const struct event *event);
/* The sink is shown each event from EVENT_TASK to EVENT_RENAME that is added or noted; or is 0. */
void capture_watch_tasks(struct capture_writer *writer, struct event_sink sink);
/* When every source was armed, and when they were stopped. The end also marks the file whole. */
void capture_add_start(struct capture_writer *writer, uint64_t start_ns);
void capture_add_end(struct capture_writer *writer, uint64_t end_ns);
/* A fact about the recording, such as "kernel" = "6.1.0". */
void capture_add_info(struct capture_writer *writer, const char *key, const char *value);
void capture_add_clock_pair(struct capture_writer *writer, struct clock_pair pair);
void capture_add_pt_setup(struct capture_writer *writer, const struct pt_setup *setup);
void capture_add_pt_piece(struct capture_writer *writer, const struct pt_piece *piece);
/* Bytes from module_export, which module_set_import will be given in the same order. */
void capture_add_module(struct capture_writer *writer, uint32_t id, const void *bytes,
                        size_t size_bytes);
/* No later event will name it, so a history may let it age. What had id 0 is kept for good. */
void capture_retire_module(struct capture_writer *writer, uint32_t id);

/* Hands everything added so far to the kernel. Fails if that, or any earlier write, did. */
int capture_flush(struct capture_writer *writer, struct error *error);
/*
 * For a history: events in the caller's own form, which `expand` reads from a copy, aligned to 8
 * bytes, only if they are saved. Those from EVENT_TASK to EVENT_RENAME must also be noted now.
 */
void capture_add_deferred(struct capture_writer *writer, const struct buffer *bytes,
                          event_expander *expand);
void capture_note_task(struct capture_writer *writer, const struct event *event);
/*
 * For a history: drops what was added before `before_ns`, and then the oldest that exceeds the
 * limit. Gives the time after which nothing is missing.
 */
uint64_t capture_forget(struct capture_writer *writer, uint64_t before_ns, uint64_t limit_bytes);
/* Writes a history as a whole capture of that range of time. */
int capture_save_history(struct capture_writer *writer, int fd, const char *name, uint64_t start_ns,
                         uint64_t end_ns, struct error *error);

/* Whether a write has failed, without flushing. */
bool capture_failed(const struct capture_writer *writer);
