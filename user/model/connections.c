/*
 * Pairs the reads and writes of each accepted socket into requests.
 *
 * A request starts when its first bytes reach the socket, and ends with the last write before the
 * next read. That holds for a client that waits for each reply. One that does not gives itself
 * away, as does a server that writes unasked, and then no request is made up.
 */
#include "arch/x86_64/syscall.h"
#include "bpf/abi/sockets.h"
#include "model/build_state.h"

#include <string.h>

#define LEAST_OVERTAKEN 3
#define OVERTAKEN_ONE_IN 10
#define LEAST_LATE 2
/* A reply with so many pieces that each follow another client's request is a stream. */
#define STREAM_PUSHES 16
#define MAX_RETRANSMITTING_FLOWS 65536
#define MAX_LOOKS 64
/* A read's wait if its bytes are new, but their arrival was not seen. */
#define WAITED_UNKNOWN_NS 1
/* The most that a send takes after it has woken its reader. */
#define SEND_TAIL_NS (50 * NS_PER_US)

enum exchange_phase {
    EXCHANGE_NONE,
    EXCHANGE_ASKING,   /* the request is being read, or a client's is being written */
    EXCHANGE_REPLYING, /* likewise the reply */
};

/* What a server did between two writes to one connection. */
enum interlude {
    INTERLUDE_BUSY, /* it ran, or was held up */
    INTERLUDE_TIMER,
    INTERLUDE_AWAY, /* it served others, or may have waited for work */
};

/* One request and its reply. */
struct exchange {
    uint64_t request_bytes;
    uint64_t reply_bytes;
    uint64_t burst_bytes;     /* of the reply, since it last paused */
    uint64_t doubtful_end_ns; /* a write that counts only if the connection goes on; or 0 */
    uint32_t pause_count;
    uint32_t push_count;
    bool ends_unasked; /* if that write is no goodbye, it is no part of the reply either */
    bool was_overtaken;
    bool is_left_out;
};

struct connection {
    struct request request; /* the open one. Its endpoint, client and numbers are the socket's */
    struct exchange exchange;
    struct transfer answer; /* a client's last */
    uint64_t last_ns;       /* of a read or write */
    thread_id writer;       /* of the request's end */
    uint32_t exchange_count;
    uint32_t overtaken_count;  /* of exchanges */
    uint32_t split_count;      /* of requests that came in several pieces */
    uint32_t late_read_count;  /* of those, with a pause between them */
    uint32_t late_write_count; /* of replies with a pause */
    uint16_t server_port;
    uint8_t phase; /* enum exchange_phase */
    bool is_accepted;
    bool is_unix;
    bool is_unpaired;
    bool has_streamed;
    bool may_owe_reply; /* to what came before a late read */
};

struct full_queue {
    uint64_t time_ns;
    uint32_t length;
};

static void tell_unpaired(struct model_builder *builder, const struct connection *connection,
                          const struct track *track, enum unpaired_reason reason)
{
    *vec_add(&builder->model->unpaired) = (struct unpaired){
        builder->now_ns, connection->request.endpoint,
        connection->is_unpaired ? connection->request.connection : 0, track->id, (uint8_t)reason};
}

static void give_up(struct model_builder *builder, struct connection *connection,
                    const struct track *track, enum unpaired_reason reason)
{
    connection->is_unpaired = true;
    tell_unpaired(builder, connection, track, reason);
}

/* The connection's other requests stand. */
static void leave_out(struct model_builder *builder, struct connection *connection,
                      const struct track *track, enum unpaired_reason reason)
{
    if (!connection->exchange.is_left_out)
        tell_unpaired(builder, connection, track, reason);
    connection->exchange.is_left_out = true;
    connection->has_streamed |= reason == UNPAIRED_STREAM;
}

