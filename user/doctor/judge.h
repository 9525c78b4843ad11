/* Decodes a recording of the self-test as any other, and compares the result with its answer. */
#pragma once

#include "doctor/answer.h"
#include "doctor/finding.h"
#include "input/recording.h"
#include "pt/decode.h"

/* Gives one finding under `subject`, and for a trigger another on its delay. Says the worst. */
enum verdict judge_recording(const struct recording *recording, const struct answer *answer,
                             enum pt_decoder decoder, const char *subject,
                             const struct finding_sink *sink);
