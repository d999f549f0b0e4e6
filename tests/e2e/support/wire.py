"""A client that shares no code with ours: a stock NNG REQ socket, and Google's protobuf."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path

PROTO = Path(__file__).resolve().parents[3] / "proto"
PACKAGE = "sandgate.v1"
NNG_FLAG_ALLOC = 1

# Only a test that is failing waits this many seconds.
PATIENCE = int(os.environ.get("SANDGATE_TEST_PATIENCE", 120))


class Schema:
    def __init__(self):
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

        packed = subprocess.check_output(
            ["protoc", f"--proto_path={PROTO}", "--descriptor_set_out=/dev/stdout",
             "--include_imports", *PROTO.glob("sandgate/v1/*.proto")])
        files = descriptor_pb2.FileDescriptorSet.FromString(packed).file
        self.pool = descriptor_pool.DescriptorPool()
        for file in files:
            self.pool.Add(file)
        self.class_of = getattr(message_factory, "GetMessageClass", None) \
            or message_factory.MessageFactory(self.pool).GetPrototype
        self.methods = {
            f"{service.name}/{method.name}": method
            for file in files
            for service in self.pool.FindFileByName(file.name).services_by_name.values()
            for method in service.methods
        }

    def message(self, name):
        return self.class_of(self.pool.FindMessageTypeByName(f"{PACKAGE}.{name}"))


@functools.cache
def schema():
    return Schema()


class Refused(Exception):
    def __init__(self, error):
        super().__init__(str(error))
        self.error = error


def envelope(method, body, token=""):
    return schema().message("Envelope")(method=method, token=token, body=body).SerializeToString()


def request_of(method, **fields):
    return schema().class_of(schema().methods[method].input_type)(**fields).SerializeToString()


def response_of(method, packed):
    reply = schema().message("Reply").FromString(packed)
    if reply.HasField("error"):
        raise Refused(reply.error)
    return schema().class_of(schema().methods[method].output_type).FromString(reply.body)


class Caller:
    def __init__(self, url, token, ca_file=None):
        self.token = token
        self.nng = ctypes.CDLL("libnng.so.1")
        self.socket = ctypes.c_uint32()
        self.check(self.nng.nng_req0_open(ctypes.byref(self.socket)))
        self.check(self.nng.nng_socket_set_ms(self.socket, b"recv-timeout", 1000 * PATIENCE))
        self.check(self.nng.nng_socket_set_ms(self.socket, b"req:resend-time", -1))
        dialer = ctypes.c_uint32()
        self.check(self.nng.nng_dialer_create(ctypes.byref(dialer), self.socket, url.encode()))
        if ca_file is not None:
            self.check(self.nng.nng_dialer_set_string(dialer, b"tls-ca-file", bytes(ca_file)))
        self.check(self.nng.nng_dialer_start(dialer, 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.nng.nng_close(self.socket)

    @staticmethod
    def check(status):
        if status != 0:
            raise ConnectionError(f"NNG error {status}")

    def send_bytes(self, packed):
        self.check(self.nng.nng_send(self.socket, packed, ctypes.c_size_t(len(packed)), 0))

    def send(self, method, **fields):
        self.send_bytes(envelope(method, request_of(method, **fields), self.token))

    def receive(self, method):
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        self.check(self.nng.nng_recv(self.socket, ctypes.byref(data), ctypes.byref(size),
                                     NNG_FLAG_ALLOC))
        packed = ctypes.string_at(data, size.value)
        self.nng.nng_free(data, size)
        return response_of(method, packed)

    def call(self, method, **fields):
        self.send(method, **fields)
        return self.receive(method)

    def call_packed(self, method, body):
        self.send_bytes(envelope(method, body, self.token))
        return self.receive(method)

    def refusal(self, method, body=None, **fields):
        """The error of a call that must be refused."""
        self.send_bytes(envelope(method, request_of(method, **fields) if body is None else body,
                                 self.token))
        try:
            answer = self.receive(method)
        except Refused as refused:
            return refused.error
        raise AssertionError(f"{method} was not refused: {answer}")

    def read_all(self, job_id, **fields):
        """Standard output and the result, through Read."""
        output = b""
        while True:
            progress = self.call("Jobs/Read", job_id=job_id, wait_ms=30_000, **fields)
            output += b"".join(chunk.data for chunk in progress.chunks if chunk.stream == "stdout")
            fields["offsets"] = progress.next
            if progress.HasField("result"):
                return output, progress.result
