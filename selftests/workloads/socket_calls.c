/*
 * A server with one listener for each kind of address and each way to accept, read and write.
 *
 *     socket_calls PATH    its Unix sockets are PATH, and the same as an abstract name
 *
 * It prints each TCP listener's port under its name, and serves until it is killed. A request is a
 * 64-bit number of nanoseconds to sleep, and the reply is REPLY_BYTES of zeros.
 */
#include "selftests/workloads/workload.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#define REPLY_BYTES 64
#define BACKLOG 2

enum address_kind {
    ADDRESS_IPV4,
    ADDRESS_IPV6,
    ADDRESS_MAPPED, /* IPv4, on an IPv6 socket */
    ADDRESS_PATH,
    ADDRESS_ABSTRACT,
};

enum calls {
    CALLS_PLAIN,
    CALLS_VECTORS,
    CALLS_POSITIONED,
    CALLS_PEEKING,
    CALLS_MESSAGE,
    CALLS_MESSAGES,
    CALLS_SENDFILE,
    CALLS_SPLICE,
    CALLS_IO_URING,
};

struct listener {
    const char *name;
    enum address_kind address;
    enum calls calls;
    int fd;
};

static int zeros_fd;

static void *map_ring(int ring, size_t size_bytes, off_t offset)
{
    void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);
    MUST(memory != MAP_FAILED);
    return memory;
}

/* One operation at a time, for one thread. */
static ssize_t through_io_uring(uint8_t opcode, int fd, struct iovec bytes)
{
    static struct io_uring_params ring;
    static int ring_fd;
    static char *queues;
    static struct io_uring_sqe *entry;
    if (!entry) {
        MUST((ring_fd = (int)syscall(SYS_io_uring_setup, 1, &ring)) >= 0);
        queues = map_ring(ring_fd, ring.sq_off.array + sizeof(uint32_t), IORING_OFF_SQ_RING);
        entry = map_ring(ring_fd, sizeof(*entry), IORING_OFF_SQES);
    }
    *entry = (struct io_uring_sqe){.opcode = opcode,
                                   .fd = fd,
                                   .addr = (uintptr_t)bytes.iov_base,
                                   .len = (uint32_t)bytes.iov_len};
    uint32_t *submitted = (void *)(queues + ring.sq_off.tail);
    uint32_t *completed = (void *)(queues + ring.cq_off.head);
    const struct io_uring_cqe *results = (const void *)(queues + ring.cq_off.cqes);
    ++*submitted;
    MUST(syscall(SYS_io_uring_enter, ring_fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    return results[(*completed)++ % ring.cq_entries].res;
}

static PART_OF_CALLER ssize_t read_request(int fd, enum calls calls, struct iovec bytes)
{
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &bytes, .msg_iovlen = 1}};
    switch (calls) {
    case CALLS_VECTORS:
        return readv(fd, &bytes, 1);
    case CALLS_POSITIONED:
        return preadv2(fd, &bytes, 1, -1, 0);
    case CALLS_PEEKING:
        return recv(fd, bytes.iov_base, 1, MSG_PEEK) ? recv(fd, bytes.iov_base, bytes.iov_len, 0)
                                                     : 0;
    case CALLS_MESSAGE:
        return recvmsg(fd, &message.msg_hdr, 0);
    case CALLS_MESSAGES:
        return recvmmsg(fd, &message, 1, 0, NULL) == 1 ? (ssize_t)message.msg_len : -1;
    case CALLS_IO_URING:
        return through_io_uring(IORING_OP_RECV, fd, bytes);
    default:
        return read(fd, bytes.iov_base, bytes.iov_len);
    }
}

static ssize_t through_pipe(int fd, struct iovec bytes)
{
    int ends[2];
    MUST(pipe(ends) == 0 && writev(ends[1], &bytes, 1) > 0);
    const ssize_t size_bytes = splice(ends[0], NULL, fd, NULL, bytes.iov_len, 0);
    close(ends[0]);
    close(ends[1]);
    return size_bytes;
}