/* Retransmits that no write has yet taken are of this reply, which left after its last write. */
static void keep_request(struct model_builder *builder, const struct connection *connection)
{
    if (!connection->is_accepted || connection->is_unpaired || connection->exchange.is_left_out ||
        connection->phase != EXCHANGE_REPLYING || !connection->request.read_ns)
        return;
    struct request *kept = vec_add(&builder->tracks.items[connection->writer]->thread.requests);
    *kept = connection->request;
    kept->retransmits = (uint16_t)min_u64(
        kept->retransmits + map_get(&builder->sockets.retransmits, kept->flow), UINT16_MAX);
}

/* A TLS alert, such as close_notify: in TLS 1.3, and in 1.2 with ChaCha20 or with GCM. */
static bool is_size_of_alert(uint64_t size_bytes)
{
    return size_bytes == 24 || size_bytes == 23 || size_bytes == 31;
}

/* Unless it is TLS's goodbye, and the answer to that. */
static void keep_last_request(struct model_builder *builder, const struct connection *connection)
{
    const struct exchange *last = &connection->exchange;
    if (!connection->exchange_count || !is_size_of_alert(last->request_bytes) ||
        last->reply_bytes != last->request_bytes)
        keep_request(builder, connection);
}

static uint16_t take_retransmits(struct model_builder *builder, uint32_t flow)
{
    const uint64_t count = map_get(&builder->sockets.retransmits, flow);
    if (count)
        map_set(&builder->sockets.retransmits, flow, 0);
    return (uint16_t)min_u64(count, UINT16_MAX);
}

void connections_describe(struct model_builder *builder, const struct event *event)
{
    struct sockets *sockets = &builder->sockets;
    struct connection *connection = map_get_pointer(&sockets->by_key, event->socket.key);
    if (!event->text || (connection && !(event->socket.flags & SOCKET_NEW) &&
                         connection->request.flow == event->socket.flow))
        return;
    if (connection) {
        keep_last_request(builder, connection);
    } else {
        connection = *vec_add(&sockets->all) = arena_alloc(&builder->arena, sizeof(*connection));
        map_set_pointer(&sockets->by_key, event->socket.key, connection);
    }
    struct string_pool *strings = &builder->model->strings;
    const char *space = event->socket.flags & SOCKET_UNIX ? NULL : strchr(event->text, ' ');
    const bool is_accepted = event->socket.flags & SOCKET_ACCEPTED;
    *connection = (struct connection){
        .request = {.endpoint = string_pool_add(strings, event->text,
                                                space ? (size_t)(space - event->text)
                                                      : strlen(event->text)),
                    .client_host = space && is_accepted
                                       ? string_pool_add(strings, space + 1, strlen(space + 1))
                                       : NULL,
                    .client = THREAD_NONE,
                    .client_port = event->socket.client_port,
                    .connection = ++sockets->described_count,
                    .flow = event->socket.flow,
                    .source = REQUEST_SOCKET},
        .server_port = event->socket.server_port,
        .is_accepted = is_accepted,
        .is_unix = event->socket.flags & SOCKET_UNIX};
    if (is_accepted && event->socket.flags & SOCKET_IO_URING)
        give_up(builder, connection, identity_latest(builder, event->tid), UNPAIRED_IO_URING);
}

static thread_id sender_of(struct model_builder *builder, const struct event *event)
{
    const uint32_t tid = event->transfer.sender_tid;
    return tid && tid != event->tid ? identity_latest(builder, tid)->id : THREAD_NONE;
}

/* ---- A server's end ---- */

/* Some clients send every request in pieces, and a few of those are bound to be late. */
static bool are_late_reads_telling(const struct connection *connection)
{
    return connection->late_read_count >= connection->split_count / 2;
}

/* Requests that overlap come before a reply, or late; and so do their replies. */
static bool is_multiplexed(const struct connection *connection)
{
    return (connection->overtaken_count >= LEAST_OVERTAKEN &&
            connection->overtaken_count >= connection->exchange_count / OVERTAKEN_ONE_IN) ||
           (connection->late_read_count >= LEAST_LATE &&
            connection->late_write_count >= LEAST_LATE && are_late_reads_telling(connection));
}

