/* Shares nothing with the product's reader and writer, so that it can check them. */
#include "perf_data.h"

#include "symbols/elf/file.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#define PMU_TYPE 8
#define EVENT_ID 1
#define TIME_SHIFT 10
#define FILE_HEADER_BYTES 104
#define FEATURE_AUXTRACE 18
#define AUXTRACE_RECORD_BYTES 48
#define AUXTRACE_INTEL_PT 1
/* Only a program that is not position-independent lies below this address. */
#define LOWEST_RANDOM_ADDRESS (UINT64_C(1) << 32)
#define PROCESS_SHIFT_BYTES UINT64_C(0x1235000)

enum {
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_TIME_CONV = 79,
};

enum config_bits {
    CONFIG_PT = 1 << 0,
    CONFIG_CYC = 1 << 1,
    CONFIG_MTC = 1 << 9,
    CONFIG_TSC = 1 << 10,
    CONFIG_NORETCOMP = 1 << 11,
    CONFIG_BRANCH = 1 << 13,
    CONFIG_MTC_PERIOD = 0xf << 14,
};

struct ring {
    uint32_t tid;
    struct thread_stream stream;
};

struct contents {
    struct buffer records;
    VEC(struct ring) rings;
    uint64_t end_tsc;
};

static void pad(struct buffer *buffer)
{
    while (buffer->count % sizeof(uint64_t))
        buffer_u8(buffer, 0);
}

static size_t begin_record(struct buffer *out, uint32_t type, uint16_t misc)
{
    const struct perf_event_header header = {.type = type, .misc = misc};
    buffer_bytes(out, &header, sizeof(header));
    return out->count - sizeof(header);
}

static void end_record(struct buffer *out, size_t start)
{
    const uint16_t size_bytes = (uint16_t)(out->count - start);
    memcpy(out->items + start + offsetof(struct perf_event_header, size), &size_bytes,
           sizeof(size_bytes));
}

static size_t begin_task_record(struct buffer *out, uint32_t type, uint32_t pid, uint32_t tid)
{
    const size_t start = begin_record(out, type, PERF_RECORD_MISC_USER);
    buffer_u32(out, pid);
    buffer_u32(out, tid);
    return start;
}

static void end_task_record(struct buffer *out, size_t start, uint32_t pid, uint32_t tid,
                            uint64_t time_ns)
{
    pad(out);
    buffer_u32(out, pid);
    buffer_u32(out, tid);
    buffer_u64(out, time_ns);
    buffer_u64(out, EVENT_ID);
    end_record(out, start);
}

static void put_words(struct buffer *out, uint32_t type, const uint64_t *words, size_t size_bytes)
{
    const size_t start = begin_record(out, type, 0);
    buffer_bytes(out, words, size_bytes);
    end_record(out, start);
}

static void put_machine(struct buffer *out)
{
    const uint64_t time[] = {TIME_SHIFT, 1 << TIME_SHIFT, 0};
    const uint64_t info[] = {AUXTRACE_INTEL_PT,
                             PMU_TYPE,
                             time[0],
                             time[1],
                             time[2],
                             true, /* the time of zero is known */
                             CONFIG_TSC,
                             CONFIG_NORETCOMP,
                             false, /* context switches */
                             false, /* snapshot */
                             false, /* a ring per CPU */
                             CONFIG_MTC,
                             CONFIG_MTC_PERIOD,
                             TRACE_UNIT_TSC_PER_CTC,
                             1,
                             CONFIG_CYC,
                             TRACE_UNIT_CORE_RATIO,
                             0 /* the length of the address filter */};
    put_words(out, RECORD_TIME_CONV, time, sizeof(time));
    put_words(out, RECORD_AUXTRACE_INFO, info, sizeof(info));
}

