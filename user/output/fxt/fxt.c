#include "output/fxt/fxt.h"

#include "base/alloc.h"
#include "base/text.h"

#include <assert.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)
#define MAX_PAYLOAD_BYTES ((FXT_MAX_RECORD_WORDS - 1) * WORD_BYTES)
#define MAX_STRING_BYTES 32000 /* the format's limit, though a record holds more */
#define CONSTANT_SLOTS 4096    /* the rest of the string table is reused in turn */
#define REMARK_SLOT (CONSTANT_SLOTS - 1)
#define INLINE_STRING 0x8000
#define BLOB_PERFETTO 3

enum record_type {
    RECORD_INIT = 1,
    RECORD_STRING = 2,
    RECORD_THREAD = 3,
    RECORD_BLOB = 5,
    RECORD_OBJECT = 7,
    RECORD_SCHEDULING = 8,
};

enum value_type {
    VALUE_I32 = 1,
    VALUE_I64 = 3,
    VALUE_STRING = 6,
    VALUE_POINTER = 7,
    VALUE_KOID = 8,
    VALUE_BOOL = 9,
};

enum object_type {
    OBJECT_PROCESS = 1,
    OBJECT_THREAD = 2,
};

enum scheduling_type {
    SCHEDULING_SWITCH = 1,
    SCHEDULING_WAKEUP = 2,
};

/* Room for a record. Fill it, then call end_record. */
static uint64_t *begin_record(struct fxt *fxt, size_t max_words)
{
    stream_reserve(&fxt->stream, max_words * WORD_BYTES);
    return (uint64_t *)fxt->stream.next;
}

static void end_record(struct fxt *fxt, uint64_t header, size_t words)
{
    *(uint64_t *)fxt->stream.next = header | words << 4;
    fxt->stream.next += words * WORD_BYTES;
}

/* Fills the last word of a payload with zeros, and gives the payload's length in words. */
static size_t pad(uint64_t *payload, size_t size_bytes)
{
    const size_t words = (size_bytes + WORD_BYTES - 1) / WORD_BYTES;
    memset((uint8_t *)payload + size_bytes, 0, words * WORD_BYTES - size_bytes);
    return words;
}

/* A record of `count` words after the header, followed by the gathered arguments. */
static inline void put_record(struct fxt *fxt, uint64_t header, const uint64_t *fields,
                              size_t count)
{
    const size_t arg_words = fxt->arg_words;
    uint64_t *words = begin_record(fxt, 1 + count + arg_words);
    memcpy(words + 1, fields, count * WORD_BYTES);
    memcpy(words + 1 + count, fxt->args, arg_words * WORD_BYTES);
    end_record(fxt, header, 1 + count + arg_words);
    fxt->arg_count = fxt->arg_words = 0;
}

struct fxt *fxt_new(int fd, bool gzip, uint32_t jobs)
{
    struct fxt *fxt = xcalloc(1, sizeof(*fxt));
    stream_init(&fxt->stream, fd, gzip, jobs);
    begin_record(fxt, 1);
    end_record(fxt, FXT_MAGIC, 1);
    put_record(fxt, RECORD_INIT, (const uint64_t[]){NS_PER_S}, 1);
    return fxt;
}

int fxt_finish(struct fxt *fxt)
{
    const int result = stream_finish(&fxt->stream);
    map_fini(&fxt->constants);
    map_fini(&fxt->thread_slots);
    free(fxt);
    return result;
}

static void define_string(struct fxt *fxt, uint64_t slot, const char *text)
{
    uint64_t *words = begin_record(fxt, FXT_MAX_RECORD_WORDS);
    const size_t length = text_escape((char *)(words + 1), MAX_STRING_BYTES, text);
    end_record(fxt, RECORD_STRING | slot << 16 | length << 32, 1 + pad(words + 1, length));
}

static fxt_string define_constant(struct fxt *fxt, const char *text)
{
    const uint64_t slot = fxt->constants.count + 1;
    assert(slot < REMARK_SLOT);
    map_set(&fxt->constants, (uintptr_t)text, slot);
    define_string(fxt, slot, text);
    return (fxt_string)slot;
}

fxt_string fxt_constant(struct fxt *fxt, const char *text)
{
    const uint64_t slot = map_get(&fxt->constants, (uintptr_t)text);
    return LIKELY(slot) ? (fxt_string)slot : define_constant(fxt, text);
}

fxt_string fxt_string_once(struct fxt *fxt, const char *text)
{
    const uint32_t slot = CONSTANT_SLOTS + fxt->next_string;
    fxt->next_string = (fxt->next_string + 1) % (FXT_STRING_SLOTS - CONSTANT_SLOTS);
    fxt->strings[slot] = NULL;
    define_string(fxt, slot, text);
    return (fxt_string)slot;
}

void fxt_remark(struct fxt *fxt, const char *text)
{
    define_string(fxt, REMARK_SLOT, text);
}

bool fxt_is_remark(uint64_t header)
{
    return (header & 0xffff000f) == (RECORD_STRING | REMARK_SLOT << 16);
}

fxt_thread fxt_thread_ref(struct fxt *fxt, uint32_t pid, uint32_t tid)
{
    const uint64_t key = (uint64_t)pid << 32 | tid;
    uint64_t slot = map_get(&fxt->thread_slots, key);
    if (slot)
        return (fxt_thread)slot;

    slot = 1 + fxt->next_thread;
    fxt->next_thread = (fxt->next_thread + 1) % (FXT_THREAD_SLOTS - 1);
    if (fxt->thread_slots.count == FXT_THREAD_SLOTS - 1)
        map_set(&fxt->thread_slots, fxt->threads[slot], 0);
    map_set(&fxt->thread_slots, key, slot);
    fxt->threads[slot] = key;

    uint64_t *words = begin_record(fxt, 3);
    words[1] = pid;
    words[2] = tid;
    end_record(fxt, RECORD_THREAD | slot << 16, 3);
    return (fxt_thread)slot;
}

