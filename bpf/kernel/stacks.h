/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Copies stacks for the recorder to unwind.
 *
 * Only a long wait needs a stack, and its length is known only at its end. The kernel's part can
 * be read then, as the thread is switched in. So can the user part of a wait within a syscall, at
 * the syscall's exit, or that of any wait in on_resume. Where neither program will run, it is
 * copied at the switch-out and parked.
 */
#pragma once

#include "bpf/abi/runtimes.h"
#include "bpf/kernel/go.h"
#include "bpf/kernel/python.h"
#include "bpf/kernel/send.h"
#include "bpf/kernel/task_fields.h"

#define PAGE_BYTES 4096
#define PARKED_STACK_BYTES (16 * 1024)
#define LONGEST_INSTRUCTION_BYTES 15
#define PARKING_SLOTS 128
/* How much to copy of a stack whose end is unknown, such as a coroutine's. */
#define GUESSED_STACK_BYTES (32 * 1024)
#define LARGEST_STACK_BYTES (1ULL << 30)
/* A signal's frame lies below its vector registers. These are distances from those, by the ABI. */
#define SIGNAL_VECTOR_ALIGNMENT 64
#define SIGNAL_STACK_BASE_BELOW 432 /* uc_stack.ss_sp */
#define SIGNAL_SAVED_SP_BELOW 288   /* uc_mcontext.rsp */

struct stack_scratch {
    __u32 busy;
    __u32 index;
    struct stack_message message;
    __u8 bytes[USER_STACK_MAX_BYTES + PAGE_BYTES + RUNTIME_MAX_BYTES];
};

/* SCRATCHES_PER_CPU for each CPU that was online at the start. Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct stack_scratch);
} stack_scratches __weak SEC(".maps");

struct parked_stack {
    __u64 claims;
    struct stack_message message;
    __u8 bytes[PARKED_STACK_BYTES + RUNTIME_MAX_BYTES];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PARKING_SLOTS);
    __type(key, __u32);
    __type(value, struct parked_stack);
} parked_stacks __weak SEC(".maps");

/* By runtime_program_key. The recorder fills it, and then sets the flag. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_RUNTIME_PROGRAMS);
    __type(key, __u64);
    __type(value, struct runtime_program);
} runtime_programs __weak SEC(".maps");

volatile __u32 has_runtime_programs __weak = 0;

static __always_inline bool may_take_stack(identity_t identity)
{
    if (identity & IDENTITY_TARGET)
        return settings.wait_stacks;
    return settings.other_stacks && identity && identity_id(identity) < RECORD_FOREIGN_ID_BASE;
}

static __always_inline void send_stack_message(struct cpu_state *cpu, struct stack_message *message,
                                               __u64 capacity_bytes)
{
    if (!has_room_for_stack()) {
        __sync_fetch_and_add(&cpu->lost_messages, 1);
        return;
    }
    const __u64 flags = message_flags();
    /* No call may come between the check and the use: older verifiers lose a spilled bound. */
    __u64 size_bytes = (__u64) * (volatile __u32 *)&message->user_bytes + message->runtime_bytes;
    barrier_var(size_bytes);
    if (size_bytes <= capacity_bytes + RUNTIME_MAX_BYTES)
        send_message(cpu, message, sizeof(*message) + size_bytes, flags);
}

static __always_inline void describe_stack(struct stack_message *message, identity_t identity,
                                           enum stack_reason reason, __u64 since_ns)
{
    const __u64 now_ns = bpf_ktime_get_ns();
    stamp_message(&message->head, MESSAGE_STACK, identity, now_ns);
    message->age_ns = since_ns ? now_ns - since_ns : 0;
    message->reason = reason;
}

/* Under a uprobe, a thread steps through a copy of the instruction, which cannot be unwound. */
VERIFIED_ONCE __u64 undisplaced(__u64 task_address, __u64 ip)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    if (!bpf_core_field_exists(task->utask))
        return ip;
    const struct uprobe_task *stepping = BPF_CORE_READ(task, utask);
    if (!stepping || !BPF_CORE_READ(stepping, active_uprobe))
        return ip;
    const __u64 offset = ip - BPF_CORE_READ(stepping, xol_vaddr);
    return offset <= LONGEST_INSTRUCTION_BYTES ? BPF_CORE_READ(stepping, vaddr) + offset : ip;
}

