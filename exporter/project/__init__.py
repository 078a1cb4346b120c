"""The C++ project round Aidge's generated code: its C API, weights and build files."""
