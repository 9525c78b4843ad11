/*
 * Pairs the reads and writes of each accepted socket into requests.
 *
 * A request starts when its first bytes reach the socket, and ends with the last write before the
 * next read. That holds for a client that waits for each reply. One that does not gives itself
 * away, as does a server that writes unasked, and then no request is made up.
 */
#include "bpf/abi/sockets.h"
#include "model/build_state.h"

#include <string.h>

/* A reply that comes in pieces of this size pauses for the network, and is no stream of messages.
 */
#define BULK_BYTES (16 * KIB)
/* A last write of this size after so long is a server's notice that it closes an idle connection.
 */
#define NOTICE_BYTES 256
#define NOTICE_AFTER_NS NS_PER_S
#define LEAST_OVERTAKEN 3
#define OVERTAKEN_ONE_IN 10
#define LEAST_LATE 2
#define MAX_RETRANSMITTING_FLOWS 65536

enum exchange_phase {
    EXCHANGE_NONE,
    EXCHANGE_ASKING,   /* the request is being read, or a client's is being written */
    EXCHANGE_REPLYING, /* likewise the reply */
};

struct connection {
    struct request request;   /* the open one. Its endpoint, client and numbers are the socket's */
    struct transfer answer;   /* a client's last */
    uint64_t last_ns;         /* of a read or write */
    uint64_t doubtful_end_ns; /* a write that counts only if the connection goes on; or 0 */
    uint64_t request_bytes;
    thread_id writer;
    uint32_t exchange_count;
    uint32_t overtaken_count;  /* of exchanges */
    uint32_t split_count;      /* of requests that came in several pieces */
    uint32_t late_read_count;  /* of those, with a pause between them */
    uint32_t late_write_count; /* of replies with a pause */
    uint16_t server_port;
    uint8_t pause_count; /* in this reply */
    uint8_t phase;       /* enum exchange_phase */
    bool is_accepted;
    bool is_unpaired;
    bool was_overtaken;
};

struct full_queue {
    uint64_t time_ns;
    uint32_t length;
};

static void give_up(struct model_builder *builder, struct connection *connection,
                    const struct track *track, enum unpaired_reason reason)
{
    /* Each stream is its own exchange, so the connection's other requests stand. */
    connection->is_unpaired = reason != UNPAIRED_STREAM;
    *vec_add(&builder->model->unpaired) = (struct unpaired){
        builder->now_ns, connection->request.endpoint,
        connection->is_unpaired ? connection->request.connection : 0, track->id, (uint8_t)reason};
}

static bool has_whole_request(const struct connection *connection)
{
    return connection->is_accepted && !connection->is_unpaired &&
           connection->phase == EXCHANGE_REPLYING && connection->request.read_ns &&
           connection->pause_count < STREAM_PAUSES;
}

static void keep_request(struct model_builder *builder, const struct connection *connection)
{
    if (has_whole_request(connection))
        *vec_add(&builder->tracks.items[connection->writer]->thread.requests) = connection->request;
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
        keep_request(builder, connection);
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
        .is_accepted = is_accepted};
    if (is_accepted && event->socket.flags & SOCKET_IO_URING)
        give_up(builder, connection, identity_latest(builder, event->tid), UNPAIRED_IO_URING);
}

static thread_id sender_of(struct model_builder *builder, const struct event *event)
{
    const uint32_t tid = event->transfer.sender_tid;
    return tid && tid != event->tid ? identity_latest(builder, tid)->id : THREAD_NONE;
}

/* ---- A server's end ---- */

/* Requests that overlap come late, and so do their replies. Some clients split every request. */
static bool is_multiplexed(const struct connection *connection)
{
    return (connection->overtaken_count >= LEAST_OVERTAKEN &&
            connection->overtaken_count >= connection->exchange_count / OVERTAKEN_ONE_IN) ||
           (connection->late_read_count >= LEAST_LATE &&
            connection->late_write_count >= LEAST_LATE &&
            connection->late_read_count >= connection->split_count / 2);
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
    connection->request_bytes = connection->doubtful_end_ns = connection->pause_count = 0;
    connection->was_overtaken = false;
}

static void read_request(struct model_builder *builder, struct connection *connection,
                         const struct track *track, const struct event *event, uint64_t arrival_ns)
{
    bool begins = connection->phase != EXCHANGE_ASKING;
    if (!begins && event->transfer.waited_ns) {
        const bool is_late = arrival_ns >= connection->last_ns + REQUEST_PAUSE_NS &&
                             connection->request_bytes < REQUEST_SMALL_BYTES;
        connection->split_count++;
        connection->late_read_count += is_late;
        begins = is_late;
    }
    if (connection->phase == EXCHANGE_REPLYING) {
        /* TLS's goodbye is answered by the client's, which is as small. */
        if (connection->doubtful_end_ns && event->transfer.size_bytes > GOODBYE_BYTES)
            connection->request.window.end_ns = connection->doubtful_end_ns;
        keep_request(builder, connection);
        connection->exchange_count++;
    }
    if (begins)
        begin_request(builder, connection, track, event, arrival_ns);
    connection->request_bytes += event->transfer.size_bytes;
}

static bool may_be_goodbye(uint32_t size_bytes, uint64_t pause_ns)
{
    return (size_bytes <= GOODBYE_BYTES && pause_ns >= REQUEST_PAUSE_NS) ||
           (size_bytes <= NOTICE_BYTES && pause_ns >= NOTICE_AFTER_NS);
}

static void write_reply(struct model_builder *builder, struct connection *connection,
                        const struct track *track, const struct event *event)
{
    struct request *request = &connection->request;
    const uint64_t pause_ns =
        connection->phase == EXCHANGE_REPLYING ? builder->now_ns - connection->last_ns : 0;
    if (pause_ns >= REQUEST_PAUSE_NS && event->transfer.size_bytes < BULK_BYTES &&
        connection->pause_count < STREAM_PAUSES) {
        connection->late_write_count += !connection->pause_count && request->read_ns;
        if (++connection->pause_count == STREAM_PAUSES)
            give_up(builder, connection, track, UNPAIRED_STREAM);
    }
    if (event->transfer.flags & TRANSFER_OVERTAKEN && !connection->was_overtaken &&
        connection->request_bytes < BULK_BYTES) {
        connection->was_overtaken = true;
        connection->overtaken_count++;
    }
    /* A lost read would have begun another request. */
    if (losses_end_ns(builder) > connection->last_ns || losses_end_ns(builder) > request->read_ns)
        request->read_ns = 0;
    connection->doubtful_end_ns =
        may_be_goodbye(event->transfer.size_bytes, pause_ns) ? builder->now_ns : 0;
    if (!connection->doubtful_end_ns) {
        request->window.end_ns = builder->now_ns;
        connection->writer = track->id;
    }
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

/* A read that takes what the one before it left has the same arrival and sender. */
static struct transfer read_answer(struct model_builder *builder, struct connection *connection,
                                   const struct event *event, uint64_t arrival_ns)
{
    struct transfer *answer = &connection->answer;
    const thread_id sender = sender_of(builder, event);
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
        transfer = read_answer(builder, connection, event, arrival_ns);
    else if (!connection->is_unpaired && is_sent)
        write_reply(builder, connection, track, event);
    else if (!connection->is_unpaired)
        read_request(builder, connection, track, event, arrival_ns);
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
        keep_request(builder, *connection);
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
