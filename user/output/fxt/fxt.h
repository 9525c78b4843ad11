/*
 * Records of the Fuchsia trace format. Strings and threads go by references into tables whose
 * slots are reused, so get a reference just before the record that uses it. Text of any bytes or
 * length is escaped and cut to fit.
 */
#pragma once

#include "base/map.h"
#include "output/fxt/stream.h"

#define FXT_MAGIC UINT64_C(0x0016547846040010)
#define FXT_STRING_SLOTS 32768
#define FXT_THREAD_SLOTS 256
#define FXT_MAX_RECORD_WORDS 4095
#define FXT_MAX_ARGS 15
#define FXT_MAX_ARG_TEXT_BYTES 2040 /* so that a full set of arguments fits a record */
#define FXT_RECORD_EVENT 4

typedef uint16_t fxt_string; /* 0 is "" */
typedef uint8_t fxt_thread;

enum fxt_event_kind {
    FXT_INSTANT = 0,
    FXT_COUNTER = 1,
    FXT_BEGIN = 2,
    FXT_END = 3,
    FXT_FLOW_BEGIN = 8,
    FXT_FLOW_STEP = 9,
    FXT_FLOW_END = 10,
};

/* In which a thread leaves its CPU. */
enum fxt_thread_state {
    FXT_THREAD_RUNNABLE = 1,
    FXT_THREAD_SUSPENDED = 2,
    FXT_THREAD_BLOCKED = 3,
    FXT_THREAD_DEAD = 5,
};

struct fxt {
    struct stream stream;
    struct map constants; /* address of the text -> slot */
    uint32_t next_string;
    const char *strings[FXT_STRING_SLOTS]; /* what each reusable slot holds */
    struct map thread_slots;               /* pid and tid -> slot */
    uint32_t next_thread;
    uint64_t threads[FXT_THREAD_SLOTS];

    /* The arguments gathered for the next record. */
    uint32_t arg_count;
    uint32_t arg_words;
    uint64_t args[FXT_MAX_RECORD_WORDS];
};

struct fxt *fxt_new(int fd, bool gzip, uint32_t jobs);
/* Writes the rest and frees. Gives 0, or the negative errno of the first write that failed. */
int fxt_finish(struct fxt *fxt);

/* For text in the program's own tables, of which there is little. Valid for the whole file. */
fxt_string fxt_constant(struct fxt *fxt, const char *text);
/* For any text. Valid until the next call of this or fxt_cached_string. */
fxt_string fxt_string_once(struct fxt *fxt, const char *text);
/* Valid until the next call. */
fxt_thread fxt_thread_ref(struct fxt *fxt, uint32_t pid, uint32_t tid);

/* Text for our own reader, in a slot that no record refers to. */
void fxt_remark(struct fxt *fxt, const char *text);
bool fxt_is_remark(uint64_t header);

/* For text that outlives the writer: `cache`, at first 0, saves writing it again. */
static inline fxt_string fxt_cached_string(struct fxt *fxt, fxt_string *cache, const char *text)
{
    if (UNLIKELY(fxt->strings[*cache] != text)) {
        *cache = fxt_string_once(fxt, text);
        fxt->strings[*cache] = text;
    }
    return *cache;
}

/* Each adds an argument to the next event, switch or wake-up. `name` is a constant. */
void fxt_arg_int(struct fxt *fxt, const char *name, int64_t value);
void fxt_arg_hex(struct fxt *fxt, const char *name, uint64_t value);
void fxt_arg_id(struct fxt *fxt, const char *name, uint32_t id);
void fxt_arg_true(struct fxt *fxt, const char *name);
void fxt_arg_constant(struct fxt *fxt, const char *name, const char *constant);
void fxt_arg_text(struct fxt *fxt, const char *name, const char *text);

/* An event's first word, as it is without arguments. */
static inline uint64_t fxt_event_header(enum fxt_event_kind kind, fxt_thread thread,
                                        fxt_string category, fxt_string name)
{
    return FXT_RECORD_EVENT | 2 << 4 | (uint64_t)kind << 16 | (uint64_t)thread << 24 |
           (uint64_t)category << 32 | (uint64_t)name << 48;
}

/* An event that leaves the gathered arguments alone. */
static inline void fxt_bare_event(struct fxt *fxt, uint64_t header, uint64_t time_ns)
{
    stream_reserve(&fxt->stream, 2 * sizeof(uint64_t));
    uint64_t *words = (uint64_t *)fxt->stream.next;
    words[0] = header;
    words[1] = time_ns;
    fxt->stream.next = (uint8_t *)(words + 2);
}

void fxt_event(struct fxt *fxt, uint64_t header, uint64_t time_ns);
/* Each argument is a value of the counter that its name and `id` make. */
void fxt_counter(struct fxt *fxt, uint64_t header, uint64_t time_ns, uint64_t id);
/* A point of a flow, which binds to the innermost slice of its thread at that time. */
void fxt_flow(struct fxt *fxt, uint64_t header, uint64_t time_ns, uint64_t id);
void fxt_switch(struct fxt *fxt, uint64_t time_ns, uint16_t cpu, uint32_t tid,
                enum fxt_thread_state state, uint32_t next_tid);
void fxt_wakeup(struct fxt *fxt, uint64_t time_ns, uint16_t cpu, uint32_t tid);

/* Call these with no arguments gathered. */
void fxt_name_process(struct fxt *fxt, uint32_t pid, const char *name);
void fxt_name_thread(struct fxt *fxt, uint32_t pid, uint32_t tid, const char *name);

/* More of the one Perfetto protobuf that the file's blobs form together. */
void fxt_perfetto_bytes(struct fxt *fxt, const uint8_t *bytes, size_t size_bytes);
