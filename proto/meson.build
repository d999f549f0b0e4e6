generate_c = [
  find_program('protoc-c'), '--proto_path', '@SOURCE_ROOT@/proto',
  '--c_out', meson.current_build_dir(), '@INPUT@',
]
generated = []
subdir('sandgate/v1')
subdir('sandgate/internal/v1')

descriptor_set = custom_target(
  input: [public_protos, 'grpc/health/v1/health.proto'],
  output: 'descriptor_set.pb',
  command: [
    find_program('protoc-c'), '--proto_path', '@SOURCE_ROOT@/proto', '--include_source_info',
    '--descriptor_set_out', '@OUTPUT@', '@INPUT@',
  ],
)

generated_headers = []
foreach pair : generated
  generated_headers += pair[1]
endforeach
schema_header = custom_target(
  'schema.h',
  input: generated_headers,
  output: 'schema.h',
  command: [python, files('short_names.py'), '@OUTPUT@', '@INPUT@'],
)

proto_needs = [protobuf_c, jansson, libyaml, nng, libcrypto] + libcurl
proto_flags = []
foreach need : proto_needs
  proto_flags += need.partial_dependency(compile_args: true)
endforeach
proto_headers = declare_dependency(
  sources: [generated_headers, schema_header],
  include_directories: include_directories('.'),
  dependencies: [base_headers, proto_flags],
)
proto_library = static_library(
  'proto',
  files(
    'base64.c',
    'calls.c',
    'channel.c',
    'comparison.c',
    'daemon_options.c',
    'digest.c',
    'document.c',
    'error.c',
    'id_map.c',
    'image.c',
    'job.c',
    'json_bytes.c',
    'json_parse.c',
    'json_read.c',
    'json_write.c',
    'language.c',
    'locations.c',
    'message.c',
    'operation.c',
    'options.c',
    'result.c',
    'sandbox_store_file.c',
    'stream.c',
    'wire.c',
    'link/address.c',
    'link/client.c',
    'link/failover.c',
    'web/curl.c',
    'web/http.c',
  ),
  generated,
  c_args: '-Wno-missing-braces', # protoc-c's initializer for a oneof of bytes lacks them.
  dependencies: proto_headers,
  kwargs: library_settings,
)
proto = declare_dependency(
  link_with: proto_library,
  dependencies: [proto_headers, base, proto_needs],
)
