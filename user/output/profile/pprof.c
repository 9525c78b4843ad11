/*
 * Protocol buffers let a message's fields come in any order, so each string, mapping and function
 * is written when it is first needed. A function has one location, with the same id.
 */
#include "output/profile/pprof.h"

#include "base/gzip.h"
#include "base/output_file.h"
#include "output/profile/names.h"

/* The numbers of the fields, by message. */
enum pprof_field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    MAPPING_ID = 1,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
    FUNCTION_START_LINE = 5,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

struct pprof_writer {
    struct buffer profile;
    struct map strings;   /* by a hash of the text: its index plus one */
    struct map mappings;  /* by the index of the module's name */
    struct map functions; /* by address */
};

static void put_number(struct buffer *message, enum pprof_field field, uint64_t value)
{
    buffer_varint(message, (uint64_t)field << 3 | WIRE_VARINT);
    buffer_varint(message, value);
}

/* Frees `bytes`. */
static void put_bytes(struct buffer *message, enum pprof_field field, struct buffer *bytes)
{
    buffer_varint(message, (uint64_t)field << 3 | WIRE_BYTES);
    buffer_varint(message, bytes->count);
    buffer_bytes(message, bytes->items, bytes->count);
    vec_fini(bytes);
}

static uint64_t string_index(struct pprof_writer *writer, const char *text)
{
    const uint64_t key = hash_bytes(text, strlen(text));
    if (!map_get(&writer->strings, key)) {
        struct buffer escaped = {0};
        buffer_escaped(&escaped, text);
        put_bytes(&writer->profile, PROFILE_STRING, &escaped);
        map_set(&writer->strings, key, writer->strings.count + 1);
    }
    return map_get(&writer->strings, key) - 1;
}

/* A mapping that has its functions keeps pprof from looking for the binary. */
static uint64_t mapping_id(struct pprof_writer *writer, const char *module)
{
    const uint64_t file = string_index(writer, module);
    if (!map_get(&writer->mappings, file)) {
        map_set(&writer->mappings, file, writer->mappings.count + 1);
        struct buffer mapping = {0};
        put_number(&mapping, MAPPING_ID, writer->mappings.count);
        put_number(&mapping, MAPPING_FILE, file);
        put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
        put_bytes(&writer->profile, PROFILE_MAPPING, &mapping);
    }
    return map_get(&writer->mappings, file);
}

static uint64_t location_id(struct pprof_writer *writer, const struct function *function)
{
    uint64_t id = map_get(&writer->functions, (uintptr_t)function);
    if (id)
        return id;
    id = writer->functions.count + 1;
    map_set(&writer->functions, (uintptr_t)function, id);

    struct buffer message = {0}, line = {0};
    put_number(&message, FUNCTION_ID, id);
    put_number(&message, FUNCTION_NAME, string_index(writer, function->name));
    put_number(&message, FUNCTION_FILE, string_index(writer, function->file ? function->file : ""));
    put_number(&message, FUNCTION_START_LINE, function->line);
    put_bytes(&writer->profile, PROFILE_FUNCTION, &message);

    put_number(&line, LINE_FUNCTION, id);
    put_number(&line, LINE_NUMBER, function->line);
    put_number(&message, LOCATION_ID, id);
    put_number(&message, LOCATION_MAPPING, mapping_id(writer, function->module));
    put_bytes(&message, LOCATION_LINE, &line);
    put_bytes(&writer->profile, PROFILE_LOCATION, &message);
    return id;
}

/* Nothing for NULL. */
static void put_label(struct pprof_writer *writer, struct buffer *sample, const char *key,
                      const char *text)
{
    if (!text || !*text)
        return;
    struct buffer label = {0};
    put_number(&label, LABEL_KEY, string_index(writer, key));
    put_number(&label, LABEL_TEXT, string_index(writer, text));
    put_bytes(sample, SAMPLE_LABEL, &label);
}

