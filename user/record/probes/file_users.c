#include "record/probes/file_users.h"

#include "base/vec.h"
#include "bpf/abi/probed_targets.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uprobe.skel.h>

#define MOST_MAPPINGS 100000
#define MOST_INDIRECTIONS 2
/* The tree changes as it is read, and a target that is being forked is not yet known as one. */
#define TRIES 3
#define RETRY_PAUSE_US 500

static struct mapping_step take_step(struct uprobe_bpf *skeleton, struct mapping_step step)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    skeleton->bss->mapping_step = step;
    bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.take_mapping_step), &options);
    return skeleton->bss->mapping_step;
}

/* Only a tree that holds our own mapping is known to be the right one. */
static bool tree_has_only_targets(struct uprobe_bpf *skeleton, int file_fd, uint32_t indirections)
{
    const struct mapping_step root = take_step(
        skeleton, (struct mapping_step){.fd = (uint32_t)file_fd, .indirections = indirections});
    VEC(uint64_t) nodes = {0};
    if (root.left)
        *vec_add(&nodes) = root.left;
    bool has_own = false, has_bystander = false;
    for (size_t i = 0; i < nodes.count && !has_bystander; i++) {
        const struct mapping_step step =
            take_step(skeleton, (struct mapping_step){.node = nodes.items[i], .tree = root.tree});
        has_own |= step.is_own != 0;
        has_bystander = step.is_bystander || i >= MOST_MAPPINGS;
        if (step.left)
            *vec_add(&nodes) = step.left;
        if (step.right)
            *vec_add(&nodes) = step.right;
    }
    vec_fini(&nodes);
    return has_own && !has_bystander;
}

bool file_has_only_targets(struct uprobe_bpf *skeleton, int file_fd)
{
    void *own = mmap(NULL, 1, PROT_READ, MAP_SHARED, file_fd, 0);
    if (own == MAP_FAILED)
        return false;
    bool result = false;
    for (int i = 0; !result && i < TRIES; i++) {
        if (i)
            usleep(RETRY_PAUSE_US);
        for (uint32_t indirections = 0; !result && indirections <= MOST_INDIRECTIONS;
             indirections++)
            result = tree_has_only_targets(skeleton, file_fd, indirections);
    }
    munmap(own, 1);
    return result;
}
