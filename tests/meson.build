executable('measure', 'bench/measure.c', dependencies: client_core)
executable('stand_in', 'bench/stand_in.c', dependencies: proto)
executable('decide', 'bench/decide.c', dependencies: authz)
executable('catalogues', 'helpers/catalogues.c', dependencies: broker)
executable(
  'library_user',
  'helpers/library_user.c',
  include_directories: include_directories('..'),
  link_with: libsandgate,
)

# tests/coverage compiles this by itself. It is named here for clang-tidy.
static_library(
  'counters',
  'helpers/counters.c',
  c_args: '-DCOUNTERS_FOLDER="counters"',
  build_by_default: false,
)

fault_wraps = []
foreach name : '''
  chdir close_range fchownat fsconfig fsmount fsopen ioctl mkdirat mount mount_setattr move_mount
  prctl setgroups sethostname setresgid setresuid setrlimit setsid signalfd symlink syscall umount2
  unshare cgroup_file_write_number fd_copy_sparse fd_write_all file_create file_set
  seccomp_export_bpf execvp
'''.split()
  fault_wraps += '-Wl,--wrap=' + name
endforeach
executable(
  'faulty-launcher',
  launcher_main,
  'helpers/faults.c',
  dependencies: launcher,
  link_args: fault_wraps,
)

unit_tests = executable(
  'unit-tests',
  files(
    'unit/main.c',
    'unit/test_accounts.c',
    'unit/test_base.c',
    'unit/test_chat.c',
    'unit/test_config.c',
    'unit/test_gate.c',
    'unit/test_host.c',
    'unit/test_judging.c',
    'unit/test_methods.c',
    'unit/test_network.c',
    'unit/test_schema.c',
  ),
  dependencies: [broker, workers, launcher, cli, dependency('cunit')],
)
test('unit', unit_tests)

# Each of these suites is linked with only the layer that it tests, and those below that.
foreach suite, needs : {
    'store': [[], broker_store],
    'queue': [files('../broker/job/queue.c'), [proto]],
    'lifecycle': [[], broker_scheduler],
  }
  test(suite, executable(
    suite + '-tests',
    'unit/main.c', 'unit/test_@0@.c'.format(suite), needs[0],
    c_args: '-DSUITE_LIST(X)=X(@0@)'.format(suite),
    dependencies: [needs[1], dependency('cunit')],
  ))
endforeach
