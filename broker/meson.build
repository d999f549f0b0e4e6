broker = declare_dependency(
  link_with: static_library(
    'broker',
    files(
      'audit.c', 'broker.c', 'call.c', 'embedded.c', 'methods.c', 'nng_door.c', 'queries.c',
            'state_folder.c',
            'admin/approvals.c',
            'admin/records.c',
            'admin/reload.c',
            'admin/tokens.c',
            'jobs/accounts.c',
      'jobs/admission.c', 'jobs/consent.c',
            'jobs/control.c', 'jobs/job.c', 'jobs/lifecycle.c', 'jobs/listing.c',
      'jobs/queue.c', 'jobs/reading.c', 'jobs/record.c', 'jobs/recovery.c', 'jobs/registry.c',
      'jobs/request.c', 'jobs/review.c', 'jobs/tether.c', 'jobs/writing.c',
      'pool/attendance.c', 'pool/delivery.c', 'pool/pool.c', 'pool/worker.c',
      'store/retention.c', 'store/spool.c', 'store/sqlite.c', 'store/sqlite_audit.c',
      'store/sqlite_jobs.c', 'store/sqlite_tokens.c', 'store/store.c',
    ),
    dependencies: [authz, sqlite],
    kwargs: library_settings,
  ),
  dependencies: [authz, sqlite],
)
broker_main = files('main.c') + link_listener_sources
