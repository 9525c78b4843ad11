/*
 * A capture held in memory, whose oldest part can be dropped. What a later part still needs is
 * kept: facts, modules in use, and who the targets are. Private to capture/.
 */
#pragma once

#include "base/buffer.h"
#include "trace/event.h"

struct history;

struct history *history_new(void);
void history_free(struct history *history);

/* Takes whole chunks, made of `head` and then `rest`. */
void history_add(struct history *history, const struct buffer *head, const uint8_t *rest,
                 size_t rest_bytes);
/* Takes whole chunks that do not age until their module, unless it is 0, is retired. */
void history_add_lasting(struct history *history, const struct buffer *chunks, uint32_t module);
void history_retire_module(struct history *history, uint32_t module);
/* See capture_add_deferred. */
void history_add_deferred(struct history *history, const struct buffer *bytes,
                          event_expander *expand);
/* Takes note of an event from EVENT_TASK to EVENT_RENAME. */
void history_note_task(struct history *history, const struct event *event);

/* See capture_forget. */
uint64_t history_forget(struct history *history, uint64_t before_ns, uint64_t limit_bytes);

struct history_sink {
    void (*add_chunks)(void *context, const uint8_t *bytes, size_t size_bytes);
    struct event_sink events; /* its context serves both */
};

void history_replay(const struct history *history, const struct history_sink *sink);
