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
# By name: given the target, Meson would have its users need our own dependencies' headers.
import('pkgconfig').generate(
  name: 'sandgate',
  description: 'Run jobs in sandboxes through a Sandgate broker',
  libraries: ['-L${libdir}', '-lsandgate'],
)

cli = declare_dependency(
  link_with: static_library(
    'cli',
    files(
      'cli/admin/approvals.c',
      'cli/admin/audit.c',
      'cli/admin/status.c',
      'cli/admin/tokens.c',
      'cli/apparmor.c',
      'cli/batch/batch.c',
      'cli/batch/entry.c',
      'cli/batch/html.c',
      'cli/batch/junit.c',
      'cli/batch/lines.c',
      'cli/batch/markup.c',
      'cli/batch/report.c',
      'cli/batch/results_file.c',
      'cli/batch/roll.c',
      'cli/batch/runner.c',
      'cli/batch/scores.c',
      'cli/batch/source.c',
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
      'cli/jobs/languages.c',
      'cli/jobs/listing.c',
      'cli/jobs/run.c',
      'cli/jobs/viewer.c',
      'cli/policy/certificates.c',
      'cli/policy/check.c',
      'cli/policy/confirm.c',
      'cli/policy/executables.c',
      'cli/policy/explain.c',
      'cli/policy/init.c',
      'cli/policy/offline.c',
      'cli/table.c',
      'mcp/command.c',
      'mcp/excerpt.c',
      'mcp/file_tools.c',
      'mcp/job_tools.c',
      'mcp/jobs.c',
      'mcp/offer.c',
      'mcp/outcome.c',
      'mcp/protocol.c',
      'mcp/request.c',
      'mcp/server.c',
      'mcp/tools.c',
      'mcp/transport.c',
    ),
    custom_target(
      input: '../deploy/apparmor/launcher.in',
      output: 'apparmor_template.c',
      command: [embed, 'apparmor_template', '@INPUT@', '@OUTPUT@'],
    ),
    dependencies: [client_core, authz, zlib],
    kwargs: library_settings,
  ),
  dependencies: [client_core, authz, zlib],
)
cli_main = files('cli/main.c')

if meson.can_run_host_binaries()
  subdir('manual')
endif
