#include "record/code/remapped_text.h"

#define PAGE_MASK UINT64_C(0xfff)

/* `bias` is what the loader added to the file's addresses. */
static bool find_offset(const struct elf_file *file, uint64_t bias,
                        const struct code_mapping *mapping, uint64_t *offset)
{
    vec_foreach(segment, &file->segments) {
        const uint64_t first = segment->address & ~PAGE_MASK;
        const uint64_t span_bytes =
            ((segment->address + segment->size_bytes + PAGE_MASK) & ~PAGE_MASK) - first;
        const uint64_t into = mapping->address - bias - first;
        if (into < span_bytes && mapping->size_bytes <= span_bytes - into) {
            *offset = (segment->offset & ~PAGE_MASK) + into;
            return true;
        }
    }
    return false;
}

bool remapped_text_adopt(struct code_mapping *anonymous, const struct code_mapping *neighbour,
                         bool neighbour_is_code)
{
    if (!neighbour->inode || mapping_path_is_anonymous(neighbour->path))
        return false;
    struct process_root *root = NULL;
    process_root_update(&root, neighbour->pid);
    struct elf_file *file = mapping_open_file(neighbour, root);
    process_root_release(root);
    bool found = false;
    GElf_Phdr segment;
    /* Segments may share a page of the file, so each one that the neighbour could be is tried. */
    for (int i = 0; file && !found && elf_program_header(file, i, &segment); i++)
        found =
            segment.p_type == PT_LOAD && !!(segment.p_flags & PF_X) == neighbour_is_code &&
            neighbour->offset >= (segment.p_offset & ~PAGE_MASK) &&
            neighbour->offset < segment.p_offset + segment.p_filesz &&
            find_offset(file,
                        neighbour->address - neighbour->offset + segment.p_offset - segment.p_vaddr,
                        anonymous, &anonymous->offset);
    elf_file_close(file);
    if (!found)
        return false;
    anonymous->path = neighbour->path;
    anonymous->inode = neighbour->inode;
    anonymous->device_major = neighbour->device_major;
    anonymous->device_minor = neighbour->device_minor;
    anonymous->is_remapped = true;
    return true;
}

static bool is_program(const struct elf_file *file)
{
    GElf_Phdr segment;
    for (int i = 0; elf_program_header(file, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    GElf_Ehdr header;
    return gelf_getehdr(file->elf, &header) && header.e_type == ET_EXEC;
}

static void compare_mapping(void *context, struct code_mapping *mapping)
{
    struct code_mapping *wanted = context;
    wanted->is_remapped |=
        mapping->is_remapped && wanted->address - mapping->address < mapping->size_bytes;
}

/* No record tells of a library's unloading, after which a JIT may get its addresses. */
bool remapped_text_replaces(const struct code_mapping *anonymous, const struct elf_file *file)
{
    if (is_program(file))
        return true;
    struct code_mapping wanted = *anonymous;
    process_each_mapping(anonymous->pid, compare_mapping, &wanted);
    return wanted.is_remapped;
}
