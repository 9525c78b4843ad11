/* Reads the BPF programs' messages (bpf/abi/messages.h) into the capture. */
#pragma once

#include "record/kernel/loader.h"
#include "record/source/source.h"

struct bpf_messages;

/* Both are borrowed. */
int bpf_messages_new(const struct source_context *context, const struct loaded_bpf *loaded,
                     struct bpf_messages **out, struct error *error);
void bpf_messages_free(struct bpf_messages *messages);
/* Reads those sent until now; then accounts for lost ones. */
void bpf_messages_drain(struct bpf_messages *messages);
/* The last drain. What was sent after `end_ns` tells of that moment, and is dated so. */
void bpf_messages_finish(struct bpf_messages *messages, uint64_t end_ns);

struct user_registers;
struct unwind_registers bpf_registers_in_dwarf_order(const struct user_registers *r);
