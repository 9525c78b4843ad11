#include "record/perf/sampler.h"

#include "base/threads.h"
#include "record/perf/event_set.h"
#include "record/perf/proc.h"
#include "record/source/stack_writer.h"
#include "record/source/tick_period.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

/* A sample takes the full size of its stack copy, used or not, and must stay under 64K. */
#define SMALLEST_COPY_BYTES (8 * KIB)
#define LARGEST_COPY_BYTES (60 * KIB)
#define COPIES_PER_RING 64
#define SMALLEST_RING_BYTES (16 * KIB)
#define MARK_RING_BYTES MIB
#define STACK_RING_BYTES (8 * MIB)
#define PRIVILEGED_TOTAL_BYTES (128 * MIB)
#define SIDEBAND_BYTES (260 * KIB)

/* So many stacks at switches, on one CPU in one window, cost it about 1%. */
#define WAITS_PER_WINDOW 128
#define WAIT_WINDOW_NS (50 * NS_PER_MS)
/*
 * How far a wait's stack is dated after its switch: past the sideband's record of the same switch,
 * and before the thread's next one.
 */
#define MIN_SWITCH_SPREAD_NS 2000
#define MAX_SWITCH_SPREAD_NS 100000

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} COUNTED[COUNTED_EVENTS] = {
    [COUNTED_CACHE_MISSES] = {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    [COUNTED_BRANCH_MISSES] = {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    [COUNTED_PAGE_FAULTS] = {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
};

/* What the sampler of waits knows of a CPU. */
struct wait_cpu {
    struct raw_stack stack; /* awaits the record of its switch, if it has a tid */
    struct stack_copy user;
    uint64_t window_end_ns;
    uint32_t window_count;
    bool paused;
    uint8_t bytes[LARGEST_COPY_BYTES];
};

struct sampler {
    struct source source;
    struct perf_set set;
    struct stack_writer stacks;
    enum sample_kind kind;
    const char *what;
    struct wait_cpu *wait_cpus; /* SAMPLE_WAIT only; by the index in set.cpus */
    uint64_t stop_ns;           /* 0 until then */
    uint64_t skipped_waits_ns;  /* when a wait was last found to have no stack; or 0 */
    uint64_t throttled_ns;
};

static struct sampler *sampler_of(struct source *source)
{
    return CONTAINER_OF(source, struct sampler, source);
}

bool counted_events_parse(const char *list, uint32_t *events)
{
    for (;; list++) {
        const size_t length = strcspn(list, ",");
        uint32_t event = 0;
        while (event < COUNTED_EVENTS && (strlen(COUNTED[event].name) != length ||
                                          strncmp(COUNTED[event].name, list, length) != 0))
            event++;
        if (event == COUNTED_EVENTS)
            return false;
        *events |= 1U << event;
        list += length;
        if (!*list)
            return true;
    }
}

struct raw_stack sampler_stack_of(const struct perf_set *set, const struct perf_record *record,
                                  struct stack_copy *user)
{
    const struct perf_sample *sample = &record->sample;
    *user = (struct stack_copy){
        registers_from_perf(sample->user_registers.values, set->attr.sample_regs_user),
        sample->user_stack.next, cursor_left(&sample->user_stack), NULL};
    return (struct raw_stack){
        .time_ns = record->origin.time_ns,
        .pid = record->origin.pid,
        .tid = record->origin.tid,
        .cpu = (uint16_t)record->origin.cpu,
        .user = user,
        .is_32_bit = sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_32,
    };
}

static struct raw_stack stack_of(const struct sampler *sampler, const struct perf_record *record,
                                 struct stack_copy *user)
{
    struct raw_stack stack = sampler_stack_of(&sampler->set, record, user);
    stack.kind = sampler->kind;
    stack.event_name = sampler->kind == SAMPLE_MARK ? sampler->what : NULL;
    return stack;
}

/* A thread that has been reaped has no ids, and one of the kernel's workers no registers. */
static bool is_user_sample(const struct perf_record *record)
{
    return record->type == PERF_RECORD_SAMPLE && (int32_t)record->origin.tid > 0 &&
           record->sample.user_registers.abi != PERF_SAMPLE_REGS_ABI_NONE;
}

/*
 * perf's copy stops at a page that was never touched, as in a large buffer. Reading a byte of it
 * makes the kernel map its shared page of zeros there, so that later copies go on.
 */
static void fill_holes(const struct raw_stack *stack, uint64_t copy_bytes)
{
    const uint64_t sp = stack->user->registers.values[UNWIND_SP];
    struct iovec pages[LARGEST_COPY_BYTES / PERF_PAGE_BYTES];
    size_t count = 0;
    for (uint64_t offset = stack->user->size_bytes; offset < copy_bytes; offset += PERF_PAGE_BYTES)
        pages[count++] = (struct iovec){(void *)(uintptr_t)(sp + offset), 1};
    uint8_t unused[ARRAY_SIZE(pages)];
    if (!count)
        return;
    const bool was_idle = thread_leave_idle();
    process_vm_readv((pid_t)stack->tid, &(struct iovec){unused, count}, 1, pages, count, 0);
    thread_resume_idle(was_idle);
}

/* Inheritance takes events to exactly a tree of processes. Others reach further. */
static void write_stack(struct sampler *sampler, const struct raw_stack *stack)
{
    const struct perf_set *set = &sampler->set;
    if (((set->reach == REACH_THREADS && set->context->target->scope == TARGET_TREES) ||
         stack_writer_is_of_target(&sampler->stacks, stack)) &&
        stack_writer_add(&sampler->stacks, stack) == UNWIND_COPY_ENDED)
        fill_holes(stack, sampler->set.attr.sample_stack_user);
}

static void read_samples(struct sampler *sampler, struct perf_cpu *cpu)
{
    perf_ring_begin(&cpu->ring);
    for (struct perf_record record; perf_set_next(&sampler->set, cpu, &record);) {
        if (is_user_sample(&record)) {
            struct stack_copy user;
            const struct raw_stack stack = stack_of(sampler, &record, &user);
            write_stack(sampler, &stack);
        } else if (record.type == PERF_RECORD_LOST) {
            stack_writer_add_loss(&sampler->stacks, cpu->number, cpu->last_time_ns,
                                  record.origin.time_ns, record.lost.count);
        }
        if (record.type == PERF_RECORD_THROTTLE)
            sampler->throttled_ns = clock_now_ns();
    }
}

/* A sample comes before its switch by the time of the copy, so the switch's record dates it. */
static void read_waits(struct sampler *sampler, struct perf_cpu *cpu, struct wait_cpu *waits)
{
    perf_ring_begin(&cpu->ring);
    for (struct perf_record record; perf_set_next(&sampler->set, cpu, &record);) {
        if (is_user_sample(&record)) {
            waits->stack = stack_of(sampler, &record, &waits->user);
            waits->user.size_bytes = min_u64(waits->user.size_bytes, sizeof(waits->bytes));
            if (waits->user.size_bytes)
                waits->user.bytes = memcpy(waits->bytes, waits->user.bytes, waits->user.size_bytes);
            waits->window_count++;
            continue;
        }
        if (record.type == PERF_RECORD_SWITCH && record.context_switch.out && waits->stack.tid &&
            waits->stack.tid == record.origin.tid) {
            /* A CPU that is slow to copy is also slow to write the other event's record. */
            const uint64_t copy_ns = sub_or_zero(record.origin.time_ns, waits->stack.time_ns);
            waits->stack.time_ns =
                record.origin.time_ns +
                min_u64(max_u64(copy_ns / 2, MIN_SWITCH_SPREAD_NS), MAX_SWITCH_SPREAD_NS);
            write_stack(sampler, &waits->stack);
        }
        waits->stack.tid = 0;
        if (record.type == PERF_RECORD_LOST)
            sampler->skipped_waits_ns = clock_now_ns();
    }
}

/* Without BPF, nothing can tell at a switch whether the wait will be long enough to matter. */
static void rate_limit_waits(struct sampler *sampler, const struct perf_cpu *cpu,
                             struct wait_cpu *waits)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns >= waits->window_end_ns) {
        if (waits->paused)
            perf_cpu_set_paused(cpu, false);
        waits->paused = false;
        waits->window_count = 0;
        waits->window_end_ns = now_ns + WAIT_WINDOW_NS;
    } else if (waits->window_count >= WAITS_PER_WINDOW && !waits->paused) {
        perf_cpu_set_paused(cpu, true);
        waits->paused = true;
        sampler->skipped_waits_ns = now_ns;
    }
}

static int sampler_start(struct source *source, struct error *error)
{
    struct sampler *sampler = sampler_of(source);
    const int result = perf_set_start(&sampler->set, error);
    /* Stacks stay cut until fill_holes has seen the first. */
    copier_expect_early_work(sampler->set.context->copier);
    return result;
}

static void sampler_drain(struct source *source)
{
    struct sampler *sampler = sampler_of(source);
    for (size_t i = 0; i < sampler->set.cpus.count; i++) {
        struct perf_cpu *cpu = &sampler->set.cpus.items[i];
        if (!sampler->wait_cpus) {
            read_samples(sampler, cpu);
            continue;
        }
        read_waits(sampler, cpu, &sampler->wait_cpus[i]);
        if (!sampler->stop_ns)
            rate_limit_waits(sampler, cpu, &sampler->wait_cpus[i]);
    }
}

static void sampler_retarget(struct source *source, const struct target_change *change)
{
    perf_set_retarget(&sampler_of(source)->set, change);
}

static void sampler_stop(struct source *source)
{
    struct sampler *sampler = sampler_of(source);
    perf_set_freeze(&sampler->set, CPU_UNKNOWN);
    sampler->stop_ns = clock_now_ns();
}

static void sampler_report_pending_losses(struct source *source)
{
    struct sampler *sampler = sampler_of(source);
    const uint64_t end_ns = sampler->stop_ns ? sampler->stop_ns : clock_now_ns();
    vec_foreach(cpu, &sampler->set.cpus) {
        const uint64_t count = perf_set_unreported_loss(&sampler->set, cpu);
        if (!sampler->wait_cpus)
            stack_writer_add_loss(&sampler->stacks, cpu->number, cpu->last_time_ns, end_ns, count);
        else if (count)
            sampler->skipped_waits_ns = end_ns;
    }
}

static void sampler_finish(struct source *source)
{
    sampler_drain(source);
    sampler_report_pending_losses(source);
}

static void sampler_remark(struct source *source, uint64_t since_ns)
{
    const struct sampler *sampler = sampler_of(source);
    const struct notifier *notifier = sampler->set.context->notifier;
    if (sampler->skipped_waits_ns > since_ns)
        notify(notifier, "some waits have no stack, as there were too many; with --kernel every "
                         "long one has");
    if (sampler->throttled_ns > since_ns)
        notify(notifier,
               "the kernel throttled %s, so some are missing; lower --sample-rate, or raise "
               "kernel.perf_event_max_sample_rate",
               sampler->what);
}

static void sampler_free(struct source *source)
{
    struct sampler *sampler = sampler_of(source);
    perf_set_close(&sampler->set);
    free(sampler->wait_cpus);
    free(sampler);
}

/* Opens and closes an event on ourselves. 0 or a negative errno. */
static int try_event(uint32_t type, uint64_t config, bool exclude_kernel)
{
    const struct perf_event_attr attr = {.type = type,
                                         .config = config,
                                         .sample_period = NS_PER_S,
                                         .disabled = 1,
                                         .exclude_kernel = exclude_kernel,
                                         .exclude_hv = 1};
    const int fd = perf_open(&attr, 0, -1);
    return fd < 0 ? fd : close(fd);
}

bool sampler_can_see_waits(void)
{
    return try_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, false) == 0;
}