/* As text, since pprof takes a number for an amount, and scales it. */
static void put_id_label(struct pprof_writer *writer, struct buffer *sample, const char *key,
                         uint32_t id)
{
    char text[16];
    snprintf(text, sizeof(text), "%u", id);
    put_label(writer, sample, key, text);
}

/* In the order of a sample's values. */
static void put_sample_types(struct pprof_writer *writer)
{
    static const char *const types[][2] = {{"cpu", "nanoseconds"},
                                           {"waiting", "nanoseconds"},
                                           {"idle", "nanoseconds"},
                                           {"samples", "count"}};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        struct buffer type = {0};
        put_number(&type, VALUE_TYPE_TYPE, string_index(writer, types[i][0]));
        put_number(&type, VALUE_TYPE_UNIT, string_index(writer, types[i][1]));
        put_bytes(&writer->profile, PROFILE_SAMPLE_TYPE, &type);
    }
    put_number(&writer->profile, PROFILE_DEFAULT_SAMPLE_TYPE, string_index(writer, types[0][0]));
}

static void put_sample(struct pprof_writer *writer, const struct profile_entry *entry)
{
    struct buffer sample = {0}, numbers = {0};
    for (const struct stack *frame = entry->kernel_stack; frame; frame = frame->caller)
        buffer_varint(&numbers, location_id(writer, frame->function));
    for (const struct stack *frame = entry->stack; frame; frame = frame->caller)
        buffer_varint(&numbers, location_id(writer, frame->function));
    put_bytes(&sample, SAMPLE_LOCATIONS, &numbers);

    buffer_varint(&numbers, entry->is_on_cpu ? entry->time_ns : 0);
    buffer_varint(&numbers, entry->is_on_cpu || entry->is_idle ? 0 : entry->time_ns);
    buffer_varint(&numbers, entry->is_idle ? entry->time_ns : 0);
    buffer_varint(&numbers, entry->is_on_cpu ? entry->count : 0);
    put_bytes(&sample, SAMPLE_VALUES, &numbers);

    const struct report_task *task = &entry->thread->task;
    put_label(writer, &sample, "cause", entry->cause);
    put_label(writer, &sample, "thread", task->name);
    put_id_label(writer, &sample, "pid", task->pid);
    put_id_label(writer, &sample, "tid", task->tid);
    put_label(writer, &sample, "title", task->title);
    put_label(writer, &sample, "service", task->service ? service_name(task->service) : NULL);
    put_label(writer, &sample, "stack", entry->is_inferred ? "inferred" : NULL);
    put_bytes(&writer->profile, PROFILE_SAMPLE, &sample);
}

/* pprof takes the first mapping for the program: here, where the application ran the most. */
static void put_main_mapping(struct pprof_writer *writer, const struct profile *profile)
{
    vec_foreach(place, &profile->places) {
        if (place->is_on_cpu && *place->function->module) {
            mapping_id(writer, place->function->module);
            return;
        }
    }
}

int pprof_write(FILE *out, const char *name, const struct report *report, struct error *error)
{
    struct pprof_writer writer = {0};
    string_index(&writer, "");
    put_sample_types(&writer);
    if (report->wall_clock.count)
        put_number(&writer.profile, PROFILE_TIME,
                   report->window.start_ns + (uint64_t)report->wall_clock.items->offset_ns);
    put_number(&writer.profile, PROFILE_DURATION, window_ns(report->window));
    put_main_mapping(&writer, &report->profile);
    vec_foreach(entry, &report->profile.entries)
        put_sample(&writer, entry);

    struct buffer packed = gzip_compress(&writer.profile);
    fwrite(packed.items, 1, packed.count, out);
    vec_fini(&packed);
    vec_fini(&writer.profile);
    map_fini(&writer.strings);
    map_fini(&writer.mappings);
    map_fini(&writer.functions);
    return flush_stream(out, name, error);
}
