#include "output/fxt/tracks.h"

#include "base/alloc.h"
#include "base/text.h"

#include <assert.h>

#define SEQUENCE_ID 2
#define MAX_NAME_BYTES 2040
#define FIELD_BYTES (2 * VARINT_MAX_BYTES)
/* A task without a rank has 0. */
#define FIRST_RANK (-1000000)

/* Field numbers of Perfetto's messages. */
/* clang-format off */
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5,
       TRACK_RANK = 12, TRACK_RANKS_PROCESSES = 19, TRACK_RANKS_THREADS = 20 };
enum { TASK_PID = 1, TASK_TID = 2 };
enum { EVENT_ARG = 4, EVENT_KIND = 9, EVENT_TRACK = 11, EVENT_CATEGORY = 22, EVENT_NAME = 23,
       EVENT_FLOW = 47, EVENT_LAST_OF_FLOW = 48 };
enum { ARG_BOOL_VALUE = 2, ARG_INT_VALUE = 4, ARG_TEXT_VALUE = 6, ARG_NAME = 10 };
/* clang-format on */

struct track_owner {
    struct task_id task;
    int32_t rank;
    bool is_group;
};

struct tracks {
    struct fxt *fxt;
    bool is_native;
    uint64_t start_ns;
    struct packet_sequence packets;
    /* A viewer keeps the first description of a task, so they are written once ranks are known. */
    VEC(struct track_owner) owners;
    struct map owner_numbers; /* by uuid; counted from 1 */
    int32_t next_rank;

    /* Gathered for the next event. */
    struct buffer fields;
    uint32_t arg_count;
    enum fxt_event_kind flow_kind;
    uint64_t flow_id; /* 0 for none */
};

struct tracks *tracks_new(struct fxt *fxt, bool is_native, uint64_t start_ns)
{
    struct tracks *tracks = xmalloc(sizeof(*tracks));
    *tracks = (struct tracks){.fxt = fxt,
                              .is_native = is_native,
                              .start_ns = start_ns,
                              .packets = {.fxt = fxt, .id = SEQUENCE_ID},
                              .next_rank = FIRST_RANK};
    return tracks;
}

/* Above the ids of added tracks, which are their own uuids. */
static uint64_t uuid_of(struct task_id task)
{
    return ((uint64_t)task.pid + 1) << 32 | task.tid;
}

static struct track_owner *owner_of(struct tracks *tracks, struct task_id task)
{
    const uint64_t number = map_get(&tracks->owner_numbers, uuid_of(task));
    if (number)
        return &tracks->owners.items[number - 1];
    *vec_add(&tracks->owners) = (struct track_owner){.task = task};
    map_set(&tracks->owner_numbers, uuid_of(task), tracks->owners.count);
    return vec_last(&tracks->owners);
}

static uint8_t *put_escaped(uint8_t *out, uint32_t field, const char *text)
{
    char escaped[MAX_NAME_BYTES];
    return put_bytes(out, field, escaped, text_escape(escaped, sizeof(escaped), text));
}

static void write_description(struct tracks *tracks, const uint8_t *bytes, const uint8_t *end)
{
    packet_add(&tracks->packets, PACKET_TRACK, tracks->start_ns, bytes, (size_t)(end - bytes));
}

static void describe_named(struct tracks *tracks, uint64_t uuid, uint64_t parent, const char *name)
{
    uint8_t bytes[3 * FIELD_BYTES + MAX_NAME_BYTES];
    uint8_t *out = put_int(bytes, TRACK_UUID, (int64_t)uuid);
    if (parent)
        out = put_int(out, TRACK_PARENT, (int64_t)parent);
    write_description(tracks, bytes, put_escaped(out, TRACK_NAME, name));
}