/* A reader has no other way to tell that the vDSO is this machine's. */
static void put_vdso_id(struct buffer *out, size_t record_start)
{
    struct elf_file *vdso = elf_file_own_vdso();
    const uint16_t misc = PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID;
    const struct build_id id = vdso ? vdso->build_id : (struct build_id){0};
    memcpy(out->items + record_start + offsetof(struct perf_event_header, misc), &misc,
           sizeof(misc));
    buffer_u32(out, id.size_bytes);
    buffer_bytes(out, id.bytes, sizeof(id.bytes));
    elf_file_close(vdso);
}

static void put_mapping(struct buffer *out, uint32_t pid, const struct code_mapping *mapping,
                        uint64_t time_ns)
{
    const uint8_t no_device_or_inode[24] = {0};
    const size_t start = begin_task_record(out, PERF_RECORD_MMAP2, pid, pid);
    buffer_u64(out, mapping->start);
    buffer_u64(out, mapping->end - mapping->start);
    buffer_u64(out, mapping->file_offset);
    if (strcmp(mapping->path, "[vdso]") == 0)
        put_vdso_id(out, start);
    else
        buffer_bytes(out, no_device_or_inode, sizeof(no_device_or_inode));
    buffer_u32(out, PROT_READ | PROT_EXEC);
    buffer_u32(out, MAP_PRIVATE);
    buffer_string(out, *mapping->path ? mapping->path : "//anon");
    end_task_record(out, start, pid, pid, time_ns);
}

static void put_thread(struct buffer *out, uint32_t pid, uint32_t tid, uint64_t start_ns)
{
    size_t start = begin_task_record(out, PERF_RECORD_COMM, pid, tid);
    buffer_string(out, "generated");
    end_task_record(out, start, pid, tid, 0);
    start = begin_task_record(out, PERF_RECORD_ITRACE_START, pid, tid);
    end_task_record(out, start, pid, tid, start_ns);
}

static void put_aux_record(struct buffer *out, uint32_t pid, const struct ring *ring)
{
    const size_t start = begin_record(out, PERF_RECORD_AUX, 0);
    buffer_u64(out, 0);
    buffer_u64(out, ring->stream.bytes.count);
    buffer_u64(out, 0);
    end_task_record(out, start, pid, ring->tid, ring->stream.end_tsc);
}

/* In one piece, since perf cannot read a packet that straddles two. */
static void write_ring(const struct ring *ring, uint32_t index, FILE *out)
{
    const uint64_t words[] = {ring->stream.bytes.count, 0, ring->stream.end_tsc,
                              index | (uint64_t)ring->tid << 32, UINT32_MAX /* no CPU */};
    struct buffer record = {0};
    put_words(&record, RECORD_AUXTRACE, words, sizeof(words));
    fwrite(record.items, 1, record.count, out);
    fwrite(ring->stream.bytes.items, 1, ring->stream.bytes.count, out);
    vec_fini(&record);
}

/* perf script prints branch targets only if the file has this feature, though it may be empty. */
static void write_aux_index(uint64_t offset, FILE *out)
{
    const uint64_t section_and_count[] = {offset + 2 * sizeof(uint64_t), sizeof(uint64_t), 0};
    fwrite(section_and_count, sizeof(section_and_count), 1, out);
}

static uint64_t config_word(const struct trace_config *config)
{
    return CONFIG_PT | CONFIG_BRANCH | (config->cyc ? CONFIG_CYC : 0) |
           (config->mtc ? CONFIG_MTC : 0) | (config->tsc ? CONFIG_TSC : 0) |
           (config->noretcomp ? CONFIG_NORETCOMP : 0) | (uint64_t)config->mtc_period << 14 |
           (uint64_t)config->cyc_thresh << 19 | (uint64_t)config->psb_period << 24;
}

