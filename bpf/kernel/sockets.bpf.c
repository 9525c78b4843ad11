// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * When bytes reach a stream socket, and when a target or callee reads or writes one.
 *
 * Whose socket it is shows only at the first read, so arrivals are noted for every accepted socket
 * of the machine. Nothing of them leaves the kernel until then.
 */
#include "bpf/kernel/sockets.h"

#include "bpf/kernel/evidence.h"
#include "bpf/kernel/socket_state.h"
#include "bpf/kernel/triggers.h"

#define SOFTIRQ_NET_RX 3
/* The most that a send is taken to last, where its start is not seen. */
#define SEND_NS 50000

/* Set once a target has read a request. Until then, what it waits for is no callee. */
static __u32 serves_requests;

static __always_inline bool has_open_call(const struct cpu_state *cpu, identity_t identity)
{
    return !settings.waits_only && identity & IDENTITY_TARGET && cpu->call.is_open;
}

static __always_inline struct socket_state *new_state(__u64 address, enum socket_role role)
{
    const struct socket_state fresh = {.role = role};
    bpf_map_update_elem(&sockets, &address, &fresh, BPF_NOEXIST);
    return bpf_map_lookup_elem(&sockets, &address);
}

/* ---- Arrivals ---- */

/* Over loopback, a packet is received in a softirq on top of the call that sent it. */
static __always_inline bool runs_in_sender(const struct cpu_state *cpu, bool is_unix)
{
    if (is_unix)
        return true;
    return !cpu->hard.serving.context && cpu->soft.serving.context &&
           cpu->soft.serving.number == SOFTIRQ_NET_RX && is_sending_syscall(current_syscall());
}

static __always_inline int note_arrival(const struct sock *sk)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const bool is_unix = sk->__sk_common.skc_family == AF_UNIX;
    cpu->delivery = DELIVERY_NONE;
    const __u64 address = address_of(sk);
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    const bool is_server =
        is_unix ? socket_role(address) == SOCKET_ROLE_SERVER : sk->sk_max_ack_backlog;
    if (!state && is_server)
        state = new_state(address, SOCKET_ROLE_SERVER);
    if (!state)
        return 0;

    /* The state may be an earlier socket's, so an arrival stands only while its bytes are unread.
     */
    const __u64 now_ns = bpf_ktime_get_ns();
    const __u32 unread_seq =
        is_unix ? 0 : BPF_CORE_READ((const struct tcp_sock *)address, copied_seq);
    const bool is_first = !state->arrival_ns || (is_unix ? sk->sk_receive_queue.qlen <= 1
                                                         : state->unread_seq != unread_seq);
    const bool names_sender =
        (is_unix || (!is_server && state->is_local)) && runs_in_sender(cpu, is_unix);
    const identity_t sender = names_sender ? recall_current() : 0;
    if (is_first) {
        state->arrival_ns = now_ns;
        state->unread_seq = unread_seq;
        state->sender_tid = identity_id(sender);
    }
    cpu->delivered_ns = now_ns;
    cpu->delivery = is_server ? DELIVERY_REQUEST : sender ? DELIVERY_LOCAL_ANSWER : DELIVERY_NONE;
    if (!is_server && sender && state->since_ns && (serves_requests || !settings.infers_requests) &&
        now_ns - state->since_ns >= settings.callee_wait_ns)
        mark_callee(sender, now_ns);
    return 0;
}

/* Also runs for a listener, as a connection joins its accept queue. */
SEC("?tp_btf/sk_data_ready")
int on_data_ready(const __u64 *args)
{
    const struct sock *sk = (const struct sock *)args[0];
    if (!recording || !is_followed_kind(sk->__sk_common.skc_family, sk->sk_type))
        return 0;
    if (sk->__sk_common.skc_state != TCP_LISTEN)
        return note_arrival(sk);
    if (sk->__sk_common.skc_family != AF_UNIX && sk->sk_ack_backlog > sk->sk_max_ack_backlog)
        SEND_EVIDENCE(RECORD_ACCEPT_QUEUE_FULL, 0, struct record_socket_trouble,
                      .subject = sk->__sk_common.skc_num, .length = sk->sk_ack_backlog);
    return 0;
}

