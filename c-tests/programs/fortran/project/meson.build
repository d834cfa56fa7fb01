project('user', 'fortran')
executable('hello', 'hello.f90', dependencies: dependency('mpi', language: 'fortran', method: 'config-tool'))