static void begin_request(struct model_builder *builder, struct connection *connection,
                          const struct track *track, const struct event *event, uint64_t arrival_ns)
{
    struct request *request = &connection->request;
    const struct full_queue *full =
        connection->exchange_count
            ? NULL
            : map_get_pointer(&builder->sockets.full_queues, connection->server_port);
    /* The connection joins the queue just before its first bytes arrive. */
    request->full_queue_length =
        full && full->time_ns + REQUEST_PAUSE_NS >= arrival_ns ? full->length : 0;
    request->window.start_ns = arrival_ns;
    request->read_ns = builder->now_ns;
    request->reader = track->id;
    request->client = sender_of(builder, event);
    request->retransmits = 0;
    connection->phase = EXCHANGE_ASKING;
    connection->exchange = (struct exchange){0};
}

static void end_request(struct model_builder *builder, struct connection *connection,
                        const struct track *track, uint32_t next_bytes)
{
    const struct exchange *exchange = &connection->exchange;
    /* TLS's goodbye is answered by the client's, which is as small. */
    if (exchange->doubtful_end_ns && next_bytes > GOODBYE_BYTES) {
        connection->request.window.end_ns = exchange->doubtful_end_ns;
        if (exchange->ends_unasked)
            leave_out(builder, connection, track, UNPAIRED_STREAM);
    }
    keep_request(builder, connection);
    take_retransmits(builder, connection->request.flow);
    connection->exchange_count++;
}

/* Until when reads and writes may have gone unseen. */
static uint64_t unseen_until_ns(const struct model_builder *builder)
{
    return max_u64(losses_end_ns(builder), builder->transfers_lost_until_ns);
}

static void read_request(struct model_builder *builder, struct connection *connection,
                         const struct track *track, const struct event *event, uint64_t arrival_ns)
{
    bool begins = connection->phase != EXCHANGE_ASKING;
    /* The reply to what came before may be among lost events. */
    if (!begins && unseen_until_ns(builder) > connection->last_ns) {
        begins = event->transfer.waited_ns;
    } else if (!begins && event->transfer.waited_ns) {
        begins = arrival_ns >= connection->last_ns + REQUEST_PAUSE_NS &&
                 connection->exchange.request_bytes < REQUEST_SMALL_BYTES;
        connection->split_count++;
        connection->late_read_count += begins;
        connection->may_owe_reply |= begins;
    }
    if (connection->phase == EXCHANGE_REPLYING)
        end_request(builder, connection, track, event->transfer.size_bytes);
    if (begins)
        begin_request(builder, connection, track, event, arrival_ns);
    connection->exchange.request_bytes += event->transfer.size_bytes;
}

/* The thread's last sleep since then, or a time that may hide one; else NULL. */
static const struct interval *sleep_since(const struct thread *thread, uint64_t since_ns)
{
    const size_t count = thread->intervals.count;
    for (size_t i = count; i && count - i < MAX_LOOKS; i--) {
        const struct interval *interval = &thread->intervals.items[i - 1];
        if (interval->start_ns < since_ns)
            break;
        if (interval->state == THREAD_SLEEPING || interval->state == THREAD_UNKNOWN)
            return interval;
    }
    return NULL;
}

static bool is_call_of(const struct syscall *call, const char *part_of_name)
{
    const struct syscall_info *info = call ? syscall_info(call->abi, call->number) : NULL;
    return info && strstr(info->name, part_of_name);
}

