/* Reading at a place in a file, from several threads at once: the bytes read, or -1. */
#pragma once

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <io.h>
#include <windows.h>
static inline long long read_at(int file, void *to, size_t size, long long offset) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD got;
    return ReadFile((HANDLE)_get_osfhandle(file), to, (DWORD)size, &got, &place) ? (long long)got : -1;
}
#else
#include <unistd.h>
#define read_at pread
#endif
