/* Turns the BPF programs' records into events. */
#pragma once

#include "bpf/abi/records.h"
#include "trace/event.h"

/* `raw_state` holds the kernel's TASK_* bits; `preempted` is sched_switch's first argument. */
enum thread_state kernel_thread_state(uint32_t raw_state, bool preempted);

/*
 * `event` comes with time_ns and cpu set; a record written after the fact moves the time back. The
 * event's text points into `record`. False if the record is no event.
 */
bool kernel_record_decode(const __u64 *record, struct event *event);

static inline bool kernel_record_is_about_a_task(const __u64 *record)
{
    const uint8_t kind = (uint8_t)*record;
    return kind == RECORD_TASK || kind == RECORD_FORK || kind == RECORD_EXEC ||
           kind == RECORD_EXIT || kind == RECORD_RENAME;
}