static enum interlude interlude_of(const struct connection *connection, const struct thread *thread)
{
    const struct transfer *last = thread->transfers.count ? vec_last(&thread->transfers) : NULL;
    if (!last || last->connection != connection->request.connection ||
        last->time_ns != connection->last_ns)
        return INTERLUDE_AWAY;
    const struct interval *sleep = sleep_since(thread, connection->last_ns);
    if (!sleep)
        return INTERLUDE_BUSY;
    return is_call_of(thread_syscall_at(thread, sleep->start_ns), "nanosleep") ? INTERLUDE_TIMER
                                                                               : INTERLUDE_AWAY;
}

static bool may_be_goodbye(uint32_t size_bytes, uint64_t pause_ns, enum interlude interlude)
{
    if (interlude != INTERLUDE_AWAY)
        return is_size_of_alert(size_bytes);
    return size_bytes <= (pause_ns < NOTICE_AFTER_NS ? GOODBYE_BYTES : NOTICE_BYTES);
}

static void count_pause(struct model_builder *builder, struct connection *connection,
                        const struct track *track)
{
    struct exchange *exchange = &connection->exchange;
    connection->late_write_count += !exchange->pause_count && connection->request.read_ns;
    if (++exchange->pause_count >= STREAM_PAUSES)
        leave_out(builder, connection, track, UNPAIRED_STREAM);
}

/* Judges a write that follows another. False if it may be no part of the reply. */
static bool continues_reply(struct model_builder *builder, struct connection *connection,
                            const struct track *track, uint32_t size_bytes)
{
    struct exchange *exchange = &connection->exchange;
    /* As with publish and subscribe: it goes straight from another client's request to this. */
    const bool is_pushed = track->read_request_ns > connection->last_ns &&
                           !sleep_since(&track->thread, track->read_request_ns);
    if (is_pushed && size_bytes < REQUEST_SMALL_BYTES && ++exchange->push_count >= STREAM_PUSHES)
        leave_out(builder, connection, track, UNPAIRED_STREAM);
    const uint64_t pause_ns = builder->now_ns - connection->last_ns;
    if (pause_ns < REQUEST_PAUSE_NS) /* a goodbye may have several parts */
        return !exchange->doubtful_end_ns || size_bytes > GOODBYE_BYTES;

    const enum interlude interlude = interlude_of(connection, &track->thread);
    const bool is_bulk = max_u64(size_bytes, exchange->burst_bytes) >= BULK_BYTES;
    const bool is_unasked = (is_pushed && exchange->reply_bytes < REQUEST_SMALL_BYTES) ||
                            (connection->has_streamed && interlude == INTERLUDE_AWAY && !is_bulk);
    exchange->burst_bytes = 0;
    if (interlude != INTERLUDE_BUSY && !is_bulk)
        count_pause(builder, connection, track);
    if (may_be_goodbye(size_bytes, pause_ns, interlude)) {
        exchange->ends_unasked = is_unasked || pause_ns >= NOTICE_AFTER_NS;
        return false;
    }
    if (interlude == INTERLUDE_AWAY && !is_bulk && connection->may_owe_reply &&
        are_late_reads_telling(connection)) {
        connection->may_owe_reply = false;
        leave_out(builder, connection, track, UNPAIRED_OVERLAP);
    } else if (is_unasked) {
        leave_out(builder, connection, track, UNPAIRED_STREAM);
    }
    return true;
}

/* A write is stamped as it returns. The client that it woke may have taken its CPU before that. */
static uint64_t sent_ns(const struct model_builder *builder, const struct track *track)
{
    const struct thread *thread = &track->thread;
    if (!thread->intervals.count ||
        vec_last(&thread->intervals)->start_ns <= track->woke_other_ns ||
        builder->now_ns - vec_last(&thread->intervals)->start_ns >= SEND_TAIL_NS)
        return builder->now_ns;
    const struct syscall *call = thread->syscalls.count ? vec_last(&thread->syscalls) : NULL;
    const bool is_this_call =
        track->phase == PHASE_RESUMED
            ? call && call->start_ns >= track->woke_other_ns &&
                  (is_call_of(call, "write") || is_call_of(call, "send"))
            : track->phase == PHASE_INSIDE && call && call->start_ns <= track->woke_other_ns;
    if (!is_this_call)
        return builder->now_ns;
    const struct interval *preempted =
        &thread->intervals
             .items[vec_first_from(&thread->intervals, start_ns, track->woke_other_ns)];
    return preempted->state == THREAD_RUNNABLE &&
                   preempted->start_ns - track->woke_other_ns < SEND_TAIL_NS &&
                   !sleep_since(thread, preempted->start_ns)
               ? preempted->start_ns
               : builder->now_ns;
}