static PART_OF_CALLER ssize_t write_reply(int fd, enum calls calls, struct iovec bytes)
{
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &bytes, .msg_iovlen = 1}};
    switch (calls) {
    case CALLS_VECTORS:
        return writev(fd, &bytes, 1);
    case CALLS_POSITIONED:
        return pwritev2(fd, &bytes, 1, -1, 0);
    case CALLS_PEEKING:
        return send(fd, bytes.iov_base, bytes.iov_len, 0);
    case CALLS_MESSAGE:
        return sendmsg(fd, &message.msg_hdr, 0);
    case CALLS_MESSAGES:
        return sendmmsg(fd, &message, 1, 0) == 1 ? (ssize_t)message.msg_len : -1;
    case CALLS_SENDFILE:
        return sendfile(fd, zeros_fd, &(off_t){0}, bytes.iov_len);
    case CALLS_SPLICE:
        return through_pipe(fd, bytes);
    case CALLS_IO_URING:
        return through_io_uring(IORING_OP_SEND, fd, bytes);
    default:
        return write(fd, bytes.iov_base, bytes.iov_len);
    }
}

static VISIBLE void *serve(void *argument)
{
    const struct listener *listener = argument;
    name_thread(listener->name);
    for (;;) {
        const int fd = listener->calls == CALLS_PLAIN ? accept(listener->fd, NULL, NULL)
                                                      : accept4(listener->fd, NULL, NULL, 0);
        MUST(fd >= 0);
        uint64_t wait_ns = 0;
        char reply[REPLY_BYTES] = {0};
        while (read_request(fd, listener->calls, (struct iovec){&wait_ns, sizeof(wait_ns)}) > 0) {
            if (wait_ns)
                sleep_ns(wait_ns);
            MUST(write_reply(fd, listener->calls, (struct iovec){reply, REPLY_BYTES}) ==
                 REPLY_BYTES);
        }
        close(fd);
    }
    return NULL;
}

static int bind_unix(const char *path, bool is_abstract)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    MUST(strlen(path) + 1 < sizeof(address.sun_path));
    memcpy(address.sun_path + is_abstract, path, strlen(path) + 1);
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(bind(fd, (struct sockaddr *)&address,
              (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path) + 1)) == 0);
    return fd;
}

static int bind_tcp(const struct listener *listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    if (listener->address == ADDRESS_MAPPED) {
        address.v6.sin6_addr.s6_addr32[2] = htonl(0xffff);
        address.v6.sin6_addr.s6_addr32[3] = htonl(INADDR_LOOPBACK);
    } else if (listener->address == ADDRESS_IPV4) {
        address.v4 =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    }
    const int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    socklen_t size_bytes = sizeof(address);
    MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    MUST(bind(fd, &address.any, size_bytes) == 0);
    MUST(getsockname(fd, &address.any, &size_bytes) == 0);
    fact(listener->name, ntohs(address.v4.sin_port));
    return fd;
}

int main(int argc, char **argv)
{
    static struct listener listeners[] = {
        {"read", ADDRESS_IPV4, CALLS_PLAIN, -1},
        {"readv", ADDRESS_IPV4, CALLS_VECTORS, -1},
        {"preadv2", ADDRESS_IPV4, CALLS_POSITIONED, -1},
        {"recv", ADDRESS_IPV4, CALLS_PEEKING, -1},
        {"recvmsg", ADDRESS_IPV4, CALLS_MESSAGE, -1},
        {"recvmmsg", ADDRESS_IPV4, CALLS_MESSAGES, -1},
        {"sendfile", ADDRESS_IPV4, CALLS_SENDFILE, -1},
        {"splice", ADDRESS_IPV4, CALLS_SPLICE, -1},
        {"io_uring", ADDRESS_IPV4, CALLS_IO_URING, -1},
        {"ipv6", ADDRESS_IPV6, CALLS_PLAIN, -1},
        {"mapped", ADDRESS_MAPPED, CALLS_PLAIN, -1},
        {"path", ADDRESS_PATH, CALLS_PLAIN, -1},
        {"abstract", ADDRESS_ABSTRACT, CALLS_MESSAGE, -1},
        {NULL, ADDRESS_IPV4, CALLS_PLAIN, -1},
    };
    MUST(argc == 2);
    zeros_fd = memfd_create("zeros", 0);
    MUST(ftruncate(zeros_fd, REPLY_BYTES) == 0);
    for (struct listener *listener = listeners; listener->name; listener++) {
        listener->fd = listener->address >= ADDRESS_PATH
                           ? bind_unix(argv[1], listener->address == ADDRESS_ABSTRACT)
                           : bind_tcp(listener);
        MUST(listen(listener->fd, BACKLOG) == 0);
        start_thread(serve, listener);
    }
    fact("ready", 1);
    pause();
    return 0;
}
