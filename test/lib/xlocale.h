/*
 * Empty on purpose. The headers of a server built on an old glibc include <xlocale.h>, which the
 * glibc that unit tests and clang-tidy use has merged into <locale.h>.
 */
