AC_INIT([user], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CXX
AC_PROG_FC
AC_FC_LIBRARY_LDFLAGS
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
