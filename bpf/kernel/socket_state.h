/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is kept about each stream socket, and how one is described to the recorder. */
#pragma once

#include "bpf/abi/sockets.h"
#include "bpf/kernel/identity.h"

#define MAX_SOCKETS 32768
#define SYSCALL_IO_URING_ENTER 426

enum socket_role {
    SOCKET_ROLE_NONE, /* one of a pair, which is more like a pipe */
    SOCKET_ROLE_SERVER,
    SOCKET_ROLE_CLIENT,
};

struct socket_state {
    __u64 arrival_ns; /* of the oldest unread bytes; or 0 */
    __u64 since_ns;   /* the start of the open request, or when a client sent its own; or 0 */
    __u64 last_ns;    /* of a read or write; kept only for the trigger */
    __u64 described_ns;
    __u32 inode;      /* tells a socket from an earlier one at its address; 0 until it is used */
    __u32 unread_seq; /* TCP's number for those bytes */
    __u32 sender_tid;
    __u32 request_bytes;
    __u8 role; /* enum socket_role */
    __u8 is_local;
    __u8 is_unix;
    __u8 has_leftover; /* the last read did not take all that there was */
    __u8 has_written;  /* since the last read */
    __u8 pause_count;  /* in this reply */
};

/* By the socket's address. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_SOCKETS);
    __type(key, __u64);
    __type(value, struct socket_state);
} sockets __weak SEC(".maps");

static __always_inline bool is_followed_kind(__u32 family, __u32 type)
{
    return type == SOCK_STREAM && (family == AF_INET || family == AF_INET6 || family == AF_UNIX);
}

/* Scrambled, so that a capture does not tell where the kernel's memory lies. */
static __always_inline __u32 socket_key(__u64 address)
{
    return (__u32)(address >> 6) * (settings.socket_salt | 1);
}

static __always_inline bool kernel_has_unix_sockets(void)
{
    return bpf_core_field_exists(((struct unix_sock *)0)->peer);
}

/* An accepted socket inherits its listener's backlog, or shares its listener's address. */
VERIFIED_ONCE int socket_role(__u64 address)
{
    const struct sock *sk = (const struct sock *)address;
    if (BPF_CORE_READ(sk, __sk_common.skc_family) != AF_UNIX)
        return BPF_CORE_READ(sk, sk_max_ack_backlog) ? SOCKET_ROLE_SERVER : SOCKET_ROLE_CLIENT;
    if (!kernel_has_unix_sockets())
        return SOCKET_ROLE_NONE;
    const struct unix_sock *own = (const void *)sk, *peer = (const void *)BPF_CORE_READ(own, peer);
    const int own_users = BPF_CORE_READ(own, addr, refcnt.refs.counter);
    const int peers_users = BPF_CORE_READ(peer, addr, refcnt.refs.counter);
    return own_users > peers_users   ? SOCKET_ROLE_SERVER
           : own_users < peers_users ? SOCKET_ROLE_CLIENT
                                     : SOCKET_ROLE_NONE;
}

/* An IPv6 socket keeps the IPv4 addresses too, if its peer has one. */
static __always_inline bool has_ipv6_peer(const struct sock *sk)
{
    return bpf_core_field_exists(sk->__sk_common.skc_v6_daddr) &&
           BPF_CORE_READ(sk, __sk_common.skc_family) == AF_INET6 &&
           BPF_CORE_READ(sk, __sk_common.skc_daddr) == LOOPBACK4_IPV6_BE;
}

