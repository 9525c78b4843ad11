/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What every BPF file starts from. Weak definitions become one when the files are linked. */
#pragma once

#include "vmlinux/vmlinux.h"

#include "bpf/abi/messages.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* A function that is called, not inlined, and that not every file uses. */
#define SUBPROGRAM static __noinline __attribute__((unused))

/* For the context of a program that may not read it. */
#define UNUSED __attribute__((unused))

/*
 * A function that the verifier checks once, and not on every path to it: for those with loops.
 * Linux 5.10 allows it only numbers, so kernel addresses are passed as such, and it must return
 * one. Such a kernel also allows only 8 calls within one another.
 */
#define VERIFIED_ONCE __weak __noinline

char LICENSE[] SEC("license") __weak = "Dual MIT/GPL";

const volatile struct common_settings common_settings __weak = {0};
/* 0 stops all programs at one instant. In bpf/kernel any other value is the epoch: see identity.h.
 */
volatile __u32 recording __weak = 0;
/* A trigger on code clears this when it fires. */
volatile __u32 triggers_armed __weak = 0;

/* The pointer as a plain number. After a mere cast the verifier would still see a pointer. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}
