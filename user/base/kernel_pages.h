/* Softens large allocations that the kernel makes for us. */
#pragma once

#include "base/util.h"

/*
 * Call it just before a syscall that allocates so many bytes page by page, as for a perf ring or a
 * BPF ring buffer. In a VM, the first touch of a page is a fault in the host, and a kernel without
 * preemption takes thousands of them without leaving the CPU. This takes them a few at a time, and
 * frees the pages, which the kernel hands out again first. Best effort.
 */
void kernel_pages_warm(uint64_t size_bytes);
