#include "tests/support/random_events.h"

#include "base/map.h"
#include "bpf/abi/sockets.h"
#include "tests/support/events.h"

#include <sys/syscall.h>

uint64_t random_next(uint64_t *seed)
{
    return hash_u64(hash_u64(++*seed));
}

struct event random_socket_event(uint64_t *seed, uint64_t time_ns, uint16_t cpu, uint32_t tid)
{
    static const uint32_t sizes_bytes[] = {5, 24, 100, 100, 2000, 65536};
    const uint64_t choice = random_next(seed) % 16, wide = random_next(seed);
    const uint32_t key = (uint32_t)(random_next(seed) % 4);
    struct event event = {time_ns, tid, cpu, EVENT_TRANSFER, .text = NULL};
    if (choice < 3) {
        event.kind = EVENT_SOCKET;
        event.text = "10.0.0.1:80 10.0.0.2";
        event.socket.key = key;
        event.socket.flow = key / 2;
        event.socket.server_port = 80;
        event.socket.flags = (key ? SOCKET_ACCEPTED : 0) | (wide % 4 ? 0 : (wide >> 8) % 32);
    } else if (choice == 3) {
        event.kind = wide % 2 ? EVENT_RETRANSMIT : EVENT_ACCEPT_QUEUE_FULL;
        event.trouble.subject = wide % 2 ? key : 80;
        event.trouble.length = wide % 2 ? 0 : key;
    } else {
        event.transfer.key = key;
        event.transfer.size_bytes = sizes_bytes[wide % ARRAY_SIZE(sizes_bytes)];
        event.transfer.sender_tid = (uint32_t)((wide >> 8) % 5);
        event.transfer.flags = choice == 4 ? TRANSFER_SENT | TRANSFER_OVERTAKEN : choice % 2;
        event.transfer.waited_ns = (wide >> 16) % 4 ? (wide >> 24) % (2 * NS_PER_MS) : 0;
    }
    return event;
}

struct event random_event(uint64_t *seed, uint64_t time_ns)
{
    static const uint16_t cpus[] = {0, 0, 0, 1, 1, 1, 2, CPU_UNKNOWN};
    static const uint32_t numbers[] = {SYS_read, SYS_clone, SYS_execve, UINT32_MAX};
    const uint16_t cpu = cpus[random_next(seed) % ARRAY_SIZE(cpus)];
    const uint32_t number = numbers[random_next(seed) % ARRAY_SIZE(numbers)];
    const uint32_t tid = (uint32_t)(random_next(seed) % 5);
    const uint32_t other = (uint32_t)(random_next(seed) % 5);
    const enum thread_state state = (enum thread_state)(random_next(seed) % (THREAD_DEAD + 2));
    const uint64_t wide = random_next(seed);
    const struct event choices[] = {
        ev_enter(time_ns, cpu, tid, number, wide),
        ev_return(time_ns, cpu, tid, number, other ? (int64_t)wide : 0),
        ev_switch(time_ns, cpu, tid, state, other),
        ev_switch(time_ns, cpu, tid, THREAD_SLEEPING, other),
        ev_switch_out(time_ns, cpu, tid, state),
        ev_switch_in(time_ns, cpu, tid),
        ev_waking_from(time_ns, cpu, tid, other, (enum context_kind)(wide % 8), (uint16_t)wide),
        ev_wakeup(time_ns, tid, cpu),
        ev_migrate(time_ns, tid, cpu),
        ev_task(time_ns, other, tid, "task"),
        ev_found(time_ns, cpu, other, tid, state),
        ev_fork(time_ns, wide & 1 ? tid : other, tid, other),
        ev_exec(time_ns, cpu, tid, other, "program"),
        ev_exit(time_ns, cpu, tid),
        ev_rename(time_ns, cpu, tid, other ? "program" : ""),
        ev_lost(time_ns, cpu, other ? wide % 40 : UINT64_MAX, wide),
        ev_map(time_ns, tid, wide % 64 - 8, wide >> 8 & 31, wide, other),
        random_socket_event(seed, time_ns, cpu, tid),
    };
    return choices[random_next(seed) % ARRAY_SIZE(choices)];
}