/* The memory that samplers may lock on each CPU, beside the sideband's ring and PT's. */
static uint64_t lockable_bytes(const struct source_context *context)
{
    const uint64_t cpu_count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (geteuid() == 0 || limit.rlim_cur >= PRIVILEGED_TOTAL_BYTES)
        return max_u64(PRIVILEGED_TOTAL_BYTES / cpu_count, STACK_RING_BYTES / 2);
    char text[32];
    proc_read_text("/proc/sys/kernel/perf_event_mlock_kb", text, sizeof(text));
    return sub_or_zero(strtoull(text, NULL, 10) * KIB + limit.rlim_cur / cpu_count,
                       SIDEBAND_BYTES + context->pt_locked_bytes);
}

static uint64_t ring_bytes_within(uint64_t wanted_bytes, uint64_t limit_bytes)
{
    while (wanted_bytes > SMALLEST_RING_BYTES && wanted_bytes > limit_bytes)
        wanted_bytes /= 2;
    return wanted_bytes;
}

/* A copy's size is fixed at the open, so a ring that came out smaller needs new events. */
int sampler_open_with_stacks(struct perf_set *set, const struct source_context *context,
                             struct perf_set_options *options, struct error *error)
{
    options->attr.sample_type |= PERF_SAMPLE_STACK_USER;
    options->attr.sample_regs_user = registers_perf_mask(UNWIND_ALL_REGISTERS);
    for (;;) {
        options->attr.sample_stack_user =
            (uint32_t)min_u64(max_u64(options->data_bytes / COPIES_PER_RING, SMALLEST_COPY_BYTES),
                              LARGEST_COPY_BYTES);
        const int result = perf_set_open(set, context, options, error);
        if (result || set->cpus.items[0].ring.size_bytes == options->data_bytes)
            return result;
        options->data_bytes = set->cpus.items[0].ring.size_bytes;
        perf_set_close(set);
    }
}