/* The header, the event's id, and the event. Gives the offset of the data's end. */
static uint64_t write_head(const struct trace_config *config, uint64_t data_bytes, FILE *out)
{
    const struct perf_event_attr attr = {
        .type = PMU_TYPE,
        .size = PERF_ATTR_SIZE_VER5,
        .config = config_word(config),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .sample_id_all = 1,
    };
    const uint64_t ids[] = {FILE_HEADER_BYTES, sizeof(uint64_t)};
    const uint64_t attr_offset = ids[0] + ids[1];
    const uint64_t attr_bytes = attr.size + sizeof(ids);
    const uint64_t header[FILE_HEADER_BYTES / sizeof(uint64_t) - 1] = {
        FILE_HEADER_BYTES, attr_bytes, attr_offset, attr_bytes,           attr_offset + attr_bytes,
        data_bytes,        0,          0,           1 << FEATURE_AUXTRACE};
    fputs("PERFILE2", out);
    fwrite(header, sizeof(header), 1, out);
    fwrite(&(uint64_t){EVENT_ID}, sizeof(uint64_t), 1, out);
    fwrite(&attr, attr.size, 1, out);
    fwrite(ids, sizeof(ids), 1, out);
    return attr_offset + attr_bytes + data_bytes;
}

static void add_process(struct contents *contents, const struct step_log *log,
                        const struct perf_data_options *options)
{
    struct buffer *records = &contents->records;
    const uint32_t pid = step_log_tid(log, 0);
    const size_t first_ring = contents->rings.count;
    struct encoding encoding = options->encoding;
    encoding.start_tsc = contents->end_tsc;
    for (uint32_t thread = 0, tid; (tid = step_log_tid(log, thread)); thread++) {
        struct ring *ring = vec_add(&contents->rings);
        *ring = (struct ring){tid, encode_thread(log, tid, &encoding)};
        pad(&ring->stream.bytes);
        put_thread(records, pid, tid, encoding.start_tsc);
        contents->end_tsc = max_u64(contents->end_tsc, ring->stream.end_tsc);
        encoding.min_bytes = 0;
    }
    vec_foreach(mapping, &log->mappings)
        put_mapping(records, pid, mapping, 0);
    for (size_t i = first_ring; i < contents->rings.count; i++) {
        const struct ring *ring = &contents->rings.items[i];
        for (size_t lap = 0; options->remaps && lap < ring->stream.laps_tsc.count; lap++)
            vec_foreach(mapping, &log->mappings)
                put_mapping(records, pid, mapping, ring->stream.laps_tsc.items[lap]);
        put_aux_record(records, pid, ring);
    }
}

static void shift(uint64_t *address)
{
    if (*address >= LOWEST_RANDOM_ADDRESS)
        *address -= PROCESS_SHIFT_BYTES;
}

/* Makes it the log of another run of the program, with new tids and addresses. */
static void renumber(struct step_log *log)
{
    uint32_t lowest = UINT32_MAX, highest = 0;
    vec_foreach(branch, &log->branches) {
        lowest = (uint32_t)min_u64(lowest, branch->tid);
        highest = (uint32_t)max_u64(highest, branch->tid);
    }
    vec_foreach(branch, &log->branches) {
        branch->tid += highest - lowest + 1;
        shift(&branch->from);
        shift(&branch->to);
    }
    vec_foreach(mapping, &log->mappings) {
        shift(&mapping->start);
        shift(&mapping->end);
    }
}

void write_perf_data(struct step_log *log, const struct perf_data_options *options, FILE *out)
{
    struct contents contents = {.end_tsc = options->encoding.start_tsc};
    put_machine(&contents.records);
    add_process(&contents, log, options);
    for (uint32_t process = 1; process < options->processes; process++) {
        renumber(log);
        add_process(&contents, log, options);
    }

    uint64_t data_bytes = contents.records.count;
    vec_foreach(ring, &contents.rings)
        data_bytes += ring->stream.bytes.count + AUXTRACE_RECORD_BYTES;
    const uint64_t data_end = write_head(&options->encoding.config, data_bytes, out);
    fwrite(contents.records.items, 1, contents.records.count, out);
    vec_foreach(ring, &contents.rings) {
        write_ring(ring, (uint32_t)(ring - contents.rings.items), out);
        thread_stream_fini(&ring->stream);
    }
    write_aux_index(data_end, out);
    vec_fini(&contents.rings);
    vec_fini(&contents.records);
}
