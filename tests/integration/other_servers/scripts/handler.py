"""A TorchServe handler. It sums a tensor's rows, and measures a file."""

import zlib


def answer(request):
    # The kservev2 envelope hands over each tensor, with its data nested.
    if "datatype" in request:
        return [sum(row) for row in request["data"]]
    content = request.get("data") or request["body"]
    return {"size": len(content), "checksum": zlib.crc32(content)}


def handle(requests, context):
    return requests and [answer(request) for request in requests]
