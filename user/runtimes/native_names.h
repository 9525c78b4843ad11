/* The standard libraries of C, C++ and Rust, whose code is linked or inlined into programs. */
#pragma once

#include "base/util.h"

/* Of C++ or Rust, in either of Rust's manglings. */
bool name_is_standard_library(const char *name);
/* A function of libc in which a thread waits, or begins. In a static program no module says so. */
bool name_is_of_static_libc(const char *name);
