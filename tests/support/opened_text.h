/* Opens a text as `perf script` prints it, and keeps its model, spans and remarks for checks. */
#pragma once

#include "input/recording.h"
#include "tests/support/memory_capture.h"
#include "tests/support/span_log.h"

/* Of thread 7, with a time of three digits in nanoseconds. */
#define AT(time) "5/7 0.000000" #time ": "

#define STACK "\t401210 parse+0x10 (/opt/server)\n\t401450 main+0x30 (/opt/server)\n"

/* Thread 7 blocks in a read, and thread 8 wakes it. */
#define SCHEDULE                                                                           \
    "a b 7 [000] 0.000000100: raw_syscalls:sys_enter: NR 0 (3, 7ffc0, 10, 0, 0, 0)\n"      \
    "a b 7 [000] 0.000000200: sched:sched_switch: prev_comm=a b prev_pid=7 prev_prio=120 " \
    "prev_state=S ==> next_comm=c next_pid=8 next_prio=120\n"                              \
    "\tffffffff81000010 schedule+0x10 ([kernel.kallsyms])\n\t1010 main+0x10 (/a)\n\n"      \
    "c 8 [000] 0.000000300: sched:sched_waking: comm=a b pid=7 prio=120 target_cpu=000\n"  \
    "c 8 [000] 0.000000400: sched:sched_switch: prev_comm=c prev_pid=8 prev_prio=120 "     \
    "prev_state=R+ ==> next_comm=a b next_pid=7 next_prio=120\n"                           \
    "a b 7 [000] 0.000000500: raw_syscalls:sys_exit: NR 0 = -11\n"

struct opened {
    struct recording *recording; /* NULL if it was refused */
    struct remarks remarks;
    struct error error;
    struct span_log *log;
    struct call_counts counts;
};

struct opened open_bytes(const void *bytes, size_t size_bytes, const char *perf_map);
struct opened open_text(const char *text);
void close_text(struct opened *opened);
const char *spans_of(const struct opened *opened, uint32_t tid);
void assert_remark(const struct opened *opened, const char *words);
/* `remark` is NULL if there must be none. */
void assert_spans(const char *text, const char *expected, const char *remark);
const struct sample *only_sample(const struct opened *opened);
const struct thread *thread_in(const struct opened *opened, uint32_t tid);
void assert_text_states(const char *text, uint32_t tid, const char *expected);
