// A plugin for qemu. Each time that the program reaches one address, it prints how many
// instructions have run. Debian packages no header for plugins, so the few calls are declared here.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern "C" {

struct Block;
using OnTranslation = void (*)(uint64_t plugin, Block *);
using OnExecution = void (*)(unsigned cpu, void *data);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, OnTranslation);
void qemu_plugin_register_vcpu_tb_exec_cb(Block *, OnExecution, int flags, void *data);
size_t qemu_plugin_tb_n_insns(const Block *);
uint64_t qemu_plugin_tb_vaddr(const Block *);

int qemu_plugin_version = API_VERSION;

static uint64_t mark, instructions;

static void count(unsigned, void *length) { instructions += reinterpret_cast<uintptr_t>(length); }

static void print_and_count(unsigned cpu, void *length)
{
    printf("\ninstructions so far: %llu\n", static_cast<unsigned long long>(instructions));
    fflush(stdout);
    count(cpu, length);
}

static void watch(uint64_t, Block *block)
{
    const OnExecution action = qemu_plugin_tb_vaddr(block) == mark ? print_and_count : count;
    void *length = reinterpret_cast<void *>(qemu_plugin_tb_n_insns(block));
    qemu_plugin_register_vcpu_tb_exec_cb(block, action, 0, length);
}

// Its one argument is mark=ADDRESS.
int qemu_plugin_install(uint64_t plugin, const void *, int, char **arguments)
{
    mark = strtoull(strchr(arguments[0], '=') + 1, nullptr, 10);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch);
    return 0;
}
}
