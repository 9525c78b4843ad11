#include "record/source/stack_writer.h"

#define MAX_KERNEL_FRAMES 128
#define MAX_USER_FRAMES 1024

static void catch_up_with_mappings(struct stack_writer *writer, uint64_t time_ns)
{
    struct source *sideband = writer->context->sideband;
    if (time_ns <= writer->mappings_ns)
        return;
    writer->mappings_ns = clock_now_ns();
    sideband->ops->drain(sideband);
}

bool stack_writer_is_of_target(struct stack_writer *writer, const struct raw_stack *stack)
{
    catch_up_with_mappings(writer, stack->time_ns);
    return code_tracker_is_target(writer->context->code, stack->pid, stack->time_ns);
}

static struct unwind_result unwind_user(struct stack_writer *writer, const struct raw_stack *stack,
                                        struct location *frames, uint8_t *flags)
{
    struct code_tracker *code = writer->context->code;
    catch_up_with_mappings(writer, stack->time_ns);
    struct stack_copy user = *stack->user;
    struct source *probes = writer->context->probes;
    if (probes)
        user.registers.values[UNWIND_IP] = probes->ops->true_ip(
            probes, stack->pid, stack->tid, stack->time_ns - stack->age_ns, &user.registers);
    struct thread_stack taken = {.pid = stack->pid,
                                 .tid = stack->tid,
                                 .time_ns = stack->time_ns,
                                 .copy = &user,
                                 .extra = stack->extra,
                                 .waiting_tls_base = stack->waiting_tls_base};
    taken.sample_flags = flags;
    if (!stack->is_32_bit)
        return code_tracker_unwind(code, &taken, frames, MAX_USER_FRAMES);
    *frames = code_tracker_locate(code, stack->pid, stack->time_ns,
                                  stack->user->registers.values[UNWIND_IP]);
    return (struct unwind_result){1, UNWIND_LOST};
}

enum unwind_end stack_writer_add(struct stack_writer *writer, const struct raw_stack *stack)
{
    copier_give_way(writer->context->copier);
    struct location frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES];
    const size_t kernel_count = min_u64(stack->kernel_count, MAX_KERNEL_FRAMES);
    if (kernel_count)
        code_tracker_locate_kernel(writer->context->code, stack->kernel, kernel_count, frames);
    uint8_t flags = stack->is_after_io ? SAMPLE_AFTER_IO : 0;
    const struct unwind_result user =
        stack->user ? unwind_user(writer, stack, frames + kernel_count, &flags)
                    : (struct unwind_result){0, UNWIND_REACHED_ENTRY};
    const struct event event = {
        .time_ns = stack->time_ns,
        .tid = stack->tid,
        .cpu = stack->cpu,
        .kind = EVENT_SAMPLE,
        .text = stack->event_name,
        .sample = {.kind = (uint8_t)stack->kind,
                   .flags = (user.end == UNWIND_REACHED_ENTRY ? 0 : SAMPLE_PARTIAL) | flags,
                   .frame_count = (uint16_t)(kernel_count + user.count),
                   .kernel_count = (uint16_t)kernel_count,
                   .age_ns = stack->age_ns,
                   .frames = frames},
    };
    capture_add_event(writer->context->capture, &event);
    return user.end;
}

void stack_writer_add_loss(const struct stack_writer *writer, uint16_t cpu, uint64_t since_ns,
                           uint64_t until_ns, uint64_t count)
{
    const struct event event = {
        .time_ns = since_ns,
        .cpu = cpu,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(until_ns, since_ns), count, LOST_SAMPLES},
    };
    if (count)
        capture_add_event(writer->context->capture, &event);
}
