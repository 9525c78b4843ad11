/* Keys that several of the report's lists have in common. */
#pragma once

#include "analysis/states.h"
#include "output/json/json.h"

/* null for CPU_UNKNOWN. */
void json_cpu(struct json *json, const char *key, uint16_t cpu);
/* null unless it `applies`. */
void json_uint_if(struct json *json, const char *key, bool applies, uint64_t value);
/* `pid`, `tid`, and its name under `name_key`. */
void json_thread(struct json *json, const char *name_key, const struct thread *thread);
void json_stretch(struct json *json, uint64_t start_ns, uint64_t duration_ns);
void json_states(struct json *json, const struct thread_totals *totals);
/* Function names, innermost first. */
void json_stack(struct json *json, const char *key, const struct stack *stack);
/* `function`, where that is defined, and `stack`. */
void json_place(struct json *json, const struct stack *stack);
/* Its name as `syscall`; null for none. */
void json_syscall(struct json *json, const struct syscall *call);
