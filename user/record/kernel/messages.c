#include "record/kernel/messages.h"

#include "base/threads.h"
#include "bpf/abi/messages.h"
#include "record/identity/source.h"
#include "record/kernel/runtime_programs.h"
#include "record/source/bpf_ring.h"
#include "record/source/stack_writer.h"

#include <errno.h>
#include <kernel.skel.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#define USER_CS_32 0x23
#define PAGE_BYTES 4096

_Static_assert((int)STACK_AT_TICK == SAMPLE_TICK && (int)STACK_AT_WAIT == SAMPLE_WAIT &&
                   (int)STACK_AT_WAKE == SAMPLE_WAKE && (int)STACK_AT_SIGNAL == SAMPLE_MARK,
               "one numbering");
_Static_assert(sizeof(struct stack_message) + USER_STACK_MAX_BYTES + RUNTIME_MAX_BYTES <
                   SPOOL_BLOCK_BYTES,
               "the largest message can be read");

struct bpf_messages {
    const struct cpu_rings *rings;
    struct bpf_ring *ring;
    struct stack_writer stacks;
    struct runtime_programs programs;
    uint64_t drained_ns;   /* the limit of the previous drain */
    uint64_t end_ns;       /* of the recording, or UINT64_MAX */
    uint64_t *lost_counts; /* by CPU, as reported so far */
    struct buffer text;
    uint8_t stack_bytes[USER_STACK_MAX_BYTES];
};

struct unwind_registers bpf_registers_in_dwarf_order(const struct user_registers *r)
{
    return (struct unwind_registers){{r->ax, r->dx, r->cx, r->bx, r->si, r->di, r->bp, r->sp, r->r8,
                                      r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->ip},
                                     UNWIND_ALL_REGISTERS};
}

/* Reads page by page, as process_vm_readv stops at the first range that is not wholly mapped. */
static size_t copy_from_waiting(uint32_t tid, uint64_t sp, const struct iovec *into)
{
    struct iovec pages[USER_STACK_MAX_BYTES / PAGE_BYTES];
    for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
        pages[i] = (struct iovec){(void *)(uintptr_t)sp, PAGE_BYTES - sp % PAGE_BYTES};
        sp += pages[i].iov_len;
    }
    const bool was_idle = thread_leave_idle();
    const ssize_t copied = process_vm_readv((pid_t)tid, into, 1, pages, ARRAY_SIZE(pages), 0);
    thread_resume_idle(was_idle);
    return copied > 0 ? (size_t)copied : 0;
}

/* BPF cannot read another task's memory, so that of a thread that still waits is read here. */
static void read_title(const struct bpf_messages *messages, const struct stack_message *message,
                       const struct raw_stack *stack)
{
    struct first_argument first = message->first_argument;
    if (message->user_part == USER_PART_NONE || !first.address)
        return;
    if (message->user_part == USER_PART_REGISTERS) {
        memset(first.text, 0, sizeof(first.text));
        copy_from_waiting(stack->tid, first.address,
                          &(struct iovec){first.text, sizeof(first.text) - 1});
    }
    identity_add_first_argument(messages->stacks.context->identity, &first, stack->pid,
                                stack->time_ns, stack->age_ns);
}

static void read_stack(struct bpf_messages *messages, const struct stack_message *message,
                       uint64_t time_ns)
{
    struct stack_copy user = {bpf_registers_in_dwarf_order(&message->registers), message + 1,
                              message->user_bytes, NULL};
    struct stack_copy interrupted = {.registers.values[UNWIND_SP] = message->interrupted_sp,
                                     .registers.valid = UNWIND_BIT(UNWIND_SP)};
    if (message->signal_stack_bytes && message->signal_stack_bytes < user.size_bytes) {
        interrupted.bytes = (const uint8_t *)user.bytes + message->signal_stack_bytes;
        interrupted.size_bytes = user.size_bytes - message->signal_stack_bytes;
        user.size_bytes = message->signal_stack_bytes;
        user.interrupted = &interrupted;
    }
    if (message->user_part == USER_PART_REGISTERS) {
        const struct iovec into = {messages->stack_bytes, sizeof(messages->stack_bytes)};
        user.bytes = messages->stack_bytes;
        user.size_bytes = copy_from_waiting(message->head.tid, message->registers.sp, &into);
    }
    const uint64_t late_ns = sub_or_zero(time_ns, messages->end_ns);
    const bool is_after_io = message->reason == STACK_AT_TICK_AFTER_IO;
    const struct raw_stack stack = {
        .time_ns = time_ns - late_ns,
        .age_ns = sub_or_zero(message->age_ns, late_ns),
        .pid = message->pid,
        .tid = message->head.tid,
        .cpu = message->head.cpu,
        .kind = is_after_io ? SAMPLE_TICK : message->reason,
        .is_after_io = is_after_io,
        .event_name = message->reason == STACK_AT_SIGNAL ? "fatal signal" : NULL,
        .kernel = (const uint64_t *)message->kernel,
        .kernel_count = message->kernel_bytes / sizeof(*message->kernel),
        .user = message->user_part == USER_PART_NONE ? NULL : &user,
        .extra = cursor_over((const uint8_t *)(message + 1) + message->user_bytes,
                             message->runtime_bytes),
        .waiting_tls_base = message->user_part == USER_PART_REGISTERS ? message->tls_base : 0,
        .is_32_bit = (uint16_t)message->registers.cs == USER_CS_32,
    };
    stack_writer_add(&messages->stacks, &stack);
    read_title(messages, message, &stack);
}