/* Adds an argument's header, and points to the `extra_words` after it. */
static inline uint64_t *add_arg(struct fxt *fxt, const char *name, enum value_type type,
                                uint32_t small_value, size_t extra_words)
{
    assert(fxt->arg_count < FXT_MAX_ARGS);
    uint64_t *words = &fxt->args[fxt->arg_words];
    words[0] = type | (1 + extra_words) << 4 | (uint64_t)fxt_constant(fxt, name) << 16 |
               (uint64_t)small_value << 32;
    fxt->arg_count++;
    fxt->arg_words += (uint32_t)(1 + extra_words);
    return words + 1;
}

void fxt_arg_int(struct fxt *fxt, const char *name, int64_t value)
{
    if (value >= INT32_MIN && value <= INT32_MAX)
        add_arg(fxt, name, VALUE_I32, (uint32_t)value, 0);
    else
        *add_arg(fxt, name, VALUE_I64, 0, 1) = (uint64_t)value;
}

void fxt_arg_hex(struct fxt *fxt, const char *name, uint64_t value)
{
    *add_arg(fxt, name, VALUE_POINTER, 0, 1) = value;
}

void fxt_arg_id(struct fxt *fxt, const char *name, uint32_t id)
{
    *add_arg(fxt, name, VALUE_KOID, 0, 1) = id;
}

void fxt_arg_true(struct fxt *fxt, const char *name)
{
    add_arg(fxt, name, VALUE_BOOL, true, 0);
}

void fxt_arg_constant(struct fxt *fxt, const char *name, const char *constant)
{
    add_arg(fxt, name, VALUE_STRING, fxt_constant(fxt, constant), 0);
}

void fxt_arg_text(struct fxt *fxt, const char *name, const char *text)
{
    uint64_t *payload = &fxt->args[fxt->arg_words + 1];
    const size_t length = text_escape((char *)payload, FXT_MAX_ARG_TEXT_BYTES, text);
    add_arg(fxt, name, VALUE_STRING, length ? (uint32_t)(INLINE_STRING | length) : 0,
            pad(payload, length));
}

void fxt_event(struct fxt *fxt, uint64_t header, uint64_t time_ns)
{
    const uint64_t length_bits = (uint64_t)FXT_MAX_RECORD_WORDS << 4;
    put_record(fxt, (header & ~length_bits) | (uint64_t)fxt->arg_count << 20, &time_ns, 1);
}

void fxt_counter(struct fxt *fxt, uint64_t header, uint64_t time_ns, uint64_t id)
{
    fxt->args[fxt->arg_words++] = id; /* it follows the arguments */
    fxt_event(fxt, header, time_ns);
}

void fxt_flow(struct fxt *fxt, uint64_t header, uint64_t time_ns, uint64_t id)
{
    const uint64_t length_bits = (uint64_t)FXT_MAX_RECORD_WORDS << 4;
    assert(!fxt->arg_count);
    put_record(fxt, header & ~length_bits, (const uint64_t[]){time_ns, id}, 2);
}

static uint64_t scheduling_header(const struct fxt *fxt, enum scheduling_type type, uint16_t cpu)
{
    return RECORD_SCHEDULING | (uint64_t)fxt->arg_count << 16 | (uint64_t)cpu << 20 |
           (uint64_t)type << 60;
}

void fxt_switch(struct fxt *fxt, uint64_t time_ns, uint16_t cpu, uint32_t tid,
                enum fxt_thread_state state, uint32_t next_tid)
{
    put_record(fxt, scheduling_header(fxt, SCHEDULING_SWITCH, cpu) | (uint64_t)state << 36,
               (const uint64_t[]){time_ns, tid, next_tid}, 3);
}

void fxt_wakeup(struct fxt *fxt, uint64_t time_ns, uint16_t cpu, uint32_t tid)
{
    put_record(fxt, scheduling_header(fxt, SCHEDULING_WAKEUP, cpu),
               (const uint64_t[]){time_ns, tid}, 2);
}

static void name_object(struct fxt *fxt, enum object_type type, uint64_t id, const char *name)
{
    const uint64_t string = fxt_string_once(fxt, name);
    put_record(fxt,
               RECORD_OBJECT | (uint64_t)type << 16 | string << 24 | (uint64_t)fxt->arg_count << 40,
               &id, 1);
}

void fxt_name_process(struct fxt *fxt, uint32_t pid, const char *name)
{
    name_object(fxt, OBJECT_PROCESS, pid, name);
}

void fxt_name_thread(struct fxt *fxt, uint32_t pid, uint32_t tid, const char *name)
{
    fxt_arg_id(fxt, "process", pid);
    name_object(fxt, OBJECT_THREAD, tid, name);
}

void fxt_perfetto_bytes(struct fxt *fxt, const uint8_t *bytes, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes; done += MAX_PAYLOAD_BYTES) {
        const size_t part = min_u64(size_bytes - done, MAX_PAYLOAD_BYTES);
        uint64_t *words = begin_record(fxt, FXT_MAX_RECORD_WORDS);
        memcpy(words + 1, bytes + done, part);
        end_record(fxt, RECORD_BLOB | part << 32 | (uint64_t)BLOB_PERFETTO << 48,
                   1 + pad(words + 1, part));
    }
}
