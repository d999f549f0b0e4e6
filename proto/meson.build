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
    'calls.c',
    'codec/base64.c',
    'codec/digest.c',
    'codec/document.c',
    'codec/json_bytes.c',
    'codec/json_parse.c',
    'codec/json_read.c',
    'codec/json_write.c',
    'codec/text_file.c',
    'codec/unknown_key.c',
    'codec/wire.c',
    'dockerfile/dockerfile.c',
    'dockerfile/expansion.c',
    'dockerfile/instructions.c',
    'error.c',
    'link/address.c',
    'link/channel.c',
    'link/client.c',
    'link/failover.c',
    'link/framing.c',
    'link/local_client.c',
    'link/network_client.c',
    'message.c',
    'model/bases.c',
    'model/comparison.c',
    'model/id_map.c',
    'model/image.c',
    'model/job.c',
    'model/language.c',
    'model/operation.c',
    'model/result.c',
    'model/sandbox_store_file.c',
    'model/stream.c',
    'model/view.c',
    'options/daemon_options.c',
    'options/locations.c',
    'options/options.c',
    'http/raw_head.c',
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

# This is a library of its own, so that only the programs that listen need OpenSSL's TLS.
proto_listen = declare_dependency(
  link_with: static_library(
    'proto_listen',
    files(
      'http/body.c',
      'http/head.c',
      'http/peer.c',
      'listen/acceptor.c',
      'listen/status.c',
      'listen/tls.c',
    ),
    dependencies: [proto, tls_libraries],
    kwargs: library_settings,
  ),
  dependencies: [proto, tls_libraries],
)
