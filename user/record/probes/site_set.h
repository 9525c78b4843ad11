/* The breakpoints that one program has in one file. */
#pragma once

#include "base/error.h"
#include "record/probes/links.h"

#include <sys/stat.h>

struct uprobe_sites {
    VEC(uint64_t) offsets;
    VEC(uint64_t) cookies;       /* each a union probe_cookie */
    VEC(struct usdt_mark) marks; /* in place of both */
    bool is_wanted;              /* by the user; else they only tell of throws and longjmps */
};

struct site_set {
    struct uprobe_sites sites;
    struct uprobe_request request;
    char *path;
    struct timespec modified;
    bool is_guarded;
    bool has_lease;
    bool is_withdrawn;      /* as the file is being written over */
    struct held_links wide; /* if the breakpoints are set for every process */
};

/* Takes `sites`, and opens the file anew. NULL, with errno, if that fails. */
struct site_set *site_set_new(struct uprobe_sites *sites, const struct uprobe_request *request,
                              const char *path);
/* Its links must have been closed or taken. */
void site_set_free(struct site_set *set);

/*
 * Breakpoints at the old offsets would corrupt whatever runs from a file that was written over in
 * place. This has the kernel hold a writer until site_set_let_write, where it grants such leases.
 */
void site_set_guard(struct site_set *set);
bool site_set_is_outdated(const struct site_set *set);
void site_set_let_write(struct site_set *set);

/* 0 or a negative errno, and then nothing stays open. */
int site_set_open_wide(struct site_set *set);
/* For a failure to open links. Gives the negative code. */
int site_set_explain(const struct site_set *set, int code, struct error *error);
