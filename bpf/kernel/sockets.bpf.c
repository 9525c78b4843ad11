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
/* With TLS in the kernel, a read takes more bytes from TCP than it returns. */
#define FRAMING_BYTES 65536

/* When the running task read a request, unless it has read an answer since. For the trigger. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} request_read_ns SEC(".maps");

/* Set once a target has read a request. Until then, what it waits for is no callee. */
volatile __u32 serves_requests;

/* Set once a client's socket has a state. Until then, no answer needs looking up. */
volatile __u32 follows_clients;

#define SERVER_SLOTS 65536
/* With --all: by root-namespace pid, whether a process has used an accepted socket. */
__u8 is_server_process[SERVER_SLOTS];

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

/* 0 for a socket that no process has. */
static __always_inline __u32 inode_of(const struct sock *sk)
{
    return sk->sk_socket->file->f_inode->i_ino;
}

static __always_inline int note_arrival(const struct sock *sk, bool is_unix)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    cpu->delivery = DELIVERY_NONE;
    /* A reader on another CPU may have taken the bytes already. */
    if (is_unix && !sk->sk_receive_queue.qlen)
        return 0;
    const __u64 address = address_of(sk);
    const bool is_server =
        is_unix ? socket_role(address) == SOCKET_ROLE_SERVER : sk->sk_max_ack_backlog;
    if (!is_server && !follows_clients)
        return 0;
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    if (!state && is_server)
        state = new_state(address, SOCKET_ROLE_SERVER);
    if (!state || (!is_server && (!state->inode || state->inode != inode_of(sk))))
        return 0;

    /* A server's state may be an earlier socket's: an arrival stands while its bytes are unread. */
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
        return note_arrival(sk, sk->__sk_common.skc_family == AF_UNIX);
    if (sk->__sk_common.skc_family != AF_UNIX && sk->sk_ack_backlog > sk->sk_max_ack_backlog)
        SEND_EVIDENCE(RECORD_ACCEPT_QUEUE_FULL, 0, struct record_socket_trouble,
                      .subject = sk->__sk_common.skc_num, .length = sk->sk_ack_backlog);
    return 0;
}

/* Before Linux 6.3. It runs for every TCP segment, also for one that is repeated or out of order.
 */
