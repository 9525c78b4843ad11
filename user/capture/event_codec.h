/* Turns events into the self-contained payload of one chunk, and back. */
#pragma once

#include "base/buffer.h"
#include "capture/chunk.h"
#include "capture/event_schema.h"

#define CHUNK_EVENT_LIMIT 32768
#define EVENT_TEXT_LIMIT_BYTES 4095  /* a longer text is cut */
#define EVENT_LIST_LIMIT_BYTES 65536 /* a longer list is cut */

struct event_encoder;

struct event_encoder *event_encoder_new(const struct event_schema *schema);
void event_encoder_free(struct event_encoder *encoder);
/* True if the encoder is now full, and must be emptied before the next call. */
bool event_encoder_add(struct event_encoder *encoder, const struct event *event);
/* Appends a chunk of the events added since the last call, if there are any, to `out`. */
void event_encoder_take(struct event_encoder *encoder, struct chunk_packer *packer,
                        struct buffer *out);

/* The events of one chunk, in the order in which they were added. Zero-initialised is empty. */
struct event_batch {
    VEC(struct event) events;
    struct arena arena; /* their texts and lists */
};

/* Replaces the batch's events by those of known kinds. False if the payload is malformed. */
bool event_batch_decode(struct event_batch *batch, const struct event_schema *schema,
                        const struct chunk_header *header, struct cursor payload);
void event_batch_fini(struct event_batch *batch);
