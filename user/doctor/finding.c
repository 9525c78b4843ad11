#include "doctor/finding.h"

#include <stdarg.h>
#include <stdio.h>

const char *verdict_word(enum verdict verdict)
{
    static const char *const words[] = {
        [VERDICT_OK] = "ok", [VERDICT_NO] = "no", [VERDICT_WRONG] = "WRONG"};
    return words[verdict];
}

enum verdict finding_say(const struct finding_sink *sink, const char *subject, enum verdict verdict,
                         const char *format, ...)
{
    struct error text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.message, sizeof(text.message), format, args);
    va_end(args);
    sink->add(sink->context, subject, verdict, text.message);
    return verdict;
}
