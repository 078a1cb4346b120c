// Copies the first `used` indices of each axis, between two buffers that have these shapes.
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
            memcpy(to, from, used[0] * to_row * sizeof(T));
        return;
    }
    for (size_t i = 0; i < used[0]; ++i)
        copy_corner(used + 1, rank - 1, from + i * from_row, from_shape + 1, to + i * to_row,
                    to_shape + 1);
}

// Puts a dense tensor into its buffer. No whole number of an earlier call stays behind it, as the
// layers test such numbers against their limits.
template <typename T, size_t RANK, size_t ELEMENTS>
const T *spread(const T *from, const size_t (&used)[RANK], T (&to)[ELEMENTS],
                const size_t (&room)[RANK])
{
    if (T(0.5) != 0.5)
        memset(to, 0, sizeof to);
    copy_corner(used, RANK, from, used, to, room);
    return to;
}

// Keeps a result as the next state, unless it was appended to that state in place.
template <typename T, size_t RANK>
void keep(const T *from, const size_t (&from_room)[RANK], const size_t (&used)[RANK], T *to,
          const size_t (&to_room)[RANK])
{
    if (from != to)
        copy_corner(used, RANK, from, from_room, to, to_room);
}
