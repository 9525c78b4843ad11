#include "symbols/elf/file.h"

#include "base/cursor.h"
#include "base/map.h"
#include "base/safe_open.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTES_LIMIT_BYTES 4096
#define PROGRAM_HEADER_LIMIT 1024
#define SPARSE_LIMIT_BYTES (16 * MIB)
#define SPARSE_RATIO_LIMIT 16

/* Stored in captures. */
static uint64_t stamp_of(const struct stat *status)
{
    const int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    uint64_t stamp = sizeof(facts);
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        stamp = hash_u64(stamp ^ (uint64_t)facts[i]);
    return hash_u64(stamp) | 1;
}

bool elf_program_header(const struct elf_file *file, int index, GElf_Phdr *header)
{
    return index < PROGRAM_HEADER_LIMIT && gelf_getphdr(file->elf, index, header);
}

static void find_build_id(const struct elf_file *file, const GElf_Phdr *header, struct build_id *id)
{
    uint8_t bytes[NOTES_LIMIT_BYTES];
    const size_t size_bytes = min_u64(header->p_filesz, sizeof(bytes));
    if (!elf_file_read(file, header->p_offset, bytes, size_bytes))
        return;
    const size_t padding = header->p_align == 8 ? 7 : 3;
    struct cursor notes = cursor_over(bytes, size_bytes);
    while (cursor_left(&notes)) {
        Elf64_Nhdr note;
        cursor_copy(&notes, &note, sizeof(note));
        const uint8_t *name = cursor_bytes(&notes, note.n_namesz);
        cursor_bytes(&notes, -(size_t)(notes.next - bytes) & padding);
        const uint8_t *value = cursor_bytes(&notes, note.n_descsz);
        if (name && value && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
            memcmp(name, "GNU", sizeof("GNU")) == 0) {
            id->size_bytes = (uint8_t)min_u64(note.n_descsz, BUILD_ID_MAX_BYTES);
            memcpy(id->bytes, value, id->size_bytes);
            return;
        }
        cursor_bytes(&notes, -(size_t)(notes.next - bytes) & padding);
    }
}

static struct build_id read_build_id(const struct elf_file *file)
{
    struct build_id id = {0};
    GElf_Phdr header;
    for (int i = 0; elf_program_header(file, i, &header); i++)
        if (header.p_type == PT_NOTE && !id.size_bytes)
            find_build_id(file, &header, &id);
    /* Go's linker leaves the note out of its segments, and files of shared DWARF have none. */
    GElf_Shdr section;
    if (!id.size_bytes && gelf_getshdr(elf_find_section(file, ".note.gnu.build-id"), &section))
        find_build_id(
            file, &(GElf_Phdr){.p_offset = section.sh_offset, .p_filesz = section.sh_size}, &id);
    return id;
}

static struct elf_file *read_headers(struct elf_file *file)
{
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF) {
        elf_file_close(file);
        return NULL;
    }
    file->is_64_bit = gelf_getclass(file->elf) == ELFCLASS64;
    file->build_id = read_build_id(file);
    GElf_Phdr header;
    for (int i = 0; elf_program_header(file, i, &header); i++)
        if (header.p_type == PT_LOAD && header.p_flags & PF_X && header.p_offset < file->size_bytes)
            *vec_add(&file->segments) = (struct code_segment){
                .address = header.p_vaddr,
                .offset = header.p_offset,
                .size_bytes = min_u64(header.p_filesz, file->size_bytes - header.p_offset)};
    return file;
}

/* A huge sparse file costs its owner no disk, but reading its sections would exhaust our memory. */
static bool is_sparse_giant(int fd, const struct stat *status)
{
    return (uint64_t)status->st_size > SPARSE_LIMIT_BYTES &&
           status->st_blocks * S_BLKSIZE < status->st_size / SPARSE_RATIO_LIMIT &&
           lseek(fd, 0, SEEK_HOLE) < status->st_size; /* some file systems count no blocks */
}

