/*
 * Loads the kernel skeleton on two CPUs at once, since the verifier takes most of the time until
 * recording begins. libbpf loads an object's programs one after another, so the skeleton itself
 * only makes the maps, and two copies that reuse those maps load half of the programs each.
 */
#pragma once

struct bpf_object_open_opts;
struct kernel_bpf;

#define LOAD_SHARES 2

struct shared_load {
    struct kernel_bpf *copies[LOAD_SHARES]; /* NULL where the skeleton loaded its own programs */
};

/*
 * In place of kernel_bpf__load; 0 or a negative errno. A CPU that has other work is left to it.
 * The skeleton's `progs` may then belong to the copies, so do not look for programs in its `obj`.
 */
int shared_load_run(struct shared_load *load, struct kernel_bpf *skeleton,
                    const struct bpf_object_open_opts *opened_with);
/* After the skeleton has been destroyed. */
void shared_load_fini(struct shared_load *load);
