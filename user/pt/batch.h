/* The unit of parallel work: consecutive segments of one ring, and what they decode to. */
#pragma once

#include "pt/branch_log.h"
#include "pt/graph.h"

struct batch_part {
    struct pt_segment segment; /* its bytes are the next of the batch's */
    size_t end_run;            /* its runs follow those of the part before */
    bool ends_tracing;         /* tracing is on at its end */
};

/* Zero-initialised is empty. */
struct batch {
    struct buffer bytes;
    VEC(struct batch_part) parts;
    struct branch_list list;
    struct pt_counts counts;

    struct batch *next_in_ring;

    /* The rest is the pool's. */
    struct batch *next_in_queue;
    struct pool_worker *worker; /* that decoded it */
    size_t users;
    bool is_decoded;
};

/* Copies the bytes. */
void batch_add(struct batch *batch, const struct pt_segment *segment);
void batch_free(struct batch *batch);

/* Holds one thread's caches, on which the results do not depend. */
struct batch_decoder;

struct batch_decoder *batch_decoder_new(const struct pt_inputs *inputs, struct graph_store *graphs);
void batch_decoder_free(struct batch_decoder *decoder);
void batch_decode(struct batch_decoder *decoder, struct batch *batch);
