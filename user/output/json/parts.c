#include "output/json/parts.h"

#include "analysis/frames.h"
#include "arch/x86_64/syscall.h"

void json_cpu(struct json *json, const char *key, uint16_t cpu)
{
    json_uint_if(json, key, cpu != CPU_UNKNOWN, cpu);
}

void json_uint_if(struct json *json, const char *key, bool applies, uint64_t value)
{
    if (applies)
        json_uint(json, key, value);
    else
        json_null(json, key);
}

void json_thread(struct json *json, const char *name_key, const struct thread *thread)
{
    json_uint(json, "pid", thread->pid);
    json_uint(json, "tid", thread->tid);
    json_string(json, name_key, thread->name);
}

void json_stretch(struct json *json, uint64_t start_ns, uint64_t duration_ns)
{
    json_uint(json, "start_ns", start_ns);
    json_uint(json, "duration_ns", duration_ns);
}

void json_states(struct json *json, const struct thread_totals *totals)
{
    json_uint(json, "running_ns", totals->running_ns);
    json_uint(json, "runnable_ns", totals->runnable_ns);
    json_uint(json, "blocked_ns", totals->blocked_ns);
    json_uint(json, "unknown_ns", totals->unknown_ns);
}

void json_stack(struct json *json, const char *key, const struct stack *stack)
{
    json_open_array(json, key);
    for (; stack; stack = stack->caller)
        json_string(json, NULL, stack->function->name);
    json_close_array(json);
}

void json_place(struct json *json, const struct stack *stack)
{
    const struct stack *own = frames_own(stack);
    const char *file = own ? own->function->file : NULL;
    json_string(json, "function", frames_own_name(stack));
    json_string(json, "source_file", file);
    json_uint_if(json, "source_line", file, file ? own->function->line : 0);
    json_stack(json, "stack", stack);
}

void json_syscall(struct json *json, const struct syscall *call)
{
    char scratch[SYSCALL_NAME_BYTES];
    json_string(json, "syscall", call ? syscall_name(call->abi, call->number, scratch) : NULL);
}
