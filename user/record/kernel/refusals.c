#include "record/kernel/refusals.h"

#include "record/perf/proc.h"

#include <bpf/btf.h>
#include <errno.h>
#include <string.h>

int refuse_in_lockdown(const char *option, struct error *error)
{
    char modes[64]; /* "none [integrity] confidentiality" */
    proc_read_text("/sys/kernel/security/lockdown", modes, sizeof(modes));
    if (!strstr(modes, "[confidentiality]"))
        return 0;
    return error_set(error, EPERM,
                     "%s must read the kernel's memory, which its lockdown=confidentiality forbids "
                     "even to root; boot with lockdown=integrity, or leave %s out",
                     option, option);
}

/* The type of a struct's member, without typedefs. NULL if there is none, or no `type`. */
static const struct btf_type *member_type(const struct btf *btf, const struct btf_type *type,
                                          const char *name)
{
    for (uint32_t i = 0; type && btf_is_struct(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        if (strcmp(btf__name_by_offset(btf, member->name_off), name) == 0)
            return btf__type_by_id(btf, (__u32)btf__resolve_type(btf, member->type));
    }
    return NULL;
}

int refuse_sleeping_ring_lock(const struct btf *kernel, const char *option, struct error *error)
{
    const __s32 id = btf__find_by_name_kind(kernel, "bpf_ringbuf", BTF_KIND_STRUCT);
    const struct btf_type *ring = id > 0 ? btf__type_by_id(kernel, (__u32)id) : NULL;
    const struct btf_type *lock =
        member_type(kernel, member_type(kernel, ring, "spinlock"), "lock");
    /* It is a struct rt_mutex, or later a struct rt_mutex_base. */
    if (!lock || !strstr(btf__name_by_offset(kernel, lock->name_off), "rt_mutex"))
        return 0;
    return error_set(error, ENOTSUP,
                     "%s could hang this PREEMPT_RT kernel, whose BPF ring buffer has a lock that "
                     "sleeps; use Linux 6.12 or a recent 6.1, or leave %s out",
                     option, option);
}
