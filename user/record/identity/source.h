/*
 * Records what ties a finding to a log line and a service: the host, its wall clock, and the title
 * and the service of each process that shows up in the recording. It follows the events about
 * tasks that other sources add to the capture, so it must be drained after them.
 */
#pragma once

#include "record/identity/title_filter.h"
#include "record/source/source.h"

struct identity_options {
    enum args_choice args;
    bool kernel;        /* events then give each task's cgroup, and BPF each exec's arguments */
    uint64_t window_ns; /* of the flight recorder; or 0 */
};

struct source *identity_source_new(const struct source_context *context,
                                   const struct identity_options *options);

struct arguments_message;
struct first_argument;

void identity_add_arguments(struct source *source, const struct arguments_message *message,
                            uint64_t time_ns);
/* What was taken with a stack at `time_ns`, and stands for `age_ns` earlier, as that does. */
void identity_add_first_argument(struct source *source, const struct first_argument *first,
                                 uint32_t pid, uint64_t time_ns, uint64_t age_ns);
/* For a snapshot that begins at `start_ns`: adds again what the history may have dropped. */
void identity_write_known(struct source *source, uint64_t start_ns);