/* Before Linux 6.3. It runs for every TCP segment, which still has its header. */
SEC("?tp_btf/tcp_probe")
int on_tcp_segment(const __u64 *args)
{
    const struct sk_buff *segment = (const struct sk_buff *)args[1];
    __u8 header_words = 0;
    bpf_probe_read_kernel(&header_words, 1, BPF_CORE_READ(segment, data) + 12);
    return segment->len > (header_words >> 4) * 4U ? note_arrival((const struct sock *)args[0]) : 0;
}

SEC("?tp_btf/tcp_retransmit_skb")
int on_retransmit(const __u64 *args)
{
    if (!recording)
        return 0;
    struct record_socket ends = {0};
    read_tcp_ends((const struct sock *)args[0], &ends);
    return SEND_EVIDENCE(RECORD_RETRANSMIT, 0, struct record_socket_trouble, .subject = ends.flow);
}

/* ---- Reads and writes ---- */

/* The model pairs reads with writes by the same rules; this copy of them serves the trigger. */
static __always_inline void time_request(struct socket_state *state, identity_t identity,
                                         __u32 size_bytes, bool is_sent, __u64 now_ns)
{
    if (!settings.request_trigger.threshold_ns)
        return;
    if (is_sent) {
        const bool is_reply = !state->write_count ||
                              (state->write_count < STREAM_PAUSES && size_bytes > GOODBYE_BYTES);
        if (is_reply && identity & IDENTITY_TARGET && state->since_ns &&
            now_ns - state->since_ns >= settings.request_trigger.threshold_ns) {
            fire_if_long(&settings.request_trigger, identity_id(identity), state->since_ns, now_ns);
            state->since_ns = 0;
        }
        return;
    }
    if (state->write_count || !state->since_ns ||
        (state->request_bytes < REQUEST_SMALL_BYTES &&
         state->arrival_ns >= state->read_ns + REQUEST_PAUSE_NS)) {
        state->since_ns = state->arrival_ns ? state->arrival_ns : now_ns;
        state->request_bytes = 0;
    }
    state->request_bytes += size_bytes;
    state->read_ns = now_ns;
}

/* A client that waits for each reply may still answer before the call that sent it has returned. */
static __always_inline bool is_overtaken(const struct cpu_state *cpu, identity_t identity,
                                         __u64 arrival_ns, __u64 now_ns)
{
    if (has_open_call(cpu, identity))
        return arrival_ns < cpu->call.start_ns;
    return arrival_ns + SEND_NS < now_ns && cpu->switched_ns + SEND_NS < now_ns;
}

/* The role of a socket that has been described; else SOCKET_ROLE_NONE. */
VERIFIED_ONCE int meet_socket(__u64 address, __u32 inode, __u32 tid)
{
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    if (!state && !(state = new_state(address, SOCKET_ROLE_NONE)))
        return SOCKET_ROLE_NONE;
    const bool is_new = state->inode != inode;
    if (is_new) {
        state->role = socket_role(address);
        state->since_ns = state->described_ns = state->write_count = 0;
        state->inode = inode;
        if (state->role != SOCKET_ROLE_SERVER)
            state->arrival_ns = 0;
    }
    if (state->role)
        describe_socket(address, tid, state->described_ns ? 0 : SOCKET_NEW);
    return state->described_ns ? state->role : SOCKET_ROLE_NONE;
}