SEC("?tp_btf/tcp_probe")
int on_tcp_segment(const __u64 *args)
{
    const struct sock *sk = (const struct sock *)args[0];
    const struct sk_buff *segment = (const struct sk_buff *)args[1];
    struct {
        __u32 ports;
        __be32 seq;
        __be32 ack_seq;
        __u8 words; /* in the upper half */
    } header = {0};
    bpf_probe_read_kernel(&header, sizeof(header), BPF_CORE_READ(segment, data));
    const __u32 data_bytes = segment->len - (header.words >> 4) * 4U;
    if (!data_bytes)
        return 0;
    const __u32 next_seq = BPF_CORE_READ((const struct tcp_sock *)address_of(sk), rcv_nxt);
    return next_seq - __builtin_bswap32(header.seq) < data_bytes ? note_arrival(sk, false) : 0;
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

/* Whether a write that follows another belongs to the same reply. */
static __always_inline bool continues_reply(struct socket_state *state, __u32 size_bytes,
                                            __u64 pause_ns, bool is_pushed)
{
    if (size_bytes >= BULK_BYTES)
        return true;
    if (is_pushed || (pause_ns >= REQUEST_PAUSE_NS && ++state->pause_count >= STREAM_PAUSES))
        state->since_ns = 0;
    return size_bytes > (pause_ns < NOTICE_AFTER_NS ? GOODBYE_BYTES : NOTICE_BYTES);
}

/* A simpler copy of the rules by which the model pairs reads with writes. */
VERIFIED_ONCE int time_request(__u64 address, identity_t identity, __u32 size_bytes, __u32 is_sent,
                               __u64 arrival_ns)
{
    const __u32 zero = 0;
    const struct cpu_state *cpu = own_cpu_state();
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    __u64 *read_ns = bpf_map_lookup_elem(&request_read_ns, &zero);
    if (!cpu || !state || !read_ns)
        return 0;
    const __u64 now_ns = bpf_ktime_get_ns(), last_ns = state->last_ns;
    state->last_ns = now_ns;
    if (!is_sent)
        *read_ns = state->role == SOCKET_ROLE_SERVER ? now_ns : 0;
    if (state->role != SOCKET_ROLE_SERVER)
        return 0;
    if (!is_sent) {
        if (state->has_written || !state->since_ns ||
            (state->request_bytes < REQUEST_SMALL_BYTES &&
             arrival_ns >= last_ns + REQUEST_PAUSE_NS)) {
            state->since_ns = arrival_ns ? arrival_ns : now_ns;
            state->request_bytes = state->pause_count = 0;
        }
        state->request_bytes += size_bytes;
        return 0;
    }
    const bool is_pushed = *read_ns > last_ns && *read_ns > cpu->switched_ns;
    if (state->has_written && !continues_reply(state, size_bytes, now_ns - last_ns, is_pushed))
        return 0;
    if (identity & IDENTITY_TARGET && state->since_ns &&
        now_ns - state->since_ns >= settings.request_trigger.threshold_ns) {
        fire_if_long(&settings.request_trigger, identity_id(identity), state->since_ns, now_ns);
        state->since_ns = 0;
    }
    return 0;
}

static __always_inline bool has_unread_messages(__u64 address)
{
    return BPF_CORE_READ((const struct sock *)address, sk_receive_queue.qlen);
}

/* After a read: when the first of its bytes arrived, or 0 if that was not seen. */
static __always_inline __u64 take_arrival(struct socket_state *state, __u64 address,
                                          __u32 size_bytes)
{
    const __u64 arrival_ns = state->arrival_ns;
    if (state->is_unix) {
        state->has_leftover = has_unread_messages(address);
        state->arrival_ns = 0;
        return arrival_ns;
    }
    const struct tcp_sock *tcp = (const struct tcp_sock *)address;
    const __u32 unread_seq = BPF_CORE_READ(tcp, copied_seq);
    const __u32 taken_bytes = unread_seq - state->unread_seq;
    state->has_leftover = BPF_CORE_READ(tcp, rcv_nxt) != unread_seq;
    if (!taken_bytes) /* it is that of bytes which came as the read was returning */
        return 0;
    state->arrival_ns = 0;
    /* If more, it is an earlier socket's, and this one's was missed. */
    return taken_bytes <= size_bytes + FRAMING_BYTES ? arrival_ns : 0;
}

/* A client that waits for each reply may still answer before the call that sent it has returned. */
static __always_inline bool is_overtaken(const struct cpu_state *cpu, identity_t identity,
                                         struct socket_state *state, __u64 address, __u64 now_ns)
{
    const __u64 arrival_ns = state->arrival_ns;
    if (state->has_leftover || !arrival_ns)
        return state->has_leftover;
    if (state->is_unix && !has_unread_messages(address)) { /* it was noted after its read */
        state->arrival_ns = 0;
        return false;
    }
    if (has_open_call(cpu, identity))
        return arrival_ns < cpu->call.start_ns;
    return arrival_ns + SEND_NS < now_ns && cpu->switched_ns + SEND_NS < now_ns;
}

/* Brings the state up to date with the socket that has this address now, and gives its role. */
VERIFIED_ONCE int meet_socket(__u64 address, __u32 inode)
{
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    if (!state && !(state = new_state(address, SOCKET_ROLE_NONE)))
        return SOCKET_ROLE_NONE;
    const bool is_new = state->inode != inode;
    if (is_new) {
        state->role = socket_role(address);
        state->since_ns = state->described_ns = state->has_written = state->has_leftover = 0;
        state->inode = inode;
        if (state->role == SOCKET_ROLE_CLIENT)
            follows_clients = 1;
        if (state->role != SOCKET_ROLE_SERVER)
            state->arrival_ns = 0;
    }
    return state->role;
}

VERIFIED_ONCE int note_transfer(__u64 address, __u32 inode, identity_t identity, __u32 size_bytes,
                                __u32 is_sent)
{
    struct cpu_state *cpu = own_cpu_state();
    struct socket_state *state = bpf_map_lookup_elem(&sockets, &address);
    const bool is_known = state && state->inode == inode;
    if (!cpu || !inode || (is_known && !state->role))
        return 0;
    if (!settings.infers_requests && identity & IDENTITY_TARGET &&
        socket_role(address) == SOCKET_ROLE_SERVER) {
        cpu->holds_request = !is_sent;
        return 0;
    }
    if (!is_known || !state->described_ns ||
        (settings.describe_every_ns &&
         bpf_ktime_get_ns() - state->described_ns > settings.describe_every_ns)) {
        state = meet_socket(address, inode) ? bpf_map_lookup_elem(&sockets, &address) : NULL;
        if (state) /* not from meet_socket: nested calls share 512 bytes of stack */
            describe_socket(address, identity_id(identity), state->described_ns ? 0 : SOCKET_NEW);
    }
    if (!state || !state->described_ns)
        return 0;

    /* The state is kept up even if the record is lost. */
    struct ring_slot slot = {0};
    struct record_transfer *record = record_reserve(cpu, &slot);
    struct record_transfer transfer = {
        .tid = identity_id(identity), .key = socket_key(address), .size_bytes = size_bytes};
    __u64 arrival_ns = 0;
    if (is_sent) {
        transfer.flags =
            TRANSFER_SENT |
            (is_overtaken(cpu, identity, state, address, slot.time_ns) ? TRANSFER_OVERTAKEN : 0);
    } else {
        const bool are_new = !state->has_leftover;
        arrival_ns = take_arrival(state, address, size_bytes);
        transfer.sender_tid = arrival_ns ? state->sender_tid : 0;
        transfer.waited_ns =
            arrival_ns && arrival_ns < slot.time_ns ? slot.time_ns - arrival_ns : are_new;
    }
    if (record) {
        *record = transfer;
        record_submit(&slot, record, RECORD_TRANSFER, RECORD_WORDS(*record));
    }

    if (settings.request_trigger.threshold_ns)
        time_request(address, identity, size_bytes, is_sent, arrival_ns);
    if (state->role == SOCKET_ROLE_SERVER) {
        cpu->holds_request = !is_sent;
        if (!serves_requests)
            serves_requests = 1;
    } else if (is_sent && !state->has_written) {
        state->since_ns = slot.time_ns;
    }
    state->has_written = is_sent;
    return 0;
}

/* On a whole machine, half of all transfers are those of clients that serve nobody. */
static __always_inline bool is_mere_client(const struct sock *sk)
{
    if (settings.scope != KERNEL_SCOPE_MACHINE || !settings.infers_requests)
        return false;
    __u8 *is_server = &is_server_process[(__u16)(bpf_get_current_pid_tgid() >> 32)];
    if (*is_server)
        return false;
    const bool is_unix = sk->__sk_common.skc_family == AF_UNIX;
    if (is_unix ? socket_role(address_of(sk)) != SOCKET_ROLE_SERVER : !sk->sk_max_ack_backlog)
        return true;
    *is_server = true;
    return false;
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
    if (is_mere_client(sk))
        return 0;
    return note_transfer(address_of(sk), inode_of(sk), identity, args[1], is_sent);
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

enum socket_syscall {
    SYSCALL_READ = 0,
    SYSCALL_READV = 19,
    SYSCALL_SENDFILE = 40,
    SYSCALL_ACCEPT = 43,
    SYSCALL_RECVFROM = 45,
    SYSCALL_RECVMSG = 47,
    SYSCALL_SPLICE = 275,
    SYSCALL_ACCEPT4 = 288,
    SYSCALL_RECVMMSG = 299,
    SYSCALL_PREADV2 = 327,
};

static __always_inline bool takes_bytes(const struct pt_regs *regs, __s32 number)
{
    if (number == SYSCALL_RECVFROM || number == SYSCALL_RECVMMSG)
        return !(BPF_CORE_READ(regs, r10) & (MSG_PEEK | MSG_ERRQUEUE));
    if (number == SYSCALL_RECVMSG)
        return !(BPF_CORE_READ(regs, dx) & (MSG_PEEK | MSG_ERRQUEUE));
    return number == SYSCALL_READ || number == SYSCALL_READV || number == SYSCALL_PREADV2;
}

/* A queue is full at one more than its backlog, and this accept has just taken one out. */
static __always_inline int note_accept(const struct sock *listener)
{
    const __u32 length = BPF_CORE_READ(listener, sk_ack_backlog) + 1;
    if (length <= BPF_CORE_READ(listener, sk_max_ack_backlog) ||
        BPF_CORE_READ(listener, __sk_common.skc_family) == AF_UNIX)
        return 0;
    const __u16 port = BPF_CORE_READ(listener, __sk_common.skc_num);
    return SEND_EVIDENCE(RECORD_ACCEPT_QUEUE_FULL, 0, struct record_socket_trouble, .subject = port,
                         .length = length);
}

__noinline int note_socket_syscall(__u64 regs_address, __u32 size_bytes)
{
    const struct pt_regs *regs = (const struct pt_regs *)regs_address;
    if (!sockets_need_syscalls())
        return 0;
    const __s32 number = (__s32)BPF_CORE_READ(regs, orig_ax);
    const bool is_sent = is_sending_syscall(number);
    const bool is_accept = number == SYSCALL_ACCEPT || number == SYSCALL_ACCEPT4;
    if (settings.has_socket_tracepoints ? number != SYSCALL_SENDFILE && number != SYSCALL_SPLICE
                                        : !is_sent && !is_accept && !takes_bytes(regs, number))
        return 0;
    const __u32 fd = number == SYSCALL_SPLICE ? BPF_CORE_READ(regs, dx) : BPF_CORE_READ(regs, di);
    const struct file *file = file_of(bpf_get_current_task(), fd);
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFSOCK)
        return 0;
    const struct socket *socket = BPF_CORE_READ(file, private_data);
    const struct sock *sk = BPF_CORE_READ(socket, sk);
    if (!is_followed_kind(BPF_CORE_READ(sk, __sk_common.skc_family), BPF_CORE_READ(sk, sk_type)))
        return 0;
    if (is_accept)
        return note_accept(sk);
    return note_transfer((__u64)sk, BPF_CORE_READ(inode, i_ino), recall_current(), size_bytes,
                         is_sent);
}
