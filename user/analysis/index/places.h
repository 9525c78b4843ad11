/* Where in its code a thread was. Each call does a bounded amount of work. */
#pragma once

#include "analysis/index/index.h"

/* Either stack may be NULL. */
struct code_place {
    const struct stack *user;
    const struct stack *kernel;
    bool is_partial;  /* `user` lacks its outer frames */
    bool is_inferred; /* `user` is from a nearby moment */
};

/* As sampled for the time off CPU that this interval is part of, or for its syscall. */
struct code_place place_sampled_at_wait(const struct thread *thread,
                                        const struct interval *interval);
/*
 * The best that is known of that time: Intel PT's calls, else its sample, else a tick in the same
 * syscall. Outside a syscall, a nearby tick serves as a guess.
 */
struct code_place place_of_wait(const struct model_index *index, const struct thread *thread,
                                const struct interval *interval);
/* Where most of its ticks fell. */
struct code_place place_of_ticks(const struct thread *thread, struct window window);
/* The same among those at which it held the GIL. */
struct code_place place_of_ticks_with_gil(const struct thread *thread, struct window window);
/*
 * Where those ticks scatter: the innermost caller of the place's function that has nearly all of
 * them. NULL if that function has them itself, or only `main` has.
 */
const struct stack *place_common_caller(const struct thread *thread, struct window window,
                                        struct code_place place);
/* Its ticks, else Intel PT's calls in the middle of the window, else a guess. */
struct code_place place_of_running(const struct model_index *index, const struct thread *thread,
                                   struct window window);
/* Intel PT's calls at that moment, in place of a sampled user stack. */
struct code_place place_made_exact(const struct model_index *index, const struct thread *thread,
                                   uint64_t time_ns, struct code_place place);
/* Where it was when it woke another thread. */
struct code_place place_of_waking(const struct thread *thread, uint64_t woken_ns);
/* At a mark of that moment, such as a fatal signal. */
struct code_place place_of_mark(const struct thread *thread, uint64_t time_ns);
/* Where it mostly was while another waited for it, up to the wake-up at woken_ns. */
struct code_place place_of_holder(const struct model_index *index, const struct thread *thread,
                                  struct window window, uint64_t woken_ns);

/* Its stacks show a runtime that parks work, and moves it between threads, without the kernel. */
bool thread_runs_goroutines(const struct model_index *index, const struct thread *thread);
/* They show one that only serves its runtime. */
bool thread_keeps_house(const struct model_index *index, const struct thread *thread);
/* They show one that can never run the application, and matters only when that waits for it. */
bool thread_is_background(const struct model_index *index, const struct thread *thread);

/* Borrows the stacks. `syscall` is its name, or NULL. A kernel thread is named by its only stack.
 */
struct report_place place_for_report(const struct thread *thread, struct code_place place,
                                     const char *syscall);
