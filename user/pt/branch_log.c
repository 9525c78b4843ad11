#include "pt/branch_log.h"

#include "pt/owner.h"

#define BUS_MHZ 100

static const char NO_DATA[] = "no PT data";

static uint64_t to_ns(const struct branch_log *log, uint64_t tsc)
{
    return clock_map_to_ns(&log->inputs->data->clock, tsc);
}

void branch_log_move_line(struct branch_log *log, uint64_t tsc)
{
    const uint64_t whole_tsc = tsc_extend(tsc, log->segment->reference_tsc);
    log->clock_line = clock_line_at(&log->inputs->data->clock, whole_tsc);
    log->clock_line.start_tsc -= whole_tsc - tsc;
}

static void begin_run(struct branch_log *log, thread_id thread, uint64_t order_ns)
{
    *vec_add(&log->list.runs) = (struct branch_run){order_ns, log->list.branches.count, thread};
    log->over_ns = UINT64_MAX;
}

static void add_gap(struct branch_log *log, uint64_t time_ns)
{
    *vec_add(&log->list.branches) =
        (struct branch){.time_ns = time_ns, .kind = BRANCH_GAP, .reason = log->gap_reason};
}

static void add_bare_time(struct branch_log *log)
{
    if (log->tracing && log->over_ns != UINT64_MAX)
        *vec_add(&log->list.branches) =
            (struct branch){.time_ns = log->over_ns, .kind = BRANCH_TIME};
    log->over_ns = UINT64_MAX;
}

/* Tells each thread whose branches the ring would have held from the break up to `end_ns`. */
static void end_break(struct branch_log *log, uint64_t end_ns)
{
    const struct model *model = log->inputs->model;
    const struct pt_segment *segment = log->segment;
    const uint64_t start_ns = log->gap_start_ns;
    if (!log->gap_reason)
        return;
    if (segment->tid) {
        begin_run(log, model_find_thread(model, segment->tid, start_ns), start_ns);
        add_gap(log, start_ns);
    } else if (segment->cpu < model->cpus.count) {
        const struct cpu *cpu = &model->cpus.items[segment->cpu];
        for (size_t i = sched_slice_index_at(cpu, start_ns);
             i < cpu->slices.count && cpu->slices.items[i].start_ns < end_ns; i++) {
            const struct sched_slice *slice = &cpu->slices.items[i];
            if (!is_target(model, slice->thread))
                continue;
            begin_run(log, slice->thread, max_u64(slice->start_ns, start_ns));
            add_gap(log, max_u64(slice->start_ns, start_ns));
        }
    }
    log->gap_reason = NULL;
}

void branch_log_break(struct branch_log *log, enum break_kind kind, const char *reason)
{
    const bool counts = !predates_model(log->inputs->model, log->now_ns);
    log->counts.breaks += counts && kind != BREAK_OVERWRITTEN;
    log->counts.losses += counts && kind == BREAK_LOSS;
    if (log->gap_reason && kind == BREAK_OVERWRITTEN)
        return;
    if (!log->gap_reason)
        log->gap_start_ns = log->now_ns;
    log->gap_reason = reason;
    add_bare_time(log);
    if (log->tracing)
        add_gap(log, log->now_ns);
    log->tracing = false;
    log->transaction_flag = 0;
}

void branch_log_begin(struct branch_log *log, struct branch_list list,
                      const struct pt_inputs *inputs, const struct pt_segment *segment,
                      struct code_cache *cache)
{
    *log = (struct branch_log){
        .list = list, .over_ns = UINT64_MAX, .inputs = inputs, .segment = segment, .cache = cache};
    log->end_ns = segment->end_tsc ? to_ns(log, segment->end_tsc) : UINT64_MAX;
    if (segment->after_overwritten)
        branch_log_break(log, BREAK_OVERWRITTEN, NO_DATA);
    if (segment->start_tsc) {
        log->now_ns = to_ns(log, segment->start_tsc);
        end_break(log, log->now_ns);
    }
    if (segment->is_skipped)
        branch_log_break(log, BREAK_OVERWRITTEN, "PT not decoded");
}

struct branch_list branch_log_end(struct branch_log *log)
{
    add_bare_time(log);
    if (log->segment->end == SEGMENT_LOST)
        branch_log_break(log, BREAK_LOSS, "PT data lost: the ring was full");
    else if (log->segment->end == SEGMENT_OVERWRITTEN)
        branch_log_break(log, BREAK_OVERWRITTEN, NO_DATA);
    end_break(log, log->end_ns);
    return log->list;
}

struct code_range branch_log_range(const struct branch_log *log, uint64_t ip)
{
    return code_cache_find(log->cache, log->process, ip, log->now_ns, log->end_ns);
}

