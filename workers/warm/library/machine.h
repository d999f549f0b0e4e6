/* machine.h: Holds the instructions that the restore library needs on each kind of processor. On
 * other kinds every call fails, so no snapshot passes its trial. */
#pragma once
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Makes a system call with up to six arguments, and returns its result or a negative errno. */
#define SYSTEM_CALL(number, ...) system_call(number, (const long[6]){__VA_ARGS__})

#if defined(__x86_64__)
#include <asm/prctl.h>

static inline long system_call(long number, const long arguments[6])
{
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void thread_pointer_set(uintptr_t pointer)
{
    SYSTEM_CALL(SYS_arch_prctl, ARCH_SET_FS, (long)pointer);
}

#elif defined(__aarch64__)

static inline long system_call(long number, const long arguments[6])
{
    register long call __asm__("x8") = number;
    register long first __asm__("x0") = arguments[0];
    register long second __asm__("x1") = arguments[1];
    register long third __asm__("x2") = arguments[2];
    register long fourth __asm__("x3") = arguments[3];
    register long fifth __asm__("x4") = arguments[4];
    register long sixth __asm__("x5") = arguments[5];

    __asm__ volatile("svc 0"
                     : "+r"(first)
                     : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return first;
}

static inline void thread_pointer_set(uintptr_t pointer)
{
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

#else

static inline long system_call(long number, const long arguments[6])
{
    return -ENOSYS;
}

static inline void thread_pointer_set(uintptr_t pointer)
{
}

#endif
