"""Confluent's serializers, driven by one JSON request a line: peer.py REGISTRY_URL

A request has a format and a topic, and either a value to write or a record, in base64,
to read. The reply has the other. The schema is the request's own, or else the one that
the registry holds for the record. What is read is also written again, to TOPIC-echo.
"""

import base64
import io
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, json_format, message_factory, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pool import DescriptorPool
from google.type import date_pb2, money_pb2, timeofday_pb2
from grpc_tools import protoc

Request = dict[str, Any]
Writer = Callable[[object, SerializationContext], bytes]
Reader = Callable[[bytes, SerializationContext], object]

BUILT_IN = [descriptor_pb2, timestamp_pb2, wrappers_pb2, meta_pb2, decimal_pb2, date_pb2, money_pb2, timeofday_pb2]
# The default asks for the topic's associations, which this registry does not have.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}

registry = SchemaRegistryClient({"url": sys.argv[1]})


def compile_proto(path: Path) -> Any:
    """Returns the descriptor that protoc makes of a file."""
    with tempfile.TemporaryDirectory() as work:
        known, out = Path(work, "known"), Path(work, "out")
        files = [descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in BUILT_IN]
        known.write_bytes(descriptor_pb2.FileDescriptorSet(file=files).SerializeToString())
        flags = [f"-I{path.parent}", f"--descriptor_set_in={known}", f"--descriptor_set_out={out}", "--include_imports"]
        assert protoc.main(["protoc", *flags, path.name]) == 0, path.read_text()
        pool = DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
            pool.Add(file)
        return pool.FindFileByName(path.name)


def frame_of(request: Request) -> Any:
    frame = SchemaId(request["format"])
    frame.from_bytes(io.BytesIO(base64.b64decode(request["record"])))
    return frame


def registered_message(request: Request) -> Any:
    frame = frame_of(request)
    text = registry.get_schema(frame.id).schema_str
    # Confluent's converter uses this option without its import, and protoc wants one.
    if "(confluent.field_meta)" in text:
        text += 'import "confluent/meta.proto";\n'
    with tempfile.TemporaryDirectory() as work:
        path = Path(work, "registered.proto")
        path.write_text(text)
        file = compile_proto(path)
    [index] = frame.message_indexes
    name = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb).message_type[index].name
    return file.message_types_by_name[name]


def protobuf(request: Request) -> tuple[Writer, Reader]:
    if "schema" in request:
        descriptor = compile_proto(Path(__file__).with_name("order.proto")).pool.FindMessageTypeByName(request["schema"])
    else:
        descriptor = registered_message(request)
    message = message_factory.GetMessageClass(descriptor)
    serializer, deserializer = ProtobufSerializer(message, registry, BY_TOPIC), ProtobufDeserializer(message, BY_TOPIC)
    return (
        lambda value, context: serializer(json_format.ParseDict(value, message()), context),
        lambda record, context: json_format.MessageToDict(deserializer(record, context), preserving_proto_field_name=True),
    )


def json_schema(request: Request) -> tuple[Writer, Reader]:
    if "schema" in request:
        references = []
        for name, text in request.get("references", {}).items():
            registry.register_schema(name, Schema(text, "JSON"))
            references.append(SchemaReference(name, name, 1))
        schema = Schema(request["schema"], "JSON", references)
    else:
        schema = registry.get_schema(frame_of(request).id)
    # Both check each value against the schema.
    return JSONSerializer(schema, registry, conf=BY_TOPIC), JSONDeserializer(schema, schema_registry_client=registry, conf=BY_TOPIC)


def answer(request: Request) -> dict[str, object]:
    write, read = {"PROTOBUF": protobuf, "JSON": json_schema}[request["format"]](request)
    topic, value = request["topic"], request.get("value")
    if "record" in request:
        value = read(base64.b64decode(request["record"]), SerializationContext(topic, MessageField.VALUE))
        topic += "-echo"
    return {"value": value, "record": base64.b64encode(write(value, SerializationContext(topic, MessageField.VALUE))).decode()}


for line in sys.stdin:
    print(json.dumps(answer(json.loads(line))), flush=True)
