/* What /proc and /sys say about the threads and CPUs that perf events are opened on. */
#pragma once

#include "base/id_list.h"
#include "trace/event.h"

struct thread_status {
    char name[64];
    enum thread_state state; /* THREAD_RUNNABLE for one that is running, too */
    uint16_t cpu;            /* where it last ran */
};

/* Appends the threads of a process; none if it has gone. */
void proc_list_threads(uint32_t pid, struct id_list *tids);
/* False if the thread has gone. */
bool proc_thread_status(uint32_t pid, uint32_t tid, struct thread_status *status);
/* The same from the text of a `stat` file. */
bool proc_parse_stat(const char *text, struct thread_status *status);

void proc_list_online_cpus(struct id_list *cpus);
/* Appends the members, below CPU_LIMIT, of a list such as "0-3,8". */
void proc_parse_cpu_list(const char *text, struct id_list *cpus);

/* Reads as much of a small file as fits, without the final newline. False, and "", on failure. */
bool proc_read_text(const char *path, char *text, size_t size_bytes);

/* Whether this process has that one of the CAP_ values. */
bool has_capability(uint32_t capability);
