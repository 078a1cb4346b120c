// Starts run_model on one of qemu's microcontrollers. Your own firmware does not need this file.
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

using Handler = void (*)();

// From bare_metal.ld. The stack lies above the heap.
extern "C" char start_of_heap[], end_of_heap[], top_of_stack[];
extern "C" Handler first_constructor[], end_of_constructors[];

extern "C" void initialise_monitor_handles();
extern "C" int run_main(int argc, char **argv) __asm__("main");
extern "C" [[noreturn]] void reset();

namespace {

const uint32_t UNUSED_STACK = 0xa5c3e1f7;
const int FAULT_STATUS = 4;

[[noreturn]] void fault()
{
    const char message[] = "run_model: the processor stopped at a fault\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    _Exit(FAULT_STATUS);
}

// The first stack pointer, and what to do at a reset, an NMI and a hard fault.
__attribute__((section(".vectors"), used)) const struct {
    void *stack;
    Handler handlers[3];
} vectors = {top_of_stack, {reset, fault, fault}};

void switch_on_floats()
{
#ifdef __ARM_FP
    *reinterpret_cast<volatile uint32_t *>(0xe000ed88) |= 0xf << 20; // CPACR
    __asm__ __volatile__("dsb\nisb" : : : "memory");
#endif
}

char *command_line()
{
    static char line[1 << 16];
    struct {
        char *text;
        size_t room;
    } request = {line, sizeof line};
    register int operation __asm__("r0") = 0x15; // semihosting's SYS_GET_CMDLINE
    register void *argument __asm__("r1") = &request;
    __asm__ __volatile__("bkpt 0xab" : "+r"(operation) : "r"(argument) : "memory");
    return line;
}

int call_main()
{
    char *line = command_line();
    char **words = static_cast<char **>(calloc(strlen(line) + 1, sizeof *words));
    int count = 0;
    for (char *word = strtok(line, " \n"); word; word = strtok(nullptr, " \n"))
        words[count++] = word;
    return run_main(count, words);
}

void mark_the_stack()
{
    volatile uint32_t *word = reinterpret_cast<uint32_t *>(end_of_heap);
    const char *const in_use = top_of_stack - 256;
    while (reinterpret_cast<const volatile char *>(word) < in_use)
        *word++ = UNUSED_STACK;
}

unsigned long stack_used()
{
    const uint32_t *word = reinterpret_cast<const uint32_t *>(end_of_heap);
    while (*word == UNUSED_STACK)
        ++word;
    return top_of_stack - reinterpret_cast<const char *>(word);
}

// Not part of `reset`, which could otherwise touch a float register before they are on.
[[noreturn]] __attribute__((noinline)) void start()
{
    mark_the_stack();
    initialise_monitor_handles();
    for (Handler *constructor = first_constructor; constructor < end_of_constructors; ++constructor)
        (*constructor)();
    const int status = call_main();
    printf("stack used: %lu bytes\n", stack_used());
    fflush(nullptr);
    _Exit(status);
}

} // namespace

void reset()
{
    switch_on_floats();
    start();
}

extern "C" void *_sbrk(ptrdiff_t more)
{
    static char *next = start_of_heap;
    if (more > end_of_heap - next) {
        errno = ENOMEM;
        return reinterpret_cast<void *>(-1);
    }
    next += more;
    return next - more;
}

// The C library's exit calls this. It is in the start files that this program does without.
extern "C" void _fini() {}
