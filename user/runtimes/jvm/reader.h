/* HotSpot's frames. */
#pragma once

#include "runtimes/jvm/layout.h"

/* What jvm_reader.attach does once it has found the tables. */
enum attach_result jvm_attach(struct runtime_process *process, struct jvm_tables tables,
                              struct error *why);
