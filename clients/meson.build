client_core = declare_dependency(
  link_with: static_library(
    'client_core',
    files(
      'core/connection.c',
      'core/parcel.c',
      'core/tracker.c',
      'core/transcript.c',
      'core/upload.c',
    ),
    dependencies: proto,
    kwargs: library_settings,
  ),
  dependencies: proto,
)

libsandgate = shared_library(
  'sandgate',
  files('library/client.c', 'library/running.c'),
  dependencies: client_core,
  kwargs: library_settings,
  version: meson.project_version(),
  install: true,
)
install_headers('sandgate.h')

cli = declare_dependency(
  link_with: static_library(
    'cli',
    files(
      'cli/admin/approvals.c',
      'cli/admin/audit.c',
      'cli/admin/tokens.c',
      'cli/batch/batch.c',
      'cli/batch/lines.c',
      'cli/batch/runner.c',
      'cli/batch/tally.c',
      'cli/command.c',
      'cli/daemons.c',
      'cli/held/copy.c',
      'cli/held/forward.c',
      'cli/held/sandboxes.c',
      'cli/help.c',
      'cli/interrupts.c',
      'cli/jobs/console.c',
      'cli/jobs/ending.c',
      'cli/jobs/files_in.c',
      'cli/jobs/files_out.c',
      'cli/jobs/follow.c',
      'cli/jobs/job_options.c',
      'cli/jobs/listing.c',
      'cli/jobs/run.c',
      'cli/jobs/viewer.c',
      'cli/policy/check.c',
      'cli/policy/confirm.c',
      'cli/policy/executables.c',
      'cli/policy/explain.c',
      'cli/policy/init.c',
      'cli/policy/offline.c',
      'cli/table.c',
    ),
    dependencies: [client_core, authz],
    kwargs: library_settings,
  ),
  dependencies: [client_core, authz],
)
cli_main = files('cli/main.c')
