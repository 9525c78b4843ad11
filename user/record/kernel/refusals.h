/* Kernels on which the BPF programs cannot, or must not, run. Errors name `option`. */
#pragma once

#include "base/error.h"

struct btf;

/* Lockdown's confidentiality mode hides the helpers that read the kernel's memory. */
int refuse_in_lockdown(const char *option, struct error *error);
/*
 * Under PREEMPT_RT, the BPF ring buffer's lock was one that sleeps until Linux 6.12 and its
 * backports. We write to it from within the scheduler, where that can hang the machine.
 */
int refuse_sleeping_ring_lock(const struct btf *kernel, const char *option, struct error *error);
