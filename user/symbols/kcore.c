#include "symbols/kcore.h"

#include "base/safe_open.h"
#include "base/vec.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct kcore {
    int fd;
    VEC(Elf64_Phdr) segments;
    const uint8_t *image; /* NULL until kcore_code needs it */
    size_t image_bytes;
};

static bool read_segments(struct kcore *kcore)
{
    Elf64_Ehdr header;
    if (!read_exactly(kcore->fd, &header, sizeof(header), 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phentsize != sizeof(Elf64_Phdr) || !header.e_phnum)
        return false;
    vec_reserve(&kcore->segments, header.e_phnum);
    kcore->segments.count = header.e_phnum;
    return read_exactly(kcore->fd, kcore->segments.items, header.e_phnum * sizeof(Elf64_Phdr),
                        header.e_phoff);
}

int kcore_open(const char *path, struct kcore **out)
{
    const int fd = open_regular_file(OWN_ROOT, path);
    if (fd < 0)
        return -errno;
    struct kcore *kcore = xcalloc(1, sizeof(*kcore));
    kcore->fd = fd;
    if (!read_segments(kcore)) {
        kcore_close(kcore);
        return -ENOEXEC;
    }
    *out = kcore;
    return 0;
}

void kcore_close(struct kcore *kcore)
{
    if (!kcore)
        return;
    if (kcore->image)
        munmap((void *)kcore->image, kcore->image_bytes);
    close_if_open(kcore->fd);
    vec_fini(&kcore->segments);
    free(kcore);
}

static const Elf64_Phdr *segment_with(const struct kcore *kcore, uint64_t address,
                                      size_t size_bytes)
{
    vec_foreach(segment, &kcore->segments) {
        const uint64_t into = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz &&
            size_bytes <= segment->p_filesz - into)
            return segment;
    }
    return NULL;
}

bool kcore_read(const struct kcore *kcore, uint64_t address, void *out, size_t size_bytes)
{
    const Elf64_Phdr *segment = segment_with(kcore, address, size_bytes);
    return segment && read_exactly(kcore->fd, out, size_bytes,
                                   segment->p_offset + (address - segment->p_vaddr));
}

static bool map_image(struct kcore *kcore)
{
    struct stat status;
    if (fstat(kcore->fd, &status) != 0)
        return false;
    const void *image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, kcore->fd, 0);
    if (image == MAP_FAILED)
        return false;
    kcore->image = image;
    kcore->image_bytes = (size_t)status.st_size;
    return true;
}

const uint8_t *kcore_code(struct kcore *kcore, uint64_t address, size_t *size_bytes)
{
    const Elf64_Phdr *segment = segment_with(kcore, address, 1);
    if (!segment || (!kcore->image && !map_image(kcore)))
        return NULL;
    const uint64_t into = address - segment->p_vaddr;
    /* The copy may be cut short. */
    const uint64_t held_bytes =
        min_u64(segment->p_filesz, sub_or_zero(kcore->image_bytes, segment->p_offset));
    if (into >= held_bytes)
        return NULL;
    *size_bytes = held_bytes - into;
    return kcore->image + segment->p_offset + into;
}
