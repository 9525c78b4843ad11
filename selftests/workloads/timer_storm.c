/*
 * For each line on stdin, keeps its CPU in the timer interrupt for tens of milliseconds: hundreds
 * of timers expire at once, and each has many epoll instances to notify.
 */
#include "selftests/workloads/workload.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

/* Together below the usual limit of 1024 descriptors. */
#define TIMERS 500
#define WATCHERS 300
/* Long enough for this process to be asleep again. */
#define DELAY_NS (50 * MS)

int main(void)
{
    int timers[TIMERS];
    for (uint32_t i = 0; i < TIMERS; i++)
        MUST((timers[i] = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0);
    for (uint32_t i = 0; i < WATCHERS; i++) {
        const int watcher = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        for (uint32_t j = 0; j < TIMERS; j++)
            MUST(epoll_ctl(watcher, EPOLL_CTL_ADD, timers[j], &event) == 0);
    }
    for (char line[16]; fgets(line, sizeof(line), stdin);) {
        const uint64_t due_ns = now_ns() + DELAY_NS;
        const struct itimerspec due = {
            .it_value = {(time_t)(due_ns / (1000 * MS)), (long)(due_ns % (1000 * MS))}};
        for (uint32_t i = 0; i < TIMERS; i++)
            MUST(timerfd_settime(timers[i], TFD_TIMER_ABSTIME, &due, NULL) == 0);
        sleep_ns(3 * DELAY_NS);
        dprintf(STDOUT_FILENO, "done\n");
    }
    return 0;
}
