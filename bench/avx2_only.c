/* Preloaded, this hides all that came after AVX2 from a program that has no setting for that. Linux
 * makes the CPUID instruction fault, and the handler answers in its place. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(int is_allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed);
}

static void answer(int number, siginfo_t* info, void* context) {
  const unsigned avx512 = 0xDC230000;              /* In EBX. */
  const unsigned later_avx512 = 0x5842;            /* In ECX. */
  const unsigned amx_and_more_avx512 = 0x03C0010C; /* In EDX. */
  greg_t* const registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL) { /* A real fault, which comes again and ends the program. */
    signal(number, SIG_DFL);
    return;
  }
  const unsigned leaf = (unsigned)registers[REG_RAX];
  const unsigned subleaf = (unsigned)registers[REG_RCX];
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  allow_cpuid(1);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(0);
  if (leaf == 7 && subleaf == 0) {
    b &= ~avx512;
    c &= ~later_avx512;
    d &= ~amx_and_more_avx512;
  }
  if (leaf == 7 && subleaf == 1) a = d = 0; /* AVX-VNNI, bf16 and their successors. */
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
  const struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
  if (sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(0) == 0) return;
  perror("this machine cannot hold a program to AVX2");
  _exit(1);
}
