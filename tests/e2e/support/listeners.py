"""Callers for the gRPC and HTTP listeners, on stock libraries, with wire.Caller's methods."""

import contextlib
import http.client
import json
import ssl
import subprocess

from support.product import Site, free_port, wait_for
from support.wire import PACKAGE, Caller, Refused, request_of, schema

LISTENERS = ["nng", "grpc", "http"]


def response_type(method):
    return schema().class_of(schema().methods[method].output_type)


def is_streaming(method):
    return method in ("Jobs/Stream", "Jobs/Watch")


def output_of(messages, stream="stdout"):
    chunks = [chunk for message in messages for chunk in message.chunks if chunk.stream == stream]
    return b"".join(chunk.data for chunk in chunks)


def read_until(messages, text):
    seen = []
    while text not in output_of(seen):
        seen.append(next(messages))
    return seen


def verdict_of(caller, job_id):
    return wait_for(lambda: caller.call("Jobs/Get", job_id=job_id).result.verdict)


class Refusals:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def call(self, method, **fields):
        """The answer; for a stream, its first message."""
        with contextlib.closing(self.stream(method, **fields)) as answers:
            return next(answers)

    def call_packed(self, method, body):
        return next(self.answers(method, body, is_raw=True))

    def stream(self, method, **fields):
        return self.answers(method, request_of(method, **fields))

    def refusal(self, method, body=None, **fields):
        try:
            answer = next(
                self.answers(
                    method,
                    request_of(method, **fields) if body is None else body,
                    is_raw=body is not None,
                )
            )
        except Refused as refused:
            return refused.error
        raise AssertionError(f"{method} was not refused: {answer}")


class NngCaller(Caller):
    def stream(self, method, **fields):
        """NNG has no streams: its callers ask again from where they are."""
        progress = self.call(method, **fields)
        yield progress
        while not progress.HasField("result"):
            progress = self.call(
                "Jobs/Watch",
                job_id=progress.job_id,
                offsets=progress.next,
                attempt=progress.attempt,
                wait_ms=30_000,
            )
            yield progress


def error_in(failure):
    """Our error, from the google.rpc.Status in a failed call's trailers."""
    from google.protobuf import any_pb2, empty_pb2, unknown_fields

    packed = dict(failure.trailing_metadata())["grpc-status-details-bin"]
    status = {
        field.field_number: field.data
        for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(packed))
    }
    assert (status[1], status[2].decode()) == (failure.code().value[0], failure.details())
    error = schema().message("Error")()
    assert any_pb2.Any.FromString(status[3]).Unpack(error)
    return error


class GrpcCaller(Refusals):
    def __init__(self, place, token, ca_file=None):
        import grpc

        self.grpc = grpc
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if ca_file is None:
            self.channel = grpc.insecure_channel(place, options)
        else:
            trust = grpc.ssl_channel_credentials(ca_file.read_bytes())
            self.channel = grpc.secure_channel(place, trust, options)

    def close(self):
        self.channel.close()

    def start(self, method, packed, **options):
        """One answer looks on the wire like a stream of one."""
        call = self.channel.unary_stream(
            f"/{PACKAGE}.{method}", response_deserializer=response_type(method).FromString
        )
        return call(packed, metadata=self.metadata, **options)

    def answers(self, method, packed, is_raw=False):
        call = self.start(method, packed)
        try:
            yield from call if is_streaming(method) else list(call)
        except self.grpc.RpcError as failure:
            raise Refused(error_in(failure)) from failure
        finally:
            call.cancel()


class HttpCaller(Refusals):
    """Speaks JSON through protobuf's own json_format, which refuses whatever it does not know."""

    def __init__(self, place, token, ca_file=None):
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        if ca_file is None:
            self.connection = http.client.HTTPConnection(place, timeout=100)
        else:
            trust = ssl.create_default_context(cafile=ca_file)
            self.connection = http.client.HTTPSConnection(place, timeout=100, context=trust)

    def close(self):
        self.connection.close()

    def send(self, path, body=None, verb="POST", headers=None):
        if isinstance(body, dict):
            body = json.dumps(body)
        self.connection.request(
            verb,
            path,
            body,
            {"Content-Type": "application/json", **self.headers, **(headers or {})},
        )
        return self.connection.getresponse()

    def fetch(self, *arguments, **options):
        """The status, and the body as JSON."""
        response = self.send(*arguments, **options)
        return response.status, json.load(response)

    def answers(self, method, packed, is_raw=False):
        from google.protobuf import json_format

        def parse(body, message_type):
            return (
                message_type.FromString(body) if is_raw else json_format.Parse(body, message_type())
            )

        request = schema().class_of(schema().methods[method].input_type)
        body = packed if is_raw else json_format.MessageToJson(request.FromString(packed))
        response = self.send(
            f"/{PACKAGE}.{method}",
            body,
            headers={"Content-Type": "application/x-protobuf"} if is_raw else None,
        )
        if response.status != 200:
            raise Refused(parse(response.read(), schema().message("Error")))
        if not is_streaming(method):
            yield parse(response.read(), response_type(method))
            return
        with contextlib.closing(self.connection):
            for name, data in events_of(response):
                if name == "error":
                    raise Refused(json_format.Parse(data, schema().message("Error")()))
                yield json_format.Parse(data, response_type(method)())


def events_of(response):
    assert response.headers["Content-Type"] == "text/event-stream"
    fields = {}
    for line in response:
        name, _, value = line.rstrip(b"\n").partition(b": ")
        if name:
            fields[name] = value.decode()
        elif b"data" in fields:
            yield fields.pop(b"event", "message"), fields.pop(b"data")


def make_certificate(site, name="server"):
    """A self-signed one for localhost, beside the configuration."""
    site.config.parent.mkdir(parents=True, exist_ok=True)
    path = site.config.parent / f"{name}.pem"
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-days",
            "2",
            "-subj",
            f"/CN={name}",
            "-addext",
            "subjectAltName=DNS:localhost",
            "-keyout",
            path.with_suffix(".key"),
            "-out",
            path,
        ],
        check=True,
        capture_output=True,
    )
    return path


class OpenSite(Site):
    """A site whose broker serves NNG, gRPC and HTTP."""

    def open(self, config, slots=2, has_tls=False, listen=""):
        self.ports = {listener: free_port() for listener in LISTENERS}
        self.ca_file = make_certificate(self) if has_tls else None
        self.host = "localhost" if has_tls else "127.0.0.1"
        self.scheme = "tls+tcp" if has_tls else "tcp"
        nng, grpc, web = (f"127.0.0.1:{port}" for port in self.ports.values())
        config += (
            f"\nlisten: {{nng: '{self.scheme}://{nng}', grpc: '{grpc}', http: '{web}', {listen}}}"
        )
        if has_tls:
            config += "\ntls: {cert: server.pem, key: server.key}"
        self.broker = self.serve(config, slots)
        return self

    def place(self, listener):
        place = f"{self.host}:{self.ports[listener]}"
        return f"{self.scheme}://{place}" if listener == "nng" else place

    def enter(self, listener, token=""):
        kind = {"nng": NngCaller, "grpc": GrpcCaller, "http": HttpCaller}[listener]
        return self.cleanup.enter_context(kind(self.place(listener), token, self.ca_file))
