find_package(GTest REQUIRED)

# Tests that run once for each of these skip the ones that the CPU lacks.
set(PERCEPTA_ISAS generic avx2 avx512 avx512-bf16 neon)

add_subdirectory(unit)
add_subdirectory(ops)
