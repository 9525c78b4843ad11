#include "record/kernel/ring_pieces.h"

#include "base/threads.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE_BYTES (PIECE_SEGMENTS * sizeof(struct ring_segment))
#define PIECES_AT_ONCE 128

_Static_assert(PIECE_BYTES % (4 * KIB) == 0, "pieces are whole pages, and so leave no gaps");

/* A piece on its way into the table. */
struct insertion {
    int table_fd;
    int piece_fd;
    uint32_t index;
    int result;
    pthread_t thread;
    bool has_thread;
};

void ring_pieces_size_table(struct bpf_map *table, uint32_t segment_count)
{
    bpf_map__set_max_entries(table, (segment_count + PIECE_SEGMENTS - 1) / PIECE_SEGMENTS);
}

static void *insert(void *context)
{
    struct insertion *piece = context;
    piece->result = bpf_map_update_elem(piece->table_fd, &piece->index, &piece->piece_fd, BPF_ANY);
    return NULL;
}

/* A descriptor or a negative errno. */
static int create_piece(uint8_t *address)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    const int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ring_piece", sizeof(uint32_t),
                                  sizeof(struct ring_segment), PIECE_SEGMENTS, &options);
    if (fd < 0 || mmap(address, PIECE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == address)
        return fd;
    const int code = errno;
    close(fd);
    return -code;
}

/* Each insertion waits for an RCU grace period, of some 10 ms. In threads they share one. */
static int add_pieces(const struct ring_pieces *pieces, int table_fd, uint32_t first,
                      uint32_t count)
{
    struct insertion insertions[PIECES_AT_ONCE];
    uint32_t started = 0;
    int result = 0;
    for (; started < count; started++) {
        const int fd = create_piece(pieces->memory + (first + started) * PIECE_BYTES);
        if (fd < 0) {
            result = fd;
            break;
        }
        struct insertion *piece = &insertions[started];
        *piece = (struct insertion){.table_fd = table_fd, .piece_fd = fd, .index = first + started};
        piece->has_thread = thread_start(&piece->thread, insert, piece);
        if (!piece->has_thread)
            insert(piece);
    }
    for (uint32_t i = 0; i < started; i++) {
        if (insertions[i].has_thread)
            pthread_join(insertions[i].thread, NULL);
        close(insertions[i].piece_fd);
        result = result ? result : insertions[i].result;
    }
    return result;
}

int ring_pieces_init(struct ring_pieces *pieces, const struct bpf_map *table)
{
    const uint32_t count = bpf_map__max_entries(table);
    void *memory = mmap(NULL, count * PIECE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return -errno;
    *pieces = (struct ring_pieces){memory, count * PIECE_BYTES};
    int result = 0;
    for (uint32_t first = 0; first < count && !result; first += PIECES_AT_ONCE)
        result = add_pieces(pieces, bpf_map__fd(table), first,
                            (uint32_t)min_u64(count - first, PIECES_AT_ONCE));
    return result;
}

void ring_pieces_fini(struct ring_pieces *pieces)
{
    if (pieces->memory)
        munmap(pieces->memory, pieces->size_bytes);
    *pieces = (struct ring_pieces){0};
}
