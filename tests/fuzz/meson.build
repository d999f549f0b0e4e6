fuzz_targets = {
  'chat': cli,
  'grpc': broker,
  'json': proto,
  'proxy': workers,
  'units': [cli, launcher],
  'wire': proto,
  'yaml': authz,
}

fuzz_shared = static_library(
  'fuzz',
  get_option('fuzzer') ? ['fuzz.c'] : ['fuzz.c', 'replay.c'],
  dependencies: proto,
  kwargs: library_settings,
)
foreach name, needs : fuzz_targets
  executable(
    'fuzz-' + name,
    name + '.c',
    dependencies: needs,
    link_whole: fuzz_shared,
    link_args: get_option('fuzzer') ? ['-fsanitize=fuzzer'] : [],
    kwargs: library_settings,
  )
endforeach
