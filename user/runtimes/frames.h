/*
 * What the names in a user stack mean. This folder alone knows languages and their libraries.
 * Every stack may be NULL.
 */
#pragma once

#include "trace/stack.h"

/* Part of libc, a language's runtime or the kernel, and so not what a reader calls "my code". */
bool function_is_runtime(const struct function *function);
/*
 * The frame that names a stack: the innermost of the application that has a name, a managed one
 * before any native library's. Failing that, its innermost; failing that, a library's.
 */
const struct stack *frames_own(const struct stack *stack);
/* This frame and all its callers only start the program or the thread. */
bool frames_are_startup(const struct stack *stack);
/* The stack of a thread that only serves its runtime or allocator, such as a periodic collector. */
bool frames_are_housekeeping(const struct stack *stack);
/* A whole stack of libraries alone, and among them a module whose name starts with a keeper. */
bool frames_are_only_in(const struct stack *stack, const char *const *keepers);
/* A runtime's thread waits for work here, whoever wakes it and whatever it did before. */
bool frames_are_idle(const struct stack *stack);
/* A callback of an event loop, which does nothing else for as long as this sleeps. */
bool frames_block_loop(const struct stack *stack);
/* Its runtime parks work, and moves it between threads, without the kernel. */
bool frames_run_goroutines(const struct stack *stack);
/* Its thread never runs the application, as a JIT compiler's does not. */
bool frames_are_background(const struct stack *stack);
/* The application's function, if its runtime has one futex for each thread; else NULL. */
const struct function *frames_parked_function(const struct stack *stack);
/* A lock is being taken. Condition variables, joins and semaphores wait for work instead. */
bool frames_take_lock(const struct stack *stack);
/* Its outermost frame is one in which a program or a thread begins. */
bool frames_reach_entry(const struct stack *stack);
