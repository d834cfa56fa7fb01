lib_LTLIBRARIES = libranks.la
libranks_la_SOURCES = ranks.f90

bin_PROGRAMS = hello
hello_SOURCES = hello.cc
hello_LDADD = libranks.la $(FCLIBS)