struct elf_file *elf_file_open(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || is_sparse_giant(fd, &status)) {
        close_if_open(fd);
        return NULL;
    }
    elf_version(EV_CURRENT);
    struct elf_file *file = xmalloc(sizeof(*file));
    *file = (struct elf_file){.elf = elf_begin(fd, ELF_C_READ, NULL),
                              .fd = fd,
                              .size_bytes = (uint64_t)status.st_size,
                              .inode = status.st_ino,
                              .stamp = stamp_of(&status)};
    return read_headers(file);
}

struct elf_file *elf_file_from_memory(void *image, size_t size_bytes)
{
    elf_version(EV_CURRENT);
    struct elf_file *file = xmalloc(sizeof(*file));
    *file = (struct elf_file){.fd = -1, .image = image, .size_bytes = size_bytes};
    file->elf = elf_memory((char *)file->image, size_bytes);
    return read_headers(file);
}

struct elf_file *elf_file_own_vdso(void)
{
    const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!own)
        return NULL;
    /* The vDSO ends with its section headers. */
    const size_t size_bytes = own->e_shoff + (size_t)own->e_shnum * own->e_shentsize;
    return elf_file_from_memory(memcpy(xmalloc(size_bytes), own, size_bytes), size_bytes);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    if (file->fd < 0)
        free(file->image);
    else if (file->image)
        munmap(file->image, file->size_bytes);
    close_if_open(file->fd);
    vec_fini(&file->segments);
    free(file);
}

bool elf_file_changed(const struct elf_file *file)
{
    struct stat status;
    if (file->fd < 0 || (fstat(file->fd, &status) == 0 && stamp_of(&status) == file->stamp))
        return false;
    const struct build_id now = read_build_id(file);
    return !now.size_bytes || !build_id_equal(&now, &file->build_id) ||
           lseek(file->fd, 0, SEEK_END) != (off_t)file->size_bytes;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size_bytes)
{
    if (offset > file->size_bytes || size_bytes > file->size_bytes - offset)
        return false;
    if (file->fd >= 0)
        return read_exactly(file->fd, out, size_bytes, offset);
    memcpy(out, file->image + offset, size_bytes);
    return true;
}

const uint8_t *elf_file_map(struct elf_file *file)
{
    if (!file->image) {
        void *image = mmap(NULL, file->size_bytes, PROT_READ, MAP_PRIVATE, file->fd, 0);
        file->image = image == MAP_FAILED ? NULL : image;
    }
    return file->image;
}

const struct code_segment *elf_segment_at_address(const struct elf_file *file, uint64_t address)
{
    vec_foreach(segment, &file->segments)
        if (address - segment->address < segment->size_bytes)
            return segment;
    return NULL;
}

const struct code_segment *elf_segment_at_offset(const struct elf_file *file, uint64_t offset)
{
    vec_foreach(segment, &file->segments)
        if (offset - segment->offset < segment->size_bytes)
            return segment;
    return NULL;
}

bool elf_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    const struct code_segment *segment = elf_segment_at_offset(file, offset);
    if (segment)
        *address = offset - segment->offset + segment->address;
    return segment != NULL;
}

uint64_t elf_bytes_at_address(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    GElf_Phdr segment;
    *offset = 0;
    for (int i = 0; elf_program_header(file, i, &segment); i++) {
        const uint64_t into = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && into < segment.p_filesz) {
            *offset = segment.p_offset + into;
            return min_u64(segment.p_filesz - into, sub_or_zero(file->size_bytes, *offset));
        }
    }
    return 0;
}

Elf_Scn *elf_find_section(const struct elf_file *file, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *found = elf_strptr(file->elf, names, header.sh_name);
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

struct elf_section elf_read_section(Elf_Scn *section)
{
    struct elf_section read = {0};
    if (section && gelf_getshdr(section, &read.header))
        read.data = elf_getdata(section, NULL);
    if (read.data && !(read.data->d_buf && read.data->d_size))
        read.data = NULL;
    return read;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    /* Older perf.data files pad a short id with zeros and do not give its size. */
    for (size_t i = 0; i < BUILD_ID_MAX_BYTES; i++)
        if ((i < a->size_bytes ? a->bytes[i] : 0) != (i < b->size_bytes ? b->bytes[i] : 0))
            return false;
    return true;
}

void build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_BYTES])
{
    text[0] = '\0';
    for (size_t i = 0; i < id->size_bytes; i++)
        snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
}
