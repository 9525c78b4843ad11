/* Makes a process's title of its arguments, which may hold secrets. docs/safety.md has the rules.
 */
#pragma once

#include "base/map.h"

enum args_choice {
    ARGS_SAFE,
    ARGS_ALL,
    ARGS_NONE,
};

/* A process's arguments, each ended by a NUL. The last may be cut off, and then lacks it. */
struct argument_list {
    const char *bytes;
    size_t size_bytes;
};

enum path_kind {
    PATH_MISSING,
    PATH_FOLDER,
    PATH_FILE,
};

struct path_finder {
    enum path_kind (*find)(void *context, const char *path);
    void *context;
};

/* "cc1 big.c", for the caller to free; NULL if no argument is kept. */
char *title_of_arguments(const char *name, struct argument_list arguments, enum args_choice choice,
                         const struct path_finder *finder);

/*
 * The words that programs were started with, as hashes, so that a title that repeats one can be cut
 * there. A program is known by the address of its arguments, which its forks share. The words that
 * have gone unused for longest are forgotten. Zero-initialised is empty.
 */
struct argument_words {
    struct map recent;
    struct map older;
};

void argument_words_add(struct argument_words *words, uint64_t address,
                        struct argument_list arguments);
void argument_words_fini(struct argument_words *words);

/* Whether the first string among `size_bytes` of arguments is a title that the process set. */
bool is_own_title(const char *first, uint64_t size_bytes);
/* What is kept of such a title, for the caller to free; NULL if nothing is. */
char *title_of_own(const char *first, uint64_t address, enum args_choice choice,
                   struct argument_words *words);
