/* The names of a file's USDT marks. libbpf attaches to a mark by name, but cannot list them. */
#pragma once

#include "symbols/elf/file.h"

/* Both last as long as the file. */
struct usdt_name {
    const char *provider;
    const char *name;
};

struct usdt_names {
    VEC(struct usdt_name) list;
};

/* Appends one for each place that has a mark. */
void usdt_names_read(const struct elf_file *file, struct usdt_names *names);