static void format_path(const struct path_names *path, struct buffer *text)
{
    if (!path->is_whole)
        buffer_bytes(text, "...", strlen("..."));
    for (uint64_t i = min_u64(path->count, PATH_NAMES); i--;) {
        buffer_u8(text, '/');
        buffer_bytes(text, path->names[i], strnlen(path->names[i], PATH_NAME_BYTES));
    }
    buffer_string(text, path->count ? "" : "/");
}

static bool allows(const struct affinity_message *message, uint32_t cpu)
{
    return message->mask[cpu / 64] >> (cpu % 64) & 1;
}

static void format_cpus(const struct affinity_message *message, uint32_t cpu_count,
                        struct buffer *text)
{
    const uint32_t end = (uint32_t)min_u64(cpu_count, AFFINITY_WORDS * 64);
    for (uint32_t cpu = 0; cpu < end; cpu++) {
        if (!allows(message, cpu))
            continue;
        const uint32_t first = cpu;
        while (cpu + 1 < end && allows(message, cpu + 1))
            cpu++;
        char range[32];
        int length = snprintf(range, sizeof(range), "%s%u", text->count ? "," : "", first);
        if (cpu > first)
            length += snprintf(range + length, sizeof(range) - (size_t)length, "-%u", cpu);
        buffer_bytes(text, range, (size_t)length);
    }
    buffer_u8(text, 0);
}

static void read_evidence(struct bpf_messages *messages, const struct message_head *head,
                          uint64_t time_ns)
{
    struct buffer *text = &messages->text;
    struct event event = {.time_ns = time_ns, .tid = head->tid, .cpu = head->cpu};
    text->count = 0;
    if (head->kind == MESSAGE_CGROUP) {
        const struct cgroup_message *message = (const void *)head;
        event.kind = EVENT_CGROUP;
        event.cgroup.group = (uint32_t)message->group;
        format_path(&message->path, text);
    } else if (head->kind == MESSAGE_AFFINITY) {
        event.kind = EVENT_AFFINITY;
        format_cpus((const void *)head, messages->rings->cpu_count, text);
    } else if (head->kind == MESSAGE_WORK) {
        event.kind = EVENT_WORK;
        buffer_string(text, ((const struct work_message *)head)->name);
    } else {
        event.kind = EVENT_FILE;
        format_path(&((const struct file_message *)head)->path, text);
    }
    event.text = (const char *)text->items;
    capture_add_event(messages->stacks.context->capture, &event);
}

static void read_message(void *context, const void *data)
{
    struct bpf_messages *messages = context;
    const struct message_head *head = data;
    const uint64_t time_ns = head->time_ns + (uint64_t)messages->rings->clock_offset_ns;
    if (head->kind == MESSAGE_STACK)
        read_stack(messages, data, time_ns);
    else if (head->kind == MESSAGE_ARGUMENTS)
        identity_add_arguments(messages->stacks.context->identity, data,
                               min_u64(time_ns, messages->end_ns));
    else if (head->kind != MESSAGE_DOORBELL)
        read_evidence(messages, head, min_u64(time_ns, messages->end_ns));
}

void bpf_messages_drain(struct bpf_messages *messages)
{
    runtime_programs_retry(&messages->programs);
    bpf_ring_drain(messages->ring, read_message, messages);
    /* The counts are those of now, which for a starved reader is long after the drain began. */
    const uint64_t until_ns = min_u64(clock_now_ns(), messages->end_ns);
    for (uint32_t cpu = 0; cpu < messages->rings->cpu_count; cpu++) {
        const uint64_t count = messages->rings->cpus[cpu].lost_messages;
        stack_writer_add_loss(&messages->stacks, (uint16_t)cpu, messages->drained_ns, until_ns,
                              count - messages->lost_counts[cpu]);
        messages->lost_counts[cpu] = count;
    }
    messages->drained_ns = until_ns;
}

void bpf_messages_finish(struct bpf_messages *messages, uint64_t end_ns)
{
    messages->end_ns = end_ns;
    bpf_messages_drain(messages);
}

int bpf_messages_new(const struct source_context *context, const struct loaded_bpf *loaded,
                     struct bpf_messages **out, struct error *error)
{
    struct bpf_messages *messages = xcalloc(1, sizeof(*messages));
    messages->rings = &loaded->rings;
    messages->stacks.context = context;
    runtime_programs_init(&messages->programs, context->code, loaded->skeleton);
    messages->drained_ns = clock_now_ns();
    messages->end_ns = UINT64_MAX;
    messages->lost_counts = xcalloc(loaded->rings.cpu_count, sizeof(*messages->lost_counts));
    messages->ring = bpf_ring_new(context, loaded->skeleton->maps.messages);
    if (!messages->ring) {
        const int result = error_set(
            error, errno, "cannot watch the BPF ring (%s); raise `ulimit -n`", strerror(errno));
        bpf_messages_free(messages);
        return result;
    }
    *out = messages;
    return 0;
}

void bpf_messages_free(struct bpf_messages *messages)
{
    if (!messages)
        return;
    runtime_programs_fini(&messages->programs);
    bpf_ring_free(messages->ring);
    vec_fini(&messages->text);
    free(messages->lost_counts);
    free(messages);
}
