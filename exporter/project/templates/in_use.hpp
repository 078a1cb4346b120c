// Returns the end of what it wrote. `to` may be `from`.
template <typename T>
T *pack(const T *from, const size_t *room, const size_t *used, size_t axes, size_t elements, T *to)
{
    const size_t row = room[0] ? elements / room[0] : 0;
    if (axes == 1) {
        memmove(to, from, used[0] * row * sizeof(T));
        return to + used[0] * row;
    }
    for (size_t i = 0; i < used[0]; ++i)
        to = pack(from + i * row, room + 1, used + 1, axes - 1, row, to);
    return to;
}

// Copies the part of a buffer that is in use, without gaps, and reports its lengths.
template <typename T, size_t RANK, size_t VARYING>
void copy_in_use(const T *from, const size_t (&room)[RANK], const size_t (&varying)[VARYING],
                 const int64_t *lengths, T *to, int32_t *counts)
{
    size_t used[RANK], elements = 1;
    for (size_t axis = 0; axis < RANK; ++axis)
        elements *= used[axis] = room[axis];
    for (size_t i = 0; i < VARYING; ++i)
        used[varying[i]] = counts[i] = std::clamp<int64_t>(lengths[i], 0, room[varying[i]]);
    pack(from, room, used, varying[VARYING - 1] + 1, elements, to);
}
