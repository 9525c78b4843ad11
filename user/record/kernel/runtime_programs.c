#include "record/kernel/runtime_programs.h"

#include "bpf/abi/records.h"
#include "record/perf/proc.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <kernel.skel.h>
#include <stdio.h>
#include <string.h>

/* The fields of /proc/PID/stat, counted from 1. The second is the name, which may have spaces. */
#define FIELD_AFTER_NAME 3
#define FIELD_START_CODE 26

/* False if the process has no addresses yet. */
static bool file_program(const struct runtime_programs *programs,
                         const struct pending_program *pending)
{
    char path[32], text[1024];
    snprintf(path, sizeof(path), "/proc/%" PRIu32 "/stat", pending->pid);
    proc_read_text(path, text, sizeof(text));
    char *field = strrchr(text, ')');
    for (int number = FIELD_AFTER_NAME; field && number <= FIELD_START_CODE; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return true;
    const uint64_t start_code = strtoull(field, &field, 10);
    (void)strtoull(field, &field, 10);
    const __u64 key = runtime_program_key(start_code, strtoull(field, NULL, 10));
    if (start_code && bpf_map_update_elem(bpf_map__fd(programs->skeleton->maps.runtime_programs),
                                          &key, &pending->program, BPF_ANY) == 0)
        programs->skeleton->bss->has_runtime_programs = true;
    return start_code;
}

static void on_attach(void *context, enum runtime_id runtime, const struct runtime_process *process)
{
    struct runtime_programs *programs = context;
    struct pending_program pending = {.pid = process->pid};
    if (!runtime_reader_table[runtime]->describe_for_bpf)
        return;
    runtime_reader_table[runtime]->describe_for_bpf(process, &pending.program);
    if (!file_program(programs, &pending))
        *vec_add(&programs->pending) = pending;
}

/* BPF's entry stays for the process's forks, until newer ones push it out. */
static void on_end(void *context, enum runtime_id runtime, const struct runtime_process *process)
{
    (void)runtime;
    struct runtime_programs *programs = context;
    size_t kept = 0;
    vec_foreach(pending, &programs->pending)
        if (pending->pid != process->pid)
            programs->pending.items[kept++] = *pending;
    programs->pending.count = kept;
}

void runtime_programs_retry(struct runtime_programs *programs)
{
    size_t kept = 0;
    vec_foreach(pending, &programs->pending)
        if (!file_program(programs, pending))
            programs->pending.items[kept++] = *pending;
    programs->pending.count = kept;
}

void runtime_programs_init(struct runtime_programs *programs, struct code_tracker *code,
                           struct kernel_bpf *skeleton)
{
    *programs = (struct runtime_programs){.code = code, .skeleton = skeleton};
    code_tracker_listen_to_runtimes(code, (struct runtime_listener){on_attach, on_end, programs});
}

void runtime_programs_fini(struct runtime_programs *programs)
{
    code_tracker_unlisten(programs->code, programs);
    vec_fini(&programs->pending);
}