/* Fills in the addresses, ports and flow; the addresses come zeroed. True over loopback. */
static __always_inline bool read_tcp_ends(const struct sock *sk, struct record_socket *record)
{
    __u32 *own = record->addresses[0], *peer = record->addresses[1];
    record->own_port = BPF_CORE_READ(sk, __sk_common.skc_num);
    record->peer_port = __builtin_bswap16(BPF_CORE_READ(sk, __sk_common.skc_dport));
    if (has_ipv6_peer(sk)) {
        record->flags |= SOCKET_IPV6;
        bpf_core_read(own, sizeof(record->addresses[0]), &sk->__sk_common.skc_v6_rcv_saddr);
        bpf_core_read(peer, sizeof(record->addresses[1]), &sk->__sk_common.skc_v6_daddr);
    } else {
        own[3] = BPF_CORE_READ(sk, __sk_common.skc_rcv_saddr);
        peer[3] = BPF_CORE_READ(sk, __sk_common.skc_daddr);
    }
    record->flow = ((own[3] + record->own_port * 0x9e3779b1U) * 0x85ebca6bU +
                    (peer[3] + record->peer_port * 0x9e3779b1U) * 0x85ebca6bU +
                    record->own_port * (__u32)record->peer_port) *
                   (settings.socket_salt | 1);
    if (!(record->flags & SOCKET_IPV6) && (__u8)peer[3] == 127)
        return true;
    return !((own[0] ^ peer[0]) | (own[1] ^ peer[1]) | (own[2] ^ peer[2]) | (own[3] ^ peer[3]));
}

static __always_inline void read_unix_ends(__u64 address, bool is_server,
                                           struct record_socket *record)
{
    if (!kernel_has_unix_sockets())
        return;
    const struct unix_sock *own = (const void *)address;
    const struct unix_sock *peer = (const void *)BPF_CORE_READ(own, peer);
    const struct unix_sock *server = is_server ? own : peer;
    const struct unix_address *name = BPF_CORE_READ(server, addr);
    /* The path follows the family, and an abstract one ends with no zero. */
    __u64 size_bytes = (__u32)BPF_CORE_READ(name, len) - sizeof(__u16);
    if (size_bytes >= SOCKET_PATH_BYTES)
        size_bytes = SOCKET_PATH_BYTES - 1;
    barrier_var(size_bytes);
    if (size_bytes < SOCKET_PATH_BYTES)
        bpf_probe_read_kernel(record->path, size_bytes,
                              (const char *)name +
                                  bpf_core_field_offset(struct unix_address, name) + sizeof(__u16));
    record->flags |= SOCKET_UNIX;
    record->flow = socket_key(address) + socket_key((__u64)peer);
}

/* -1 outside a syscall. */
static __always_inline __s32 current_syscall(void)
{
    __s64 number = -1;
    bpf_probe_read_kernel(&number, sizeof(number), &user_registers_of(current_task())->orig_ax);
    return (__s32)number;
}

/* Sends a struct record_socket, and completes the socket's state. */
VERIFIED_ONCE int describe_socket(__u64 address, __u32 tid, __u32 flags)
{
    const struct sock *sk = (const struct sock *)address;
    struct cpu_state *cpu = own_cpu_state();
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    struct ring_slot slot;
    struct record_socket *record = cpu && state ? record_reserve(cpu, &slot) : NULL;
    if (!record)
        return 0;
    const bool is_server = state->role == SOCKET_ROLE_SERVER;
    *record = (struct record_socket){.tid = tid, .key = socket_key(address)};
    __builtin_memset(record->path, 0, sizeof(record->path));
    record->flags = flags | (is_server ? SOCKET_ACCEPTED : 0);
    if (current_syscall() == SYSCALL_IO_URING_ENTER ||
        BPF_CORE_READ((const struct task_struct *)bpf_get_current_task(), flags) & PF_IO_WORKER)
        record->flags |= SOCKET_IO_URING;
    state->is_local = true;
    state->is_unix = BPF_CORE_READ(sk, __sk_common.skc_family) == AF_UNIX;
    if (state->is_unix)
        read_unix_ends(address, is_server, record);
    else
        state->is_local = read_tcp_ends(sk, record);
    state->described_ns = slot.time_ns;
    record_submit(&slot, record, RECORD_SOCKET, RECORD_WORDS(*record));
    return 0;
}
