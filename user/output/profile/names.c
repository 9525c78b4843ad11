#include "output/profile/names.h"

#include "base/text.h"

void buffer_escaped(struct buffer *buffer, const char *name)
{
    const size_t room_bytes = (strlen(name) + 2) * strlen("\\xNN");
    char *out = (char *)buffer_room(buffer, room_bytes);
    buffer->count += text_escape(out, room_bytes, name);
}