/* False for a task that has no user side. `task` must be typed; see current_task. */
SUBPROGRAM bool read_user_registers(const struct task_struct *task, struct stack_message *message)
{
    if (BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER) || !BPF_CORE_READ(task, mm))
        return false;
    message->pid = visible_pid(task);
    message->tls_base = BPF_CORE_READ(task, thread.fsbase);
    if (bpf_probe_read_kernel(&message->registers, sizeof(message->registers),
                              user_registers_of(task)))
        return false;
    message->registers.ip = undisplaced(address_of(task), message->registers.ip);
    if (settings.reads_arguments) {
        const struct mm_struct *mm = BPF_CORE_READ(task, mm);
        struct first_argument *first = &message->first_argument;
        first->address = BPF_CORE_READ(mm, arg_start);
        first->size_bytes = BPF_CORE_READ(mm, arg_end) - first->address;
    }
    return true;
}

/* Of the running task, after read_user_registers. */
static __always_inline void copy_first_argument(struct stack_message *message)
{
    struct first_argument *first = &message->first_argument;
    if (settings.reads_arguments)
        bpf_probe_read_user_str(first->text, sizeof(first->text), (const void *)first->address);
}

static __always_inline const struct runtime_program *
runtime_program_of(const struct task_struct *task)
{
    const struct mm_struct *mm = BPF_CORE_READ(task, mm);
    const __u64 key =
        runtime_program_key(BPF_CORE_READ(mm, start_code), BPF_CORE_READ(mm, start_stack));
    return bpf_map_lookup_elem(&runtime_programs, &key);
}

/* From sp to the end of a stack that the running task's runtime has made; else 0. */
VERIFIED_ONCE __u64 runtime_stack_bytes(__u64 sp)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const struct runtime_program *program = runtime_program_of(task);
    if (!program || program->reader != RUNTIME_READER_GO)
        return 0;
    return go_stack_bytes(&program->go, BPF_CORE_READ(task, thread.fsbase), sp);
}

/* The main thread's stack ends at its arguments, and C libraries end others' at the TLS base. */
static __always_inline __u64 user_stack_bytes(const struct task_struct *task, __u64 sp)
{
    const __u64 to_arguments = BPF_CORE_READ(task, mm, start_stack) - sp;
    const __u64 to_tls = BPF_CORE_READ(task, thread.fsbase) - sp;
    __u64 size_bytes = to_arguments < to_tls ? to_arguments : to_tls;
    if (size_bytes > PARKED_STACK_BYTES && has_runtime_programs) {
        const __u64 known_bytes = runtime_stack_bytes(sp);
        if (known_bytes)
            return known_bytes < USER_STACK_MAX_BYTES ? known_bytes : USER_STACK_MAX_BYTES;
    }
    if (size_bytes > LARGEST_STACK_BYTES)
        return GUESSED_STACK_BYTES;
    return size_bytes + 64 < USER_STACK_MAX_BYTES ? size_bytes + 64 : USER_STACK_MAX_BYTES;
}

/* A page of a large buffer may never have been touched. It reads as zeros, and we go on. */
SUBPROGRAM void copy_user_stack(const struct task_struct *task, struct stack_scratch *scratch)
{
    struct stack_message *message = &scratch->message;
    if (!read_user_registers(task, message))
        return;
    copy_first_argument(message);
    const __u64 sp = message->registers.sp;
    __u64 size_bytes = user_stack_bytes(task, sp);
    barrier_var(size_bytes);
    if (size_bytes > USER_STACK_MAX_BYTES)
        return;
    message->user_part = USER_PART_COPIED;
    message->user_bytes = size_bytes;
    if (!bpf_probe_read_user(scratch->bytes, size_bytes, (const void *)sp))
        return;

    const __u64 first_bytes = PAGE_BYTES - sp % PAGE_BYTES;
    bpf_probe_read_user(scratch->bytes, first_bytes, (const void *)sp);
#pragma clang loop unroll(disable)
    for (__u64 page = 0; page < USER_STACK_MAX_BYTES / PAGE_BYTES; page++) {
        __u64 offset = first_bytes + page * PAGE_BYTES;
        barrier_var(offset); /* else clang may add a negative part of it, which 5.10 refuses */
        if (offset >= *(volatile __u32 *)&message->user_bytes)
            break;
        bpf_probe_read_user(scratch->bytes + offset, PAGE_BYTES, (const void *)(sp + offset));
    }
}

