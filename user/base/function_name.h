/* The long names of C++ and Rust functions, reduced to what tells them apart. */
#pragma once

#include "base/text.h"

struct plain_name {
    char text[512];
};

/*
 * Without template arguments, parameters, traits and ABI tags, so that all manglings give the same:
 * `<std::sync::Mutex<app::Table>>::lock` is `std::sync::Mutex::lock`. Not escaped.
 */
struct plain_name function_name_plain(const char *name);

/*
 * Like text_name. A name that is too wide becomes plain, and then loses its outer namespaces. A
 * library's template keeps the lambda or closure that it was made for.
 */
struct shown_name text_function(const char *name, uint32_t max_columns);
