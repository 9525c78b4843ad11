/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What BPF is told about a CPython process, and what it sends with each of its stacks. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define PYTHON_MAX_FRAMES 256

/* How the interpreter's frames map to native frames of its evaluation loop. */
enum python_entries {
    PYTHON_ENTRIES_ALL,     /* one for each */
    PYTHON_ENTRIES_FLAGGED, /* the first of each native frame has a flag */
    PYTHON_ENTRIES_SHIMMED, /* each native frame begins with a frame that has no function */
};

/* Offsets in the structures of one version. */
struct python_layout {
    __u16 runtime_key;     /* _PyRuntime: the pthread key of the thread states */
    __u16 runtime_gil;     /* _PyRuntime; 0 where each interpreter has its own */
    __u16 interpreter_gil; /* a pointer */
    __u16 interpreter_collecting;
    __u16 thread_id;    /* a thread state: its pthread_t */
    __u16 thread_frame; /* a pointer to the innermost frame, or to a _PyCFrame */
    __u8 has_cframe;
    __u8 cframe_frame;
    __u8 frame_previous;
    __u8 frame_code;
    __u8 frame_entry; /* the flag, or the owner that tells a shim */
    __u8 entries;     /* enum python_entries */
    __u8 code_line;
    __u8 code_file;
    __u8 code_name;
    __u8 code_qualified_name;
    __u8 ascii_text; /* a string's characters */
    __u8 wide_text;
};

struct python_process {
    __u64 runtime_address; /* of _PyRuntime */
    struct python_layout layout;
};

struct python_frame {
    __u64 code;        /* the address of its code object */
    __u32 fingerprint; /* of that object, which may be freed before its names are read */
    __u32 is_entry;    /* the outermost frame of one native frame */
};

/* Sent as far as its last frame. */
struct python_stack {
    __u64 gil_address;
    __u64 next_frame; /* 0 if the walk reached the outermost */
    __u32 count;
    __u16 holds_gil;
    __u16 is_collecting;                           /* some thread is in the garbage collector */
    struct python_frame frames[PYTHON_MAX_FRAMES]; /* innermost first */
};

#define PYTHON_STACK_HEAD_BYTES __builtin_offsetof(struct python_stack, frames)