/* Where the next bytes of a message go, with room for RUNTIME_MAX_BYTES; or NULL. */
static __always_inline __u8 *after_user_bytes(struct stack_message *message, __u64 capacity_bytes)
{
    __u64 user_bytes = *(volatile __u32 *)&message->user_bytes;
    barrier_var(user_bytes);
    if (user_bytes > capacity_bytes)
        return NULL;
    barrier_var(user_bytes); /* else clang adds before the test, and Linux 5.10 loses the bound */
    return (__u8 *)(message + 1) + user_bytes;
}

/* Adds what the running task's runtime keeps elsewhere, to a copied stack or to a parked one. */
VERIFIED_ONCE int add_runtime_bytes(__u32 index, __u32 is_parked)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const struct runtime_program *program = runtime_program_of(task);
    if (!program)
        return 0;
    struct stack_message *message;
    __u8 *out;
    if (is_parked) {
        struct parked_stack *parked = bpf_map_lookup_elem(&parked_stacks, &index);
        if (!parked)
            return 0;
        out = after_user_bytes(message = &parked->message, PARKED_STACK_BYTES);
    } else {
        struct stack_scratch *scratch = bpf_map_lookup_elem(&stack_scratches, &index);
        if (!scratch)
            return 0;
        out = after_user_bytes(message = &scratch->message, USER_STACK_MAX_BYTES);
    }
    if (!out)
        return 0;
    message->runtime_reader = program->reader;
    if (program->reader == RUNTIME_READER_PYTHON)
        message->runtime_bytes = python_take_stack(&program->python, message->tls_base, out);
    else if (program->reader == RUNTIME_READER_GO)
        message->runtime_bytes =
            go_take_stack(&program->go, message->tls_base, message->registers.sp, out);
    return 0;
}

/* If the copy is of an alternate signal stack, ends it at the top and adds the thread's own. */
VERIFIED_ONCE int add_interrupted_stack(__u32 index)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    struct stack_scratch *scratch = bpf_map_lookup_elem(&stack_scratches, &index);
    if (!scratch)
        return 0;
    struct stack_message *message = &scratch->message;
    const __u64 base = BPF_CORE_READ(task, sas_ss_sp);
    if (message->registers.sp < base || !base)
        return 0;
    const __u64 top = base + BPF_CORE_READ(task, sas_ss_size);
    const __u64 vectors = (top - settings.signal_vector_bytes) & -SIGNAL_VECTOR_ALIGNMENT;
    if (top - message->registers.sp > message->user_bytes)
        return 0;
    __u64 saved_base = 0;
    bpf_probe_read_user(&saved_base, 8, (const void *)(vectors - SIGNAL_STACK_BASE_BELOW));
    if (saved_base != base)
        return 0;
    bpf_probe_read_user(&message->interrupted_sp, 8,
                        (const void *)(vectors - SIGNAL_SAVED_SP_BELOW));
    __u64 size_bytes = user_stack_bytes(task, message->interrupted_sp);
    __u64 used_bytes = top - *(volatile __u64 *)&message->registers.sp;
    barrier_var(size_bytes);
    barrier_var(used_bytes);
    if (size_bytes > USER_STACK_MAX_BYTES / 2)
        size_bytes = USER_STACK_MAX_BYTES / 2;
    if (used_bytes > USER_STACK_MAX_BYTES / 2)
        return 0;
    const long failure = bpf_probe_read_user(scratch->bytes + used_bytes, size_bytes,
                                             (const void *)message->interrupted_sp);
    message->signal_stack_bytes = failure ? 0 : used_bytes;
    message->user_bytes = used_bytes + (failure ? 0 : size_bytes);
    return 0;
}

static __always_inline void copy_user_side(struct stack_scratch *scratch)
{
    copy_user_stack(current_task(), scratch);
    add_interrupted_stack(scratch->index);
    if (has_runtime_programs)
        add_runtime_bytes(scratch->index, false);
}

