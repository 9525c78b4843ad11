/*
 * The table by which a Go program finds its own functions, lines and frames: .gopclntab. Stripping
 * leaves it in place. The formats of Go 1.18 and later are read.
 */
#pragma once

#include "base/cursor.h"
#include "symbols/elf/file.h"

enum go_table_status {
    GO_TABLE_ABSENT,
    GO_TABLE_UNKNOWN, /* another version's, or damaged */
    GO_TABLE_READ,
};

/* Borrows from the file. Zero-initialised has no functions. */
struct go_table {
    uint64_t text_address; /* as linked, like all addresses here */
    uint64_t data_address; /* of the lists of inlined calls; 0 if it was not found */
    size_t count;
    size_t flags_offset; /* within a function's record */
    struct cursor names;
    struct cursor units;
    struct cursor files;
    struct cursor values;
    struct cursor functions;
};

enum go_function_flags {
    GO_FUNCTION_OUTERMOST = 1 << 0,
    GO_FUNCTION_SETS_SP = 1 << 1, /* its frame's size does not lead to its caller */
};

struct go_function {
    uint64_t address;
    uint64_t size_bytes; /* with the padding after it */
    const char *name;
    const char *file; /* NULL if unknown */
    uint32_t line;
    uint32_t frame_sizes; /* for go_frame_bytes; 0 for a function of C */
    uint32_t record;      /* where it is in `functions` */
    uint8_t flags;        /* enum go_function_flags */
};

/* Whether Go's linker made the file. Reads nothing but the names of its sections. */
bool elf_is_go(const struct elf_file *file);
enum go_table_status go_table_open(const struct elf_file *file, struct go_table *table);

/* In the order of their addresses. Each is false if there is none, or its record is damaged. */
bool go_function_nth(const struct go_table *table, size_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
/* The calls that are inlined there, innermost first. Each has only its name, file and line. */
size_t go_inlined_at(const struct go_table *table, const struct elf_file *file, uint64_t address,
                     struct go_function *calls, size_t capacity);
/* How far sp is below the return address there; negative if the table does not say. */
int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
                       uint64_t address);
