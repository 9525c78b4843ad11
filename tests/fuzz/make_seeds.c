/* make_seeds CAPTURE FOLDER: writes the seeds that are not text, into FOLDER/TARGET/. */
#include "base/safe_open.h"
#include "capture/chunk.h"
#include "perf/export/export.h"
#include "tests/fuzz/draft.h"
#include "tests/fuzz/pt_input.h"
#include "tests/support/perf_bytes.h"
#include "tests/support/pt_script.h"
#include "tests/support/random_events.h"
#include "tests/support/random_story.h"
#include "tests/support/v8_image.h"

#include <err.h>
#include <fcntl.h>
#include <unistd.h>

#define STORIES 4
#define STORY_STEPS 80

static int create(const char *path)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        err(1, "cannot create %s", path);
    return fd;
}

/* Frees the seed. */
static void save(const char *stem, uint32_t number, struct buffer seed)
{
    char *path = xasprintf("%s-%u", stem, number);
    const int fd = create(path);
    if (write(fd, seed.items, seed.count) != (ssize_t)seed.count)
        err(1, "cannot write %s", path);
    close(fd);
    free(path);
    vec_fini(&seed);
}

struct drafter {
    struct buffer draft;
    uint64_t last_ns;
};

static void add_to_draft(void *context, const struct event *event)
{
    struct drafter *drafter = context;
    draft_add_event(&drafter->draft, event, drafter->last_ns);
    drafter->last_ns = event->time_ns;
}

static void write_drafts(const struct buffer *capture)
{
    for (uint32_t plain = 0; plain < 2; plain++) {
        struct buffer draft = {0};
        draft_from_capture(capture, plain, &draft);
        save("capture/fixture", plain, draft);
    }
    for (uint32_t story = 0; story < STORIES; story++) {
        struct drafter drafter = {0};
        draft_begin_part(&drafter.draft, DRAFT_PLAIN_EVENTS);
        random_story(story, STORY_STEPS, &(struct event_sink){add_to_draft, &drafter});
        for (uint64_t i = 0, seed = (uint64_t)story << 32; i < 10; i++) {
            const struct event event = random_event(&seed, drafter.last_ns + 1000);
            add_to_draft(&drafter, &event);
        }
        save("capture/story", story, drafter.draft);
    }
}

static void write_export(int capture_fd)
{
    struct recording *recording = NULL;
    struct error error;
    const int fd = create("perf_data/fixture");
    if (recording_open(capture_fd, "the capture", &(struct recording_options){0}, &recording,
                       &error) ||
        export_perf_data(&(struct export_job){recording, "the capture", "its export", fd}, &error))
        errx(1, "%s", error.message);
    recording_free(recording);
    close(fd);
}

#define FIELD(declaration, offset) "\tfield:" declaration ";\toffset:" #offset ";\tsize:4;\n"

/* The payloads are alike: two tids, a state or a CPU, and a name. */
static void add_tracepoints(struct perf_bytes *file, uint32_t namespace_shift)
{
    static const char *const names[] = {"sched_switch",       "sched_waking",
                                        "sched_wakeup",       "sched_migrate_task",
                                        "sched_process_fork", "sched_process_exec"};
    static const char *const formats[] = {
        FIELD("int prev_pid", 8) FIELD("int next_pid", 12) FIELD("long prev_state", 16)
            FIELD("char next_comm[4]", 20) "\nprint fmt: __print_flags(REC->prev_state, \"|\", "
                                           "{ 1, \"S\" }, { 2, \"D\" })\n",
        FIELD("int pid", 8) FIELD("int target_cpu", 16) FIELD("char comm[4]", 20),
        FIELD("int pid", 8) FIELD("int target_cpu", 16),
        FIELD("int pid", 8) FIELD("int dest_cpu", 16),
        FIELD("int parent_pid", 12) FIELD("int child_pid", 8),
        FIELD("int pid", 8) FIELD("int old_pid", 8) FIELD("__data_loc char[] filename", 24)};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        perf_bytes_tracepoint(file, names[i], formats[i]);
    for (uint32_t i = 0; i < 2 * ARRAY_SIZE(names); i++) {
        const uint32_t subject = 7 + i / 6, other = 8 - i / 6, current = i % 6 ? other : subject;
        const uint32_t raw[] = {28, 0, current, subject, other, 1, 'a', 20 | 2 << 16};
        perf_bytes_sample(file, 1 + i % 6, 1000 + 100 * i, 0, current + namespace_shift, raw,
                          sizeof(raw));
    }
}