static void write_reply(struct model_builder *builder, struct connection *connection,
                        const struct track *track, const struct event *event)
{
    struct request *request = &connection->request;
    struct exchange *exchange = &connection->exchange;
    const uint32_t size_bytes = event->transfer.size_bytes;
    if (connection->phase != EXCHANGE_REPLYING ||
        continues_reply(builder, connection, track, size_bytes)) {
        exchange->doubtful_end_ns = 0;
        request->window.end_ns = size_bytes < BULK_BYTES
                                     ? max_u64(sent_ns(builder, track), connection->last_ns)
                                     : builder->now_ns;
        connection->writer = track->id;
    } else {
        exchange->doubtful_end_ns = builder->now_ns;
    }
    if (event->transfer.flags & TRANSFER_OVERTAKEN && !exchange->was_overtaken &&
        exchange->request_bytes < BULK_BYTES) {
        exchange->was_overtaken = true;
        connection->overtaken_count++;
    }
    /* A lost read would have begun another request. */
    if (unseen_until_ns(builder) > request->read_ns)
        request->read_ns = 0;
    exchange->reply_bytes += size_bytes;
    exchange->burst_bytes += size_bytes;
    request->retransmits += take_retransmits(builder, request->flow);
    connection->phase = EXCHANGE_REPLYING;
    if (is_multiplexed(connection))
        give_up(builder, connection, track, UNPAIRED_OVERLAP);
}

/* ---- A client's end ---- */

static void ask(struct model_builder *builder, struct connection *connection,
                const struct track *track)
{
    if (connection->phase != EXCHANGE_ASKING)
        connection->answer = (struct transfer){
            .asked_ns = builder->now_ns, .asker = track->id, .sender = THREAD_NONE};
    connection->phase = EXCHANGE_ASKING;
}

/*
 * Before Linux 6.3, nothing reports that bytes reach a Unix socket. But their sender wakes the
 * reader itself. This gives the sleep that another process ended just before the read, or NULL.
 */
static const struct interval *sleep_for_answer(const struct model_builder *builder,
                                               const struct thread *reader, uint64_t asked_ns)
{
    const uint64_t last_ns = reader->transfers.count ? vec_last(&reader->transfers)->time_ns : 0;
    const struct interval *sleep = sleep_since(reader, max_u64(asked_ns, last_ns));
    if (!sleep || sleep->context != CONTEXT_TASK || sleep->waker == THREAD_NONE ||
        !sleep->woken_ns || builder->tracks.items[sleep->waker]->thread.pid == reader->pid)
        return NULL;
    const size_t begun = vec_count_up_to(&reader->syscalls, start_ns, sleep->start_ns);
    const struct syscall *call = begun ? &reader->syscalls.items[begun - 1] : NULL;
    const bool is_this_read =
        begun == reader->syscalls.count && (is_call_of(call, "read") || is_call_of(call, "recv"));
    return is_this_read || is_call_of(call, "poll") || is_call_of(call, "select") ? sleep : NULL;
}

