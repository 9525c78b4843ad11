/*
 * An open ELF file: its identity, and where its code lies. It is read rather than mapped, since
 * a mapping faults when someone truncates the file. For one thread at a time.
 */
#pragma once

#include "base/buffer.h"
#include "symbols/elf/identity.h"

#include <gelf.h>

#define BUILD_ID_TEXT_BYTES (2 * BUILD_ID_MAX_BYTES + 1)

struct code_segment {
    uint64_t address; /* as linked */
    uint64_t offset;
    uint64_t size_bytes;
};

struct elf_file {
    Elf *elf;
    int fd;         /* -1 for an image in memory */
    uint8_t *image; /* the whole file, if it is in memory or was mapped by elf_file_map */
    uint64_t size_bytes;
    uint64_t inode;
    uint64_t stamp; /* of its size and time of modification; never 0 for a file */
    bool is_64_bit;
    struct build_id build_id;
    VEC(struct code_segment) segments;
};

struct elf_section {
    GElf_Shdr header;
    Elf_Data *data; /* NULL, or with a d_buf that lasts as long as the file */
};

/*
 * Both give NULL for what is not ELF, or is large and nearly all holes. They take `fd`, which may
 * be -1, or `image`, from malloc.
 */
struct elf_file *elf_file_open(int fd);
struct elf_file *elf_file_from_memory(void *image, size_t size_bytes);
/* NULL if this process has none. */
struct elf_file *elf_file_own_vdso(void);
void elf_file_close(struct elf_file *file);

/* Whether it has been written over, with other code, since it was opened. */
bool elf_file_changed(const struct elf_file *file);
bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size_bytes);
/* The whole file, until it is closed; NULL on failure. */
const uint8_t *elf_file_map(struct elf_file *file);

/* The segment of code that holds it, or NULL. */
const struct code_segment *elf_segment_at_address(const struct elf_file *file, uint64_t address);
const struct code_segment *elf_segment_at_offset(const struct elf_file *file, uint64_t offset);
/* The address, as linked, of the code at `offset`. */
bool elf_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* How many bytes of any loaded segment the file has from that address on, and their offset. */
uint64_t elf_bytes_at_address(const struct elf_file *file, uint64_t address, uint64_t *offset);

/* False past the last. */
bool elf_program_header(const struct elf_file *file, int index, GElf_Phdr *header);
/* NULL if there is none with contents. */
Elf_Scn *elf_find_section(const struct elf_file *file, const char *name);
/* Accepts NULL. */
struct elf_section elf_read_section(Elf_Scn *section);

bool build_id_equal(const struct build_id *a, const struct build_id *b);
void build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_BYTES]);