static int sampler_new(const struct source_context *context, enum sample_kind kind,
                       struct perf_set_options *options, struct source **out, struct error *error)
{
    static const struct source_ops ops = {.start = sampler_start,
                                          .drain = sampler_drain,
                                          .stop = sampler_stop,
                                          .finish = sampler_finish,
                                          .free = sampler_free,
                                          .remark = sampler_remark,
                                          .retarget = sampler_retarget,
                                          .report_pending_losses = sampler_report_pending_losses};
    options->wake = true;
    /* What fires in the kernel counts for the user function that called it. */
    options->attr.exclude_kernel = !sampler_can_see_waits();
    options->attr.exclude_hv = 1;
    options->attr.sample_type = PERF_SAMPLE_REGS_USER;
    options->attr.sample_regs_user = registers_perf_mask(UNWIND_BIT(UNWIND_IP));
    struct perf_set set;
    const int result = kind == SAMPLE_MARK
                           ? perf_set_open(&set, context, options, error)
                           : sampler_open_with_stacks(&set, context, options, error);
    if (result)
        return result;
    struct sampler *sampler = xmalloc(sizeof(*sampler));
    *sampler = (struct sampler){
        .source.ops = &ops,
        .set = set,
        .stacks.context = context,
        .kind = kind,
        .what = options->what,
        .wait_cpus = kind == SAMPLE_WAIT ? xcalloc(set.cpus.count, sizeof(struct wait_cpu)) : NULL,
    };
    perf_set_add_to_copier(&sampler->set, kind == SAMPLE_WAIT);
    *out = &sampler->source;
    return 0;
}

