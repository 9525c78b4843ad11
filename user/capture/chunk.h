/* The framing of a capture: its header and its chunks. See docs/dev/capture-format.md. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define CAPTURE_MAGIC "\x89HYBRID\n"
#define CAPTURE_VERSION 1
#define CHUNK_MAGIC "\xc9htc"

#define CHUNK_RAW_LIMIT_BYTES (4 * MIB)
#define CHUNK_MODULE_LIMIT_BYTES (1024 * MIB)

struct capture_header {
    char magic[8];
    uint32_t version;
    uint32_t reserved;
};

/* These numbers are stored: add at the end. */
enum chunk_type {
    CHUNK_EVENTS = 1,
    CHUNK_START,
    CHUNK_END,
    CHUNK_INFO,
    CHUNK_CLOCK_PAIR,
    CHUNK_PT_SETUP,
    CHUNK_PT_PIECE,
    CHUNK_MODULE,
};

enum chunk_encoding {
    CHUNK_STORED,
    CHUNK_ZSTD,
};

struct chunk_header {
    char magic[4];
    uint16_t type;     /* enum chunk_type */
    uint16_t encoding; /* enum chunk_encoding */
    uint32_t stored_bytes;
    uint32_t raw_bytes;
    uint64_t min_ns; /* the range of its events' times; 0 in other chunks */
    uint64_t max_ns;
    uint32_t count; /* of its events; 0 in other chunks */
    uint32_t reserved;
    uint32_t payload_crc; /* of the stored bytes */
    uint32_t header_crc;  /* of all before it */
};

_Static_assert(sizeof(struct capture_header) == 16, "stored as it is");
_Static_assert(sizeof(struct chunk_header) == 48, "stored as it is");

struct chunk_part {
    const void *bytes;
    size_t size_bytes;
};

/* Completes the header of a payload made of these parts, which are stored as they are. */
void chunk_seal(struct chunk_header *header, const struct chunk_part *parts, size_t count);

/* Zero-initialised is ready. */
struct chunk_packer {
    struct ZSTD_CCtx_s *zstd;
    bool stores; /* leave events uncompressed, to save time */
};

/* Appends a whole chunk. Each part is compressed alone, so give unlike data separate parts. */
void chunk_pack(struct chunk_packer *packer, struct chunk_header header,
                const struct chunk_part *parts, size_t count, struct buffer *out);
void chunk_packer_fini(struct chunk_packer *packer);

struct chunk {
    struct chunk_header header;
    const uint8_t *stored; /* in the file */
};

enum chunk_status {
    CHUNK_SOUND,
    CHUNK_BAD_PAYLOAD, /* the header is sound */
    CHUNK_CUT_OFF,     /* the header is sound if it is whole, and else all zeros */
    CHUNK_BAD_HEADER,
};

/* Reads the chunk at the cursor. Moves past it, or past the damage to the next sound header. */
enum chunk_status chunk_next(struct cursor *file, struct chunk *chunk);

/* Zero-initialised is ready. */
struct chunk_unpacker {
    struct ZSTD_DCtx_s *zstd;
    struct buffer raw;
};

/* Whether the size that it claims to unpack to is possible, and allowed. */
bool chunk_is_within_limit(const struct chunk_header *header);
/* The payload, valid until the next call; a failed cursor if it is malformed or too large. */
struct cursor chunk_unpack(struct chunk_unpacker *unpacker, const struct chunk *chunk);
void chunk_unpacker_fini(struct chunk_unpacker *unpacker);
