/*
 * Cuts all but the targets' PT out of one CPU's stream, before it is written anywhere.
 *
 * The stream is taken a segment at a time, from one PSB to the next. One in whose time only targets
 * ran is passed on as it is, and one in which none did is dropped. In the others, each stretch of
 * user code, from a TIP.PGE to its TIP.PGD, is one task's, and its timing packets say whose. After
 * a stretch that is dropped, the time and the next address are written anew, as the CPU does when
 * tracing is turned on. Whatever is in doubt is dropped too, and leaves a gap.
 */
#pragma once

#include "record/pt/owners.h"
#include "record/pt/stream.h"

/* Zero-initialise it, and set the first five. */
struct pt_cut {
    const struct pt_setup *setup;
    const struct cpu_owners *owners; /* must reach as far as the bytes that are added */
    struct pt_sink sink;
    uint16_t cpu;
    bool can_split; /* the stream has user code alone, and times that tell its stretches apart */

    struct buffer pending; /* from the last PSB on, if `has_psb` */
    size_t searched_bytes;
    bool has_psb;
    uint64_t reference_tsc;
    struct buffer out;
    bool continues;  /* the next byte out follows on from the last piece */
    bool has_output; /* since the stream last began anew */
    bool is_in_gap;  /* which lasts until the next PSB that goes out */
};

void pt_cut_fini(struct pt_cut *cut);

/* A `take` function for struct pt_sink, whose context is the struct pt_cut. */
void pt_cut_take(void *context, const struct pt_piece *piece);
/* Passes on the last segment. Call it after cpu_owners_end. */
void pt_cut_flush(struct pt_cut *cut);
/* After a flush: says that the targets' PT is missing, from the last that went out until then. */
void pt_cut_add_gap(struct pt_cut *cut, uint64_t until_tsc);
