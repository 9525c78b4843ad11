/* Lists the entries of an .eh_frame or .debug_frame section: each one's code and program. */
#pragma once

#include "base/cursor.h"

/* What entries share: a CIE. */
struct eh_frame_common {
    uint64_t code_alignment;
    uint64_t data_alignment; /* signed */
    uint64_t return_register;
    uint8_t encoding; /* how its entries give addresses */
    bool entries_have_data;
    bool is_signal_frame;
    struct cursor program; /* runs before each entry's own */
};

struct eh_frame_reader {
    const uint8_t *section;
    uint64_t section_address;
    bool is_64_bit;
    bool is_debug_frame;
    struct cursor rest;
    const uint8_t *cie;            /* the last one used, and */
    struct eh_frame_common common; /* what it says */
};

/* An FDE. */
struct eh_frame_entry {
    uint64_t address;
    uint64_t size_bytes;
    const uint8_t *start; /* a reader that goes on from here finds it again */
    struct cursor program;
};

struct eh_frame_reader eh_frame_begin(const void *section, size_t size_bytes, uint64_t address,
                                      bool is_64_bit);
/* False at the end. Skips entries that it cannot read. `reader->common` is the entry's. */
bool eh_frame_next(struct eh_frame_reader *reader, struct eh_frame_entry *entry);
