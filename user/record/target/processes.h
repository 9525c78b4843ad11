/* Finds processes in /proc and in cgroups. All ids are those of our PID namespace. */
#pragma once

#include "base/id_list.h"

/* The process of a thread; 0 if there is no such thread. */
uint32_t process_of_thread(uint32_t tid);
/* False for one that has begun to exit, for a kernel thread, and for this process. */
bool process_can_be_target(uint32_t pid);

/* Appends all that /proc shows. */
void processes_list_all(struct id_list *pids);
/* Appends the descendants of those in the list, other than this process and its own. */
void processes_add_descendants(struct id_list *pids);
/*
 * Appends, once each, those with a thread in that cgroup or below it. False if it is seen to have
 * others too, outside our namespace.
 */
bool processes_list_cgroup(const char *directory, struct id_list *pids);