static void add_samples(struct perf_bytes *file)
{
    const uint64_t ticks = perf_bytes_event(file, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK,
                                            USUAL_FIELDS | PERF_SAMPLE_CALLCHAIN);
    const uint64_t copies =
        perf_bytes_event(file, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES,
                         USUAL_FIELDS | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
    vec_last(&file->events)->sample_regs_user = 7 << 6; /* bp, sp and ip */
    perf_bytes_sideband(file, PERF_RECORD_COMM, 0, 10, 0, 7, WORDS(PAIR(7, 7), 'a'));
    perf_bytes_sideband(file, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, 20, 0, 7,
                        WORDS(PAIR(7, 7), 0x1000, 0x1000, 0, '/' | 'a' << 8));
    perf_bytes_sideband(file, PERF_RECORD_FORK, 0, 30, 0, 7, WORDS(PAIR(9, 7), PAIR(9, 7), 30));
    perf_bytes_sample(
        file, ticks, 40, 0, 7,
        WORDS(5, PERF_CONTEXT_KERNEL, UINT64_MAX << 31, PERF_CONTEXT_USER, 0x1010, 0x1020));
    perf_bytes_end_round(file);
    perf_bytes_sample(file, copies, 50, 0, 7,
                      WORDS(PERF_SAMPLE_REGS_ABI_64, 0x7000, 0x7000, 0x1010, 16, 0, 0x1020, 16));
    perf_bytes_sideband(file, PERF_RECORD_LOST, 0, 60, 0, 7, WORDS(ticks, 3));
    perf_bytes_sideband(file, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, 70, 0, 7,
                        WORDS(PAIR(9, 9)));
    perf_bytes_sideband(file, PERF_RECORD_EXIT, 0, 80, 0, 9, WORDS(PAIR(9, 7), PAIR(9, 7), 80));
}

static void write_perf_files(void)
{
    for (uint32_t i = 0; i < 5; i++) {
        struct perf_bytes file = {0};
        if (i < 2)
            add_tracepoints(&file, 100 * i);
        else
            add_samples(&file);
        if (i >= 3)
            perf_bytes_compress(&file, i == 3 ? 81 : 83, 200);
        save("perf_data/file", i, perf_bytes_as_file(&file));
        save("perf_data/pipe", i, perf_bytes_as_pipe(&file));
        perf_bytes_fini(&file);
    }
}

static const struct pt_input pt_head = {
    .config = 0x2402, /* branches, TSC and CYC */
    .first_piece_bytes = 40,
    .piece_flags = {PT_PIECE_FRESH},
    .cpu_model = 85,
    .max_nonturbo_ratio = 30,
    .tsc_art_ratio = 100,
    .code = {
        "\xe8\x0b\0\0\0\xff\xd0\x0f\x05\xeb\xf5", /* call 1; call *%rax; syscall; again */
        "\xe8\x0b\0\0\0\x75\xf9\xc3",             /* call 2; jne again; ret */
        "\x74\x3e\xc3",                           /* je 6; ret */
        "\xf3\x48\x0f\xae\xe0\xff\xe0",           /* ptwrite %rax; jmp *%rax */
        "\x48\x0f\x07",                           /* sysret */
        "\x48\xcf",                               /* iret */
        "\xc7\xf8\0\0\0\0\x0f\x01\xd5\xc3",       /* xbegin; xend; ret */
        "\xeb\x9e",                               /* jmp 1 */
    }};

static const void *at(uint64_t base, uint64_t function, uint64_t offset)
{
    return (const void *)(uintptr_t)(base + function * PT_INPUT_FUNCTION_BYTES + offset);
}

static void add_pt_round(struct buffer *seed, uint64_t tsc, bool with_kernel)
{
    const uint64_t user = PT_INPUT_USER_ADDRESS;
    script_psb(seed, tsc, at(user, 0, 0));
    script_ratio(seed, 30);
    script_tnt(seed, "NTTNT");
    script_packet(seed, (struct pt_packet){.type = ppt_mtc, .payload.mtc.ctc = 1});
    script_packet(seed, (struct pt_packet){.type = ppt_cyc, .payload.cyc.value = 20});
    script_tnt(seed, "NT");
    script_tip(seed, at(user, 3, 0));
    script_packet(seed,
                  (struct pt_packet){.type = ppt_ptw, .payload.ptw = {.payload = 7, .plc = 1}});
    script_tip(seed, at(user, 0, 7));
    if (with_kernel) {
        script_tip(seed, at(PT_INPUT_KERNEL_ADDRESS, 1, 0));
        script_tnt(seed, "NTN");
        script_tip(seed, at(PT_INPUT_KERNEL_ADDRESS, 4, 0));
        script_tip(seed, at(user, 0, 9));
    } else {
        script_disable(seed, tsc + 200);
        script_enable(seed, tsc + 310, at(user, 0, 9));
    }
    script_tnt(seed, "T");
    script_transaction(seed, true, false, at(user, 6, 0));
    script_interrupt(seed, tsc + 400, at(user, 6, 6));
    script_enable(seed, tsc + 450, at(user, 6, 6));
    script_overflow(seed, tsc + 500, at(user, 1, 0));
    script_tnt(seed, "NT");
}

static void write_pt(void)
{
    static const uint8_t flags[] = {0, PT_INPUT_KERNEL, PT_INPUT_PER_THREAD | PT_INPUT_SNAPSHOT};
    for (uint32_t i = 0; i < ARRAY_SIZE(flags); i++) {
        struct pt_input head = pt_head;
        head.flags = flags[i];
        struct buffer seed = {0};
        buffer_bytes(&seed, &head, sizeof(head));
        add_pt_round(&seed, 100, flags[i] & PT_INPUT_KERNEL);
        add_pt_round(&seed, 2200, flags[i] & PT_INPUT_KERNEL);
        save("pt/script", i, seed);
    }
}

int main(int argc, char **argv)
{
    const int capture_fd = argc == 3 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
    if (capture_fd < 0 || chdir(argv[2]))
        errx(2, "usage: make_seeds CAPTURE FOLDER");
    write_export(capture_fd);
    struct buffer capture = {0};
    read_text_and_close(capture_fd, MIB, &capture);
    write_drafts(&capture);
    vec_fini(&capture);
    write_perf_files();
    write_pt();
    for (uint8_t version = 0; version < V8_IMAGE_VERSIONS; version++)
        save("v8/image", version, v8_image_build(version).bytes);
    return 0;
}