static void describe_task(struct tracks *tracks, const struct track_owner *owner)
{
    uint8_t bytes[5 * FIELD_BYTES];
    uint8_t *out = put_int(bytes, TRACK_UUID, (int64_t)uuid_of(owner->task));
    if (owner->rank)
        out = put_int(out, TRACK_RANK, owner->rank);
    uint8_t *task = open_field(out, owner->task.tid ? TRACK_THREAD : TRACK_PROCESS);
    out = put_int(task, TASK_PID, owner->task.pid);
    if (owner->task.tid)
        out = put_int(out, TASK_TID, owner->task.tid);
    close_field(task, out);
    write_description(tracks, bytes, out);
}

/* Ranks count only if the root, which has uuid 0, says so. Perfetto v47 ignores them. */
static void describe_root(struct tracks *tracks)
{
    uint8_t bytes[3 * FIELD_BYTES];
    uint8_t *out = put_int(put_int(bytes, TRACK_UUID, 0), TRACK_RANKS_PROCESSES, true);
    write_description(tracks, bytes, put_int(out, TRACK_RANKS_THREADS, true));
}

void tracks_finish(struct tracks *tracks)
{
    if (tracks->next_rank != FIRST_RANK)
        describe_root(tracks);
    vec_foreach(owner, &tracks->owners)
        if (!owner->is_group)
            describe_task(tracks, owner);
    packet_sequence_finish(&tracks->packets);
    vec_fini(&tracks->owners);
    map_fini(&tracks->owner_numbers);
    vec_fini(&tracks->fields);
    free(tracks);
}

void tracks_add_group(struct tracks *tracks, uint32_t pid, const char *name)
{
    if (tracks->is_native) {
        fxt_name_process(tracks->fxt, pid, name);
        return;
    }
    const struct task_id group = {.pid = pid};
    owner_of(tracks, group)->is_group = true;
    describe_named(tracks, uuid_of(group), 0, name);
}

void tracks_add(struct tracks *tracks, struct track_ref track, const char *name)
{
    if (tracks->is_native) {
        fxt_name_thread(tracks->fxt, track.owner.pid, track.id, name);
        return;
    }
    owner_of(tracks, track.owner);
    describe_named(tracks, track.id, uuid_of(track.owner), name);
}

void tracks_raise(struct tracks *tracks, struct task_id thread)
{
    const struct task_id tasks[] = {{.pid = thread.pid}, thread};
    for (size_t i = 0; !tracks->is_native && thread.tid && i < ARRAY_SIZE(tasks); i++) {
        struct track_owner *owner = owner_of(tracks, tasks[i]);
        if (!owner->rank && tracks->next_rank)
            owner->rank = tracks->next_rank++;
    }
}

/* `value` is the argument's field for it. */
static void add_arg(struct tracks *tracks, const char *name, const uint8_t *value,
                    const uint8_t *end)
{
    const size_t name_bytes = strlen(name), value_bytes = (size_t)(end - value);
    assert(name_bytes < 128); /* so that its key and length take two bytes */
    struct buffer *fields = &tracks->fields;
    uint8_t *out = buffer_room(fields, 2 * FIELD_BYTES + name_bytes + value_bytes);
    out = put_length(out, EVENT_ARG, 2 + name_bytes + value_bytes);
    out = mempcpy(put_bytes(out, ARG_NAME, name, name_bytes), value, value_bytes);
    fields->count = (size_t)(out - fields->items);
}

void tracks_arg_int(struct tracks *tracks, const char *name, int64_t value)
{
    uint8_t field[FIELD_BYTES];
    tracks->arg_count++;
    if (tracks->is_native)
        fxt_arg_int(tracks->fxt, name, value);
    else
        add_arg(tracks, name, field, put_int(field, ARG_INT_VALUE, value));
}

void tracks_arg_true(struct tracks *tracks, const char *name)
{
    uint8_t field[FIELD_BYTES];
    tracks->arg_count++;
    if (tracks->is_native)
        fxt_arg_true(tracks->fxt, name);
    else
        add_arg(tracks, name, field, put_int(field, ARG_BOOL_VALUE, true));
}