/* Ticks may take about half of the memory that can be locked, waits a quarter, marks a 16th. */
int sampler_new_ticks(const struct source_context *context, uint32_t rate_hz, struct source **out,
                      struct error *error)
{
    struct perf_set_options options = {
        .what = "samples",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_CPU_CLOCK,
                 .sample_period = tick_period_ns(rate_hz)},
        .data_bytes = ring_bytes_within(STACK_RING_BYTES, lockable_bytes(context) / 2),
    };
    return sampler_new(context, SAMPLE_TICK, &options, out, error);
}

int sampler_new_waits(const struct source_context *context, struct source **out,
                      struct error *error)
{
    struct perf_set_options options = {
        .what = "stacks at waits",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                 .sample_period = 1,
                 .context_switch = 1},
        .data_bytes = ring_bytes_within(STACK_RING_BYTES, lockable_bytes(context) / 4),
    };
    return sampler_new(context, SAMPLE_WAIT, &options, out, error);
}

int sampler_new_marks(const struct source_context *context, enum counted_event event,
                      uint32_t rate_hz, struct source **out, struct error *error)
{
    const bool is_hardware = COUNTED[event].type == PERF_TYPE_HARDWARE;
    struct perf_set_options options = {
        .what = COUNTED[event].name,
        .attr = {.type = COUNTED[event].type,
                 .config = COUNTED[event].config,
                 .freq = is_hardware,
                 .sample_period = is_hardware ? rate_hz : 1},
        .data_bytes = ring_bytes_within(MARK_RING_BYTES, lockable_bytes(context) / 16),
    };
    const int refusal = -try_event(options.attr.type, options.attr.config, true);
    if (refusal == ENOENT || refusal == ENODEV || refusal == EOPNOTSUPP)
        return error_set(error, refusal,
                         "no %s here: this machine has no counter that can sample them, as is "
                         "usual in a VM; page-faults needs none",
                         options.what);
    return sampler_new(context, SAMPLE_MARK, &options, out, error);
}
