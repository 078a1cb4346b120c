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