VERIFIED_ONCE int note_transfer(__u64 address, __u32 inode, identity_t identity, __u32 size_bytes,
                                __u32 is_sent)
{
    struct cpu_state *cpu = own_cpu_state();
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    const bool is_known = state && state->inode == inode;
    if (!cpu || (is_known && !state->role))
        return 0;
    if (!settings.infers_requests && identity & IDENTITY_TARGET &&
        socket_role(address) == SOCKET_ROLE_SERVER) {
        cpu->holds_request = !is_sent;
        return 0;
    }
    if (!is_known || !state->described_ns ||
        (settings.describe_every_ns &&
         bpf_ktime_get_ns() - state->described_ns > settings.describe_every_ns))
        state = meet_socket(address, inode, identity_id(identity))
                    ? bpf_map_lookup_elem(&sockets, &address)
                    : NULL;
    struct ring_slot slot;
    struct record_transfer *record = state ? record_reserve(cpu, &slot) : NULL;
    if (!record)
        return 0;
    const __u64 arrival_ns = state->arrival_ns, now_ns = slot.time_ns;
    __u64 flags = is_sent ? TRANSFER_SENT : 0;
    if (is_sent && arrival_ns && is_overtaken(cpu, identity, arrival_ns, now_ns))
        flags |= TRANSFER_OVERTAKEN;
    *record = (struct record_transfer){
        .tid = identity_id(identity),
        .key = socket_key(address),
        .size_bytes = size_bytes,
        .sender_tid = is_sent || !arrival_ns ? 0 : state->sender_tid,
        .waited_ns = is_sent || !arrival_ns || arrival_ns > now_ns ? 0 : now_ns - arrival_ns,
        .flags = flags};
    record_submit(&slot, record, RECORD_TRANSFER, RECORD_WORDS(*record));

    if (state->role == SOCKET_ROLE_SERVER) {
        time_request(state, identity, size_bytes, is_sent, now_ns);
        cpu->holds_request = !is_sent;
        if (!serves_requests)
            serves_requests = 1;
    } else if (is_sent && !state->write_count) {
        state->since_ns = now_ns;
    }
    state->write_count = is_sent ? state->write_count + (state->write_count < STREAM_PAUSES) : 0;
    if (!is_sent)
        state->arrival_ns = 0;
    return 0;
}

static __always_inline int on_transfer(const __u64 *args, bool is_sent)
{
    const identity_t identity = recall_current();
    if (!(identity & (IDENTITY_TARGET | IDENTITY_CALLEE)) || !recording || (int)args[1] <= 0 ||
        (!is_sent && args[2] & (MSG_PEEK | MSG_ERRQUEUE)))
        return 0;
    const struct sock *sk = (const struct sock *)args[0];
    if (!is_followed_kind(sk->__sk_common.skc_family, sk->sk_type))
        return 0;
    return note_transfer(address_of(sk), sk->sk_socket->file->f_inode->i_ino, identity, args[1],
                         is_sent);
}

SEC("?tp_btf/sock_recv_length")
int on_receive(const __u64 *args)
{
    return on_transfer(args, false);
}

SEC("?tp_btf/sock_send_length")
int on_send(const __u64 *args)
{
    return on_transfer(args, true);
}

__noinline int note_socket_syscall(__u64 regs_address, __u32 size_bytes)
{
    enum {
        READ = 0,
        READV = 19,
        SENDFILE = 40,
        RECVFROM = 45,
        RECVMSG = 47,
        SPLICE = 275
    };
    const struct pt_regs *regs = (const struct pt_regs *)regs_address;
    if (!sockets_need_syscalls())
        return 0;
    const __s32 number = (__s32)BPF_CORE_READ(regs, orig_ax);
    const bool is_sent = is_sending_syscall(number);
    const bool is_received = number == READ || number == READV ||
                             (number == RECVFROM && !(BPF_CORE_READ(regs, r10) & MSG_PEEK)) ||
                             (number == RECVMSG && !(BPF_CORE_READ(regs, dx) & MSG_PEEK));
    if (settings.has_socket_tracepoints ? number != SENDFILE && number != SPLICE
                                        : !is_sent && !is_received)
        return 0;
    const __u32 fd = number == SPLICE ? BPF_CORE_READ(regs, dx) : BPF_CORE_READ(regs, di);
    const struct file *file = file_of(bpf_get_current_task(), fd);
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFSOCK)
        return 0;
    const struct socket *socket = BPF_CORE_READ(file, private_data);
    const struct sock *sk = BPF_CORE_READ(socket, sk);
    if (!is_followed_kind(BPF_CORE_READ(sk, __sk_common.skc_family), BPF_CORE_READ(sk, sk_type)))
        return 0;
    return note_transfer((__u64)sk, BPF_CORE_READ(inode, i_ino), recall_current(), size_bytes,
                         is_sent);
}
