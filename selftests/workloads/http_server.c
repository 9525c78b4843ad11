/*
 * A small HTTP server on loopback, which prints its port and serves until it is killed.
 *
 *     http_server threads            a thread for each connection
 *     http_server pool WORKERS       one thread accepts, and queues the connections for the others
 *     http_server serial BACKLOG     one connection at a time
 *
 * GET /sleep waits for 80 ms, /compute works for as long, /report waits for 20 ms, and any other
 * path is answered at once. The reply's body is the serving thread's id.
 */
#include "selftests/workloads/workload.h"

#include <netinet/in.h>
#include <sys/socket.h>

#define QUEUE_SLOTS 1024

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    int fds[QUEUE_SLOTS];
    uint32_t head;
    uint32_t tail;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};

static volatile uint64_t digest;

static VISIBLE void retry_backoff(void)
{
    MUST(usleep(80000) == 0);
}

static VISIBLE void compute_digest(void)
{
    for (const uint64_t end_ns = now_ns() + 80 * MS; now_ns() < end_ns;)
        for (uint32_t i = 0; i < 20000; i++)
            digest = digest * 31 + i;
}

static VISIBLE void load_report(void)
{
    MUST(usleep(20000) == 0);
}

static VISIBLE bool handle_request(int fd)
{
    char request[4096] = "", reply[128];
    if (read(fd, request, sizeof(request) - 1) <= 0)
        return false;
    if (strstr(request, " /sleep "))
        retry_backoff();
    if (strstr(request, " /compute "))
        compute_digest();
    if (strstr(request, " /report "))
        load_report();
    const int length = snprintf(reply, sizeof(reply),
                                "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n%10d", gettid());
    return send(fd, reply, (size_t)length, MSG_NOSIGNAL) == length &&
           !strstr(request, "Connection: close");
}

static VISIBLE void *serve_connection(void *fd)
{
    while (handle_request((int)(intptr_t)fd)) {
    }
    close((int)(intptr_t)fd);
    return NULL;
}

static VISIBLE void *take_connections(void *unused)
{
    name_thread("worker");
    for (;;) {
        pthread_mutex_lock(&queue.lock);
        while (queue.head == queue.tail)
            pthread_cond_wait(&queue.has_work, &queue.lock);
        const int fd = queue.fds[queue.tail++ % QUEUE_SLOTS];
        pthread_mutex_unlock(&queue.lock);
        serve_connection((void *)(intptr_t)fd);
    }
    return unused;
}

static PART_OF_CALLER void enqueue(int fd)
{
    pthread_mutex_lock(&queue.lock);
    MUST(queue.head - queue.tail < QUEUE_SLOTS);
    queue.fds[queue.head++ % QUEUE_SLOTS] = fd;
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.has_work);
}

int main(int argc, char **argv)
{
    MUST(argc >= 2);
    const bool has_pool = strcmp(argv[1], "pool") == 0, is_serial = strcmp(argv[1], "serial") == 0;
    const int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size_bytes = sizeof(address);
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr *)&address, size_bytes) == 0);
    MUST(listen(listener, is_serial ? number : 128) == 0);
    MUST(getsockname(listener, (struct sockaddr *)&address, &size_bytes) == 0);
    for (int i = 0; has_pool && i < number; i++)
        start_thread(take_connections, NULL);
    fact("port", ntohs(address.sin_port));
    fact("ready", 1);
    for (;;) {
        const int fd = accept(listener, NULL, NULL);
        MUST(fd >= 0);
        if (has_pool)
            enqueue(fd);
        else if (is_serial)
            serve_connection((void *)(intptr_t)fd);
        else
            pthread_detach(start_thread(serve_connection, (void *)(intptr_t)fd));
    }
}
