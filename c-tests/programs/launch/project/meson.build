project('user', 'c', 'cpp')
executable('in_c', 'in_c.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
executable('in_cxx', 'in_cxx.cpp', dependencies: dependency('mpi', language: 'cpp', method: 'config-tool'))
