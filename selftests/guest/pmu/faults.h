/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Ways for the PMU to misbehave, which the parameter `fault` chooses. */
#pragma once

#include "trace_unit.h"

/* May change the packet. False if it is to be lost. `room_bytes` is up to the end of the ring. */
bool fault_spares(struct packet *packet, unsigned long room_bytes);
