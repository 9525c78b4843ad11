/* Carries sorted records from the thread that reads a file to the one that uses them. */
#pragma once

#include "base/util.h"

#include <pthread.h>

#define RELAY_BATCHES 16
#define RELAY_BATCH_RECORDS 4096

enum relayed_flags {
    RELAYED_COPY = 1 << 0,    /* `bytes` are the receiver's to free */
    RELAYED_PLAIN = 1 << 1,   /* a sample for sample_head_parse */
    RELAYED_PREVIEW = 1 << 2, /* comes again in time order; without bytes, ends the previews */
    RELAYED_CUT = 1 << 3,     /* no record, but the time for perf_ordered_sink.cut */
};

struct relayed {
    uint64_t order_ns;
    const uint8_t *bytes;
    uint32_t event;
    uint16_t size_bytes;
    uint8_t flags; /* enum relayed_flags */
};

struct relay_batch {
    size_t count;
    uint64_t record_bytes;
    uint64_t read_bytes; /* of the file, when it was sent */
    bool is_last;
    struct relayed items[RELAY_BATCH_RECORDS];
};

struct relay {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t sent;
    uint64_t received;
    struct relay_batch batches[RELAY_BATCHES];
};

struct relay *relay_new(void);
void relay_free(struct relay *relay);
/* Passes on a batch, batches[0] first, and waits for the next to be free. NULL after the last. */
struct relay_batch *relay_send(struct relay *relay);
/* Gives back the batch before, if `returns_one`, and waits for the next. */
const struct relay_batch *relay_receive(struct relay *relay, bool returns_one);