/* An empty stack to fill in and pass to stack_send, or NULL. */
static __always_inline struct stack_scratch *stack_begin(struct cpu_state *cpu, identity_t identity,
                                                         enum stack_reason reason, __u64 since_ns)
{
    __u32 index = cpu->first_scratch;
    struct stack_scratch *scratch = bpf_map_lookup_elem(&stack_scratches, &index);
    if (scratch && scratch->busy) {
        index++;
        scratch = bpf_map_lookup_elem(&stack_scratches, &index);
    }
    if (!scratch || scratch->busy) {
        __sync_fetch_and_add(&cpu->lost_messages, 1);
        return NULL;
    }
    scratch->busy = 1;
    barrier();
    scratch->index = index;
    describe_stack(&scratch->message, identity, reason, since_ns);
    scratch->message.user_part = USER_PART_NONE;
    scratch->message.user_bytes = scratch->message.kernel_bytes = 0;
    scratch->message.runtime_bytes = scratch->message.runtime_reader = 0;
    scratch->message.signal_stack_bytes = 0;
    return scratch;
}

static __always_inline void stack_send(struct cpu_state *cpu, struct stack_scratch *scratch)
{
    send_stack_message(cpu, &scratch->message, USER_STACK_MAX_BYTES);
    barrier();
    scratch->busy = 0;
}

/* Reads the kernel stack of a task that is not running. */
static __always_inline void read_kernel_stack(const struct task_struct *task,
                                              struct stack_message *message)
{
    const long size_bytes =
        bpf_get_task_stack((struct task_struct *)task, message->kernel, sizeof(message->kernel), 0);
    message->kernel_bytes = size_bytes > 0 ? size_bytes : 0;
}

/* Sends the running task's user and kernel stacks. `context` is the program's. */
static __always_inline void send_current_stack(void *context, struct cpu_state *cpu,
                                               identity_t identity, enum stack_reason reason)
{
    struct stack_scratch *scratch = stack_begin(cpu, identity, reason, 0);
    if (!scratch)
        return;
    struct stack_message *message = &scratch->message;
    const long size_bytes = bpf_get_stack(context, message->kernel, sizeof(message->kernel), 0);
    message->kernel_bytes = size_bytes > 0 ? size_bytes : 0;
    copy_user_side(scratch);
    stack_send(cpu, scratch);
}

/* Sends the running task's user stack as that of its wait that began at `since_ns`. */
VERIFIED_ONCE int send_user_stack(identity_t identity, __u64 since_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    struct stack_scratch *scratch =
        cpu ? stack_begin(cpu, identity, STACK_AT_WAIT, since_ns) : NULL;
    if (!scratch)
        return 0;
    copy_user_side(scratch);
    stack_send(cpu, scratch);
    return 0;
}

static __always_inline struct parked_stack *parking_slot(identity_t identity)
{
    const __u32 index = identity_id(identity) % PARKING_SLOTS;
    return bpf_map_lookup_elem(&parked_stacks, &index);
}

/* Parks the running task's stack. False if its slot is taken, or it does not fit or has holes. */
VERIFIED_ONCE int park_user_stack(identity_t identity)
{
    const struct task_struct *task = current_task();
    struct parked_stack *parked = parking_slot(identity);
    if (!parked)
        return false;
    __sync_fetch_and_add(&parked->claims, 1);
    if (*(volatile __u64 *)&parked->claims == 1 && read_user_registers(task, &parked->message)) {
        copy_first_argument(&parked->message);
        const __u64 sp = parked->message.registers.sp;
        __u64 size_bytes = user_stack_bytes(task, sp);
        barrier_var(size_bytes);
        parked->message.user_bytes = size_bytes;
        if (size_bytes <= PARKED_STACK_BYTES &&
            !bpf_probe_read_user(parked->bytes, size_bytes, (const void *)sp)) {
            parked->message.runtime_bytes = parked->message.runtime_reader = 0;
            if (has_runtime_programs)
                add_runtime_bytes(identity_id(identity) % PARKING_SLOTS, true);
            return true;
        }
    }
    __sync_fetch_and_add(&parked->claims, -1);
    return false;
}

/* Sends a parked stack as that of the wait that began at `since_ns`. */
VERIFIED_ONCE int send_parked_stack(identity_t identity, __u64 since_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    struct parked_stack *parked = parking_slot(identity);
    if (!cpu || !parked)
        return 0;
    describe_stack(&parked->message, identity, STACK_AT_WAIT, since_ns);
    parked->message.user_part = USER_PART_COPIED;
    send_stack_message(cpu, &parked->message, PARKED_STACK_BYTES);
    return 0;
}

static __always_inline void free_parking_slot(identity_t identity)
{
    struct parked_stack *parked = parking_slot(identity);
    if (parked)
        __sync_fetch_and_add(&parked->claims, -1);
}