static void show_ratio(struct branch_log *log)
{
    const thread_id thread = vec_last(&log->list.runs)->thread;
    if (!log->ratio || (log->ratio == log->shown_ratio && thread == log->shown_thread))
        return;
    log->shown_ratio = log->ratio;
    log->shown_thread = thread;
    branch_log_append(log, BRANCH_FREQUENCY, 0, (uint64_t)log->ratio * BUS_MHZ, NULL, 0);
}

void branch_log_ratio(struct branch_log *log, uint8_t ratio)
{
    log->ratio = ratio;
    if (log->tracing)
        show_ratio(log);
}

void branch_log_ptwrite(struct branch_log *log, uint64_t value)
{
    if (log->tracing)
        branch_log_append(log, BRANCH_PTWRITE, 0, value, NULL, log->transaction_flag);
}

static void start_run(struct branch_log *log, struct owner owner, enum branch_kind kind,
                      uint64_t ip)
{
    log->joined_midway = kind == BRANCH_SYNC && is_kernel_address(ip);
    end_break(log, log->now_ns);
    begin_run(log, owner.thread, owner.time_ns);
    log->now_ns = max_u64(log->now_ns, owner.time_ns);
    log->process = owner_process(log->inputs->model, owner, ip);
    log->range = log->read_range = (struct code_range){0};
    log->tracing = true;
    branch_log_add(log, kind, 0, ip, 0);
    show_ratio(log);
}

static struct owner find_owner(const struct branch_log *log, uint64_t ip)
{
    const struct model *model = log->inputs->model;
    const struct pt_segment *segment = log->segment;
    if (segment->tid)
        return (struct owner){model_find_thread(model, segment->tid, log->now_ns), log->now_ns};
    return is_kernel_address(ip) ? owner_in_kernel(model, segment->cpu, log->now_ns)
                                 : owner_at(model, segment->cpu, log->now_ns);
}

void branch_log_start(struct branch_log *log, enum branch_kind kind, uint64_t ip)
{
    start_run(log, find_owner(log, ip), kind, ip);
}

bool branch_log_would_have_code(const struct branch_log *log, uint64_t ip)
{
    const struct owner owner = find_owner(log, ip);
    const struct code_range range =
        code_cache_find(log->cache, owner_process(log->inputs->model, owner, ip), ip,
                        max_u64(log->now_ns, owner.time_ns), log->end_ns);
    return ip - range.address < range.code_bytes;
}

/* The last run ends in the scheduler. Corrects its thread, and gives the next one. */
static struct owner hand_over(struct branch_log *log)
{
    struct branch_run *run = vec_last(&log->list.runs);
    const struct handover handover = owner_handover(log->inputs->model, log->segment->cpu,
                                                    run->order_ns, log->joined_midway, log->now_ns);
    if (handover.previous != THREAD_NONE)
        run->thread = handover.previous;
    log->joined_midway = false;
    return handover.next;
}

/* Each thread stops at the entry of __switch_to, which is also where it later goes on. */
/* NOLINTNEXTLINE(misc-no-recursion): neither a stop nor a start switches. */
void branch_log_switch(struct branch_log *log, uint64_t ip)
{
    if (log->segment->tid)
        return;
    const struct owner next = hand_over(log);
    branch_log_add(log, BRANCH_STOP, ip, 0, 0);
    start_run(log, next, BRANCH_START, ip);
}

void branch_log_add(struct branch_log *log, enum branch_kind kind, uint64_t from, uint64_t to,
                    uint8_t flags)
{
    if (!code_range_holds(&log->range, to))
        log->range = to ? branch_log_range(log, to) : (struct code_range){0};
    branch_log_put(log, kind, from, to, log->range.function, flags | target_flags(&log->range, to));
    if (kind == BRANCH_STOP || (kind == BRANCH_SYSCALL && !to))
        log->tracing = false;
    if (kind == BRANCH_STOP && log->joined_midway && !log->segment->tid && is_kernel_address(from))
        hand_over(log);
}

size_t branch_log_read(struct branch_log *log, uint64_t ip, uint8_t *out, size_t size_bytes)
{
    struct code_range *range = &log->read_range;
    if (ip - range->address >= range->code_bytes || !code_range_is_current(range, log->now_ns))
        *range = branch_log_range(log, ip);
    const uint64_t offset = ip - range->address;
    if (offset >= range->code_bytes)
        return 0;
    size_bytes = min_u64(size_bytes, range->code_bytes - offset);
    memcpy(out, range->code + offset, size_bytes);
    return size_bytes;
}
