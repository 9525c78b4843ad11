/* Unwinds a copied stack and adds its addresses to the capture, which never sees the memory. */
#pragma once

#include "record/source/source.h"

struct raw_stack {
    uint64_t time_ns;
    uint64_t age_ns; /* see struct event */
    uint32_t pid;
    uint32_t tid;
    uint16_t cpu;
    enum sample_kind kind;
    const char *event_name; /* SAMPLE_MARK only */
    const uint64_t *kernel; /* addresses, innermost first */
    size_t kernel_count;
    const struct stack_copy *user; /* or NULL */
    struct cursor extra;           /* see struct thread_stack */
    uint64_t waiting_tls_base;     /* likewise */
    bool is_after_io;              /* see SAMPLE_AFTER_IO */
    bool is_32_bit;                /* only its innermost frame can be named */
};

/* Zero but for `context`. */
struct stack_writer {
    const struct source_context *context;
    uint64_t mappings_ns; /* the code tracker has all mappings up to then */
};

/* For a source that may be handed the stacks of others. */
bool stack_writer_is_of_target(struct stack_writer *writer, const struct raw_stack *stack);
/* Returns why the unwinding of the user stack ended. */
enum unwind_end stack_writer_add(struct stack_writer *writer, const struct raw_stack *stack);
void stack_writer_add_loss(const struct stack_writer *writer, uint16_t cpu, uint64_t since_ns,
                           uint64_t until_ns, uint64_t count);