void tracks_arg_text(struct tracks *tracks, const char *name, const char *text)
{
    uint8_t field[FIELD_BYTES + MAX_NAME_BYTES];
    tracks->arg_count++;
    if (tracks->is_native)
        fxt_arg_text(tracks->fxt, name, text);
    else
        add_arg(tracks, name, field, put_escaped(field, ARG_TEXT_VALUE, text));
}

bool tracks_have_room_for_arg(const struct tracks *tracks)
{
    return tracks->arg_count < FXT_MAX_ARGS;
}

void tracks_flow(struct tracks *tracks, enum fxt_event_kind kind, uint64_t id)
{
    tracks->flow_kind = kind;
    tracks->flow_id = id;
}

static fxt_thread thread_of(struct tracks *tracks, struct track_ref track)
{
    return fxt_thread_ref(tracks->fxt, track.owner.pid, track.id ? track.id : track.owner.tid);
}

/* It binds to the slice that is open then, or to an instant just before it. */
static void write_flow_record(struct tracks *tracks, struct track_ref track, uint64_t time_ns)
{
    if (!tracks->flow_id)
        return;
    const fxt_string name = fxt_constant(tracks->fxt, "flow");
    fxt_flow(tracks->fxt, fxt_event_header(tracks->flow_kind, thread_of(tracks, track), name, name),
             time_ns, tracks->flow_id);
}

static void write_record(struct tracks *tracks, struct track_ref track, enum track_event kind,
                         const char *category, const char *name, uint64_t time_ns)
{
    struct fxt *fxt = tracks->fxt;
    const fxt_thread thread = thread_of(tracks, track);
    if (kind == TRACK_END) {
        write_flow_record(tracks, track, time_ns);
        fxt_bare_event(fxt, fxt_event_header(FXT_END, thread, 0, 0), time_ns);
        return;
    }
    const fxt_string category_ref = fxt_constant(fxt, category);
    const enum fxt_event_kind record = kind == TRACK_BEGIN ? FXT_BEGIN : FXT_INSTANT;
    fxt_event(fxt, fxt_event_header(record, thread, category_ref, fxt_string_once(fxt, name)),
              time_ns);
    write_flow_record(tracks, track, time_ns);
}

static void write_packet(struct tracks *tracks, struct track_ref track, enum track_event kind,
                         const char *category, const char *name, uint64_t time_ns)
{
    if (!track.id)
        owner_of(tracks, track.owner);
    struct buffer *fields = &tracks->fields;
    uint8_t *out = buffer_room(fields, 5 * FIELD_BYTES + strlen(category) + MAX_NAME_BYTES);
    out = put_int(out, EVENT_KIND, kind);
    out = put_int(out, EVENT_TRACK, (int64_t)(track.id ? track.id : uuid_of(track.owner)));
    if (kind != TRACK_END)
        out = put_escaped(put_text(out, EVENT_CATEGORY, category), EVENT_NAME, name);
    if (tracks->flow_id)
        out = put_fixed64(out, tracks->flow_kind == FXT_FLOW_END ? EVENT_LAST_OF_FLOW : EVENT_FLOW,
                          tracks->flow_id);
    packet_add(&tracks->packets, PACKET_TRACK_EVENT, time_ns, fields->items,
               (size_t)(out - fields->items));
}

void tracks_event(struct tracks *tracks, struct track_ref track, enum track_event kind,
                  const char *category, const char *name, uint64_t time_ns)
{
    if (tracks->is_native)
        write_record(tracks, track, kind, category, name, time_ns);
    else
        write_packet(tracks, track, kind, category, name, time_ns);
    tracks->fields.count = tracks->arg_count = 0;
    tracks->flow_id = 0;
}

void tracks_end(struct tracks *tracks, struct track_ref track, uint64_t time_ns)
{
    tracks_event(tracks, track, TRACK_END, "", "", time_ns);
}
