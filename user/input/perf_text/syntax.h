/*
 * The columns of `perf script`. Which ones a file has is worked out line by line, as each event
 * has its own. Results point into the line.
 */
#pragma once

#include "input/perf_text/span.h"
#include "trace/event.h"

#define TEXT_NO_ID UINT32_MAX

/* [comm] [pid/]tid [[cpu]] [misc] [date] time: [period] [event:] */
struct text_header {
    struct text_span comm;  /* may be empty */
    struct text_span event; /* without its last colon; may be empty */
    uint64_t time_ns;
    uint64_t period; /* 0 without an event */
    uint32_t pid;    /* TEXT_NO_ID if not shown */
    uint32_t tid;    /* TEXT_NO_ID for a task that has been reaped */
    uint16_t cpu;    /* may be CPU_UNKNOWN */
};

/* address [symbol[+0xoffset]] [(dso)] */
struct text_location {
    uint64_t address;
    struct text_span symbol; /* empty if unknown */
    struct text_span dso;    /* empty if unknown */
    bool at_entry;           /* the offset is shown, and is 0 */
    bool shows_offset;
    bool shows_dso;
};

enum text_flags {
    TEXT_CALL = 1 << 0,
    TEXT_RETURN = 1 << 1,
    TEXT_JUMP = 1 << 2,
    TEXT_CONDITIONAL = 1 << 3,
    TEXT_INTERRUPT = 1 << 4,
    TEXT_SYSCALL = 1 << 5,
    TEXT_RESUME = 1 << 6, /* iret and sysret */
    TEXT_ABORT = 1 << 7,
    TEXT_START = 1 << 8,
    TEXT_END = 1 << 9,
    TEXT_IN_TRANSACTION = 1 << 10,
};

struct text_branch {
    uint32_t flags; /* enum text_flags; 0 without that column */
    struct text_location from;
    struct text_location to;
};

struct text_trace_error {
    uint64_t time_ns; /* 0 if not shown */
    uint32_t pid;
    uint32_t tid;
    uint16_t cpu;
    uint64_t code; /* perf's INTEL_PT_ERR_* */
    struct text_span message;
};

/* Eats the header from the line. */
bool text_parse_header(struct text_span *line, struct text_header *header);
/* The same for a line without the column time. It must have an event, and gets the time 0. */
bool text_parse_timeless_header(struct text_span *line, struct text_header *header);
/* Whether it is a line that -F +srcline, +srccode, +insn, +iregs or the like adds to a sample. */
bool text_is_annotation(struct text_span line);
/* Each of these two takes what follows the header. */
bool text_parse_branch(struct text_span rest, struct text_branch *branch);
bool text_parse_sample_location(struct text_span rest, struct text_location *location);
/* Each of these two takes a whole line. */
bool text_parse_frame(struct text_span line, struct text_location *location);
bool text_parse_trace_error(struct text_span line, struct text_trace_error *error);

/* Copies the comm to `room`. NULL if there is none, or it is ":tid", which perf prints for none. */
static inline const char *text_task_name(const struct text_header *header, char *room,
                                         size_t room_bytes)
{
    const bool is_known = !text_is_empty(header->comm) && *header->comm.next != ':';
    return is_known ? text_copy(header->comm, room, room_bytes) : NULL;
}
