/*
 * Makes a capture of the self-test's workload that is safe to publish. It is built anew from what
 * is known to be needed, so whatever a recorder comes to add stays out:
 *
 *   - the workload's switches, wake-ups and syscalls, without arguments or results, under made-up
 *     ids and names; any other task counts as idle time;
 *   - the code of known_calls.h, as the recorder saved it, and no other module;
 *   - the clock, the CPU's model, and that PT whose addresses lie in this code.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "doctor/workload.h"

/* Counts the addresses elsewhere, at each of which some PT was blanked. */
int scrub_capture(const struct buffer *capture, const uint32_t tids[WORKLOAD_THREAD_LIMIT],
                  int out_fd, uint64_t *foreign_addresses, struct error *error);
