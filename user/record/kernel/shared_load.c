#include "record/kernel/shared_load.h"

#include "base/threads.h"
#include "record/kernel/skeletons.h"
#include "record/perf/proc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct share_job {
    struct kernel_bpf *copy;
    int result;
};

static bool has_idle_cpu(void)
{
    char text[128]; /* "0.10 0.20 0.30 2/345 6789", where 2 tasks, we among them, are runnable */
    proc_read_text("/proc/loadavg", text, sizeof(text));
    char *slash = strchr(text, '/');
    const char *runnable = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    return runnable && strtoul(runnable, NULL, 10) < threads_for_jobs(0);
}

static struct bpf_program **program_at(const struct kernel_bpf *skeleton, int index)
{
    return skeleton->skeleton->progs[index].prog;
}

static size_t share_of(const struct bpf_program *program)
{
    /* The programs of the scheduler and of syscalls are about half of the verifier's work. */
    const char *section = bpf_program__section_name(program);
    return !strstr(section, "/sched_") && !strstr(section, "/sys_");
}

static void hand_out_programs(const struct shared_load *load, const struct kernel_bpf *skeleton)
{
    for (int i = 0; i < skeleton->skeleton->prog_cnt; i++) {
        struct bpf_program *program = *program_at(skeleton, i);
        for (size_t share = 0; share < LOAD_SHARES; share++)
            bpf_program__set_autoload(*program_at(load->copies[share], i),
                                      bpf_program__autoload(program) && share_of(program) == share);
        bpf_program__set_autoload(program, false);
        *program_at(skeleton, i) = *program_at(load->copies[share_of(program)], i);
    }
}

static int reuse_maps(const struct kernel_bpf *copy, const struct kernel_bpf *skeleton)
{
    int result = 0;
    const struct bpf_map *made = NULL;
    for (struct bpf_map *map = NULL; !result && (map = bpf_object__next_map(copy->obj, map));) {
        made = bpf_object__next_map(skeleton->obj, made);
        result = bpf_map__autocreate(made) ? bpf_map__reuse_fd(map, bpf_map__fd(made))
                                           : bpf_map__set_autocreate(map, false);
    }
    return result;
}

static void *load_share(void *context)
{
    struct share_job *job = context;
    job->result = bpf_object__load(job->copy->obj);
    return NULL;
}

int shared_load_run(struct shared_load *load, struct kernel_bpf *skeleton,
                    const struct bpf_object_open_opts *opened_with)
{
    if (!has_idle_cpu())
        return kernel_bpf__load(skeleton);
    for (size_t share = 0; share < LOAD_SHARES; share++)
        if (!(load->copies[share] = kernel_bpf__open_opts(opened_with)))
            return -errno;
    hand_out_programs(load, skeleton);
    int result = kernel_bpf__load(skeleton);
    for (size_t share = 0; !result && share < LOAD_SHARES; share++)
        result = reuse_maps(load->copies[share], skeleton);
    if (result)
        return result;

    struct share_job own = {load->copies[0], 0}, other = {load->copies[1], 0};
    pthread_t thread;
    const bool has_thread = thread_start(&thread, load_share, &other);
    load_share(&own);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        load_share(&other);
    return own.result ? own.result : other.result;
}

void shared_load_fini(struct shared_load *load)
{
    for (size_t share = 0; share < LOAD_SHARES; share++)
        kernel_bpf__destroy(load->copies[share]);
    *load = (struct shared_load){0};
}
