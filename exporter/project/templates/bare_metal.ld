/* run_model's memory on one of qemu's microcontrollers. The Makefile gives BOOT and MAIN.
 * All of it is RAM there, which qemu fills from this program, so nothing is copied at the start.
 */
ENTRY(reset)

SECTIONS
{
    .text BOOT : { KEEP(*(.vectors)) *(.text*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    ASSERT(. <= BOOT + 4M, "error: the code is larger than the emulator's 4 MiB")

    .rodata MAIN : { *(.rodata*) }
    .init_array : { first_constructor = .; KEEP(*(.init_array*)) end_of_constructors = .; }
    .data : { *(.data*) }
    .bss : { *(.bss*) *(COMMON) }

    start_of_heap = ALIGN(64);
    end = start_of_heap; /* the C library asks for this name */
    end_of_heap = MAIN + 15M;
    top_of_stack = MAIN + 16M;
    ASSERT(start_of_heap < end_of_heap, "error: the model is larger than the emulator's memory")
}
