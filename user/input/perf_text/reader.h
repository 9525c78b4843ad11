/* Sends each line of a text where it belongs: to the model, or to the store of branches. */
#pragma once

#include "input/import/import.h"
#include "input/perf_text/branches.h"
#include "input/perf_text/times.h"
#include "input/perf_text/tracepoints.h"

enum text_event_kind {
    TEXT_EVENT_SAMPLE, /* a line without an event too */
    TEXT_EVENT_FREQUENCY,
    TEXT_EVENT_TRACEPOINT,
    TEXT_EVENT_IGNORED,
};

struct text_event {
    struct text_span name;
    const char *short_name; /* without terms and modifiers */
    enum text_event_kind kind;
    enum tracepoint_kind tracepoint;
    uint32_t syscall;
    enum tick_source tick_source;
};

/* What the frames that follow belong to. It is passed on when they end. */
enum text_pending {
    TEXT_PENDING_NONE,    /* a frame would not be understood */
    TEXT_PENDING_IGNORED, /* a line that was left out */
    TEXT_PENDING_SAMPLE,
    TEXT_PENDING_TRACEPOINT,
};

struct text_reader {
    struct import import;
    struct text_names names;
    struct text_branches branches;
    struct map events; /* by the hash of their names */
    struct arena arena;
    const struct text_event *last_event;

    enum text_pending pending;
    struct event sample;
    struct text_tracepoint tracepoint;
    char task_name[TASK_NAME_BYTES]; /* of `tracepoint` */
    bool wants_frames;
    bool after_blank_line;
    const struct function *own_location; /* the address on the sample's own line; may be NULL */
    VEC(const struct function *) frames;

    struct time_survey survey;
    enum text_times times;
    uint64_t delta_sum_ns;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t event_lines;
    uint64_t late_lines;      /* so far out of order that they are misplaced */
    uint32_t last_branch_tid; /* TEXT_NO_ID before the first */
    bool shows_dsos;
};

/* Both are borrowed. The recording has its functions and modules. */
void text_reader_init(struct text_reader *reader, struct recording *recording,
                      const struct recording_options *options);
/* For a pass over the first lines, before the others: finds out about times and events. */
void text_reader_survey(struct text_reader *reader, struct text_span line);
/* For an optional pass before the others. Whether perf is known to have run in a PID namespace. */
bool text_reader_learn_ids(struct text_reader *reader, struct text_span line);
/* Whether the line was understood. With `may_be_cut`, one that ends too early is not. */
bool text_reader_add(struct text_reader *reader, struct text_span line, bool may_be_cut);
/* For a line that is too long to be read. It counts as a lost sample. */
void text_reader_lose_line(struct text_reader *reader);
/* Once the text has more of something than any recording would: what, for a message. Else NULL. */
const char *text_reader_excess(const struct text_reader *reader);
/* Gives the recording its model and branches, and frees the rest. See import_finish. */
void text_reader_finish(struct text_reader *reader, const char *file_name);
