// Copies the first `used` indices of each axis, between two buffers that have these shapes.
// `to` may be `from`, if its shape is no larger.
template <typename T>
void copy_corner(const size_t *used, size_t rank, const T *from, const size_t *from_shape, T *to,
                 const size_t *to_shape)
{
    size_t from_row = 1, to_row = 1;
    bool are_rows_whole = true;
    for (size_t axis = 1; axis < rank; ++axis) {
        from_row *= from_shape[axis];
        to_row *= to_shape[axis];
        are_rows_whole &= used[axis] == from_shape[axis] && used[axis] == to_shape[axis];
    }
    if (are_rows_whole) {
        if (used[0] && to_row) // an empty tensor may come as a null pointer
            memmove(to, from, used[0] * to_row * sizeof(T));
        return;
    }
    for (size_t i = 0; i < used[0]; ++i)
        copy_corner(used + 1, rank - 1, from + i * from_row, from_shape + 1, to + i * to_row,
                    to_shape + 1);
}

// Copies the part of a buffer that is in use, without gaps, and reports its lengths.
template <typename T, size_t RANK, size_t VARYING>
void copy_in_use(const T *from, const size_t (&room)[RANK], const size_t (&varying)[VARYING],
                 const int64_t *lengths, T *to, int32_t *counts)
{
    size_t used[RANK];
    memcpy(used, room, sizeof used);
    for (size_t i = 0; i < VARYING; ++i)
        used[varying[i]] = counts[i] = std::clamp<int64_t>(lengths[i], 0, room[varying[i]]);
    copy_corner(used, RANK, from, room, to, used);
}
