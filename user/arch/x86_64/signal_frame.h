/* Where the kernel puts the state of a thread that a signal interrupts. */
#pragma once

#include "base/util.h"

/* The bytes of vector registers that it saves first, on this CPU, for a thread without AMX tiles.
 */
uint32_t signal_frame_vector_bytes(void);