/* A read that takes what the one before it left has the same arrival and sender. */
static struct transfer read_answer(struct model_builder *builder, struct connection *connection,
                                   const struct thread *reader, const struct event *event,
                                   uint64_t arrival_ns)
{
    struct transfer *answer = &connection->answer;
    thread_id sender = sender_of(builder, event);
    const struct interval *sleep = connection->is_unix && !event->transfer.sender_tid &&
                                           event->transfer.waited_ns == WAITED_UNKNOWN_NS
                                       ? sleep_for_answer(builder, reader, answer->asked_ns)
                                       : NULL;
    if (sleep) {
        sender = sleep->waker;
        arrival_ns = sleep->woken_ns;
    }
    if (sender != THREAD_NONE || connection->phase == EXCHANGE_NONE)
        answer->sender = sender;
    if (event->transfer.waited_ns || connection->phase != EXCHANGE_REPLYING)
        answer->arrival_ns = arrival_ns;
    answer->retransmits += take_retransmits(builder, connection->request.flow);
    answer->server = connection->request.endpoint;
    answer->kind = TRANSFER_ANSWER;
    connection->phase = EXCHANGE_REPLYING;
    return *answer;
}

/* ---- Events ---- */

void connections_transfer(struct model_builder *builder, const struct event *event)
{
    struct connection *connection = map_get_pointer(&builder->sockets.by_key, event->transfer.key);
    struct track *track = identity_latest(builder, event->tid);
    if (!connection || builder->in_scene || track_is_idle(track))
        return;
    const bool is_sent = event->transfer.flags & TRANSFER_SENT;
    const uint64_t arrival_ns =
        max_u64(sub_or_zero(builder->now_ns, event->transfer.waited_ns), builder->model->start_ns);
    struct transfer transfer = {.arrival_ns = arrival_ns,
                                .kind = is_sent ? TRANSFER_REPLY : TRANSFER_REQUEST};
    if (!connection->is_accepted && is_sent) {
        ask(builder, connection, track);
        return;
    }
    if (!connection->is_accepted)
        transfer = read_answer(builder, connection, &track->thread, event, arrival_ns);
    else if (!connection->is_unpaired && is_sent)
        write_reply(builder, connection, track, event);
    else if (!connection->is_unpaired)
        read_request(builder, connection, track, event, arrival_ns);
    if (!is_sent)
        track->read_request_ns = connection->is_accepted ? builder->now_ns : 0;
    transfer.time_ns = connection->last_ns = builder->now_ns;
    transfer.connection = connection->request.connection;
    transfer.flow = connection->request.flow;
    *vec_add(&track->thread.transfers) = transfer;
}

/* They come from all of the machine, so most are never taken. */
void connections_retransmit(struct model_builder *builder, const struct event *event)
{
    struct map *counts = &builder->sockets.retransmits;
    if (counts->count >= MAX_RETRANSMITTING_FLOWS)
        map_clear(counts);
    map_set(counts, event->trouble.subject, map_get(counts, event->trouble.subject) + 1);
}

void connections_queue_full(struct model_builder *builder, const struct event *event)
{
    const uint16_t port = (uint16_t)event->trouble.subject;
    struct full_queue *full = map_get_pointer(&builder->sockets.full_queues, port);
    if (!full)
        map_set_pointer(&builder->sockets.full_queues, port,
                        full = arena_alloc(&builder->arena, sizeof(*full)));
    *full = (struct full_queue){builder->now_ns, event->trouble.length};
}

void connections_keep_open_requests(struct model_builder *builder)
{
    vec_foreach(connection, &builder->sockets.all)
        keep_last_request(builder, *connection);
}

static int compare_ends(const void *left, const void *right)
{
    const struct request *a = left, *b = right;
    return a->window.end_ns != b->window.end_ns ? compare_u64(a->window.end_ns, b->window.end_ns)
                                                : compare_u64(a->connection, b->connection);
}

void connections_finish_thread(struct thread *thread)
{
    vec_sort(&thread->requests, compare_ends);
}

void connections_fini(struct sockets *sockets)
{
    vec_fini(&sockets->all);
    map_fini(&sockets->by_key);
    map_fini(&sockets->retransmits);
    map_fini(&sockets->full_queues);
}
