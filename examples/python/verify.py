"""Answers the lines of `celln-authz verify --batch`, knowing only wit/authz.wit.

pip install wasmtime
celln-authz component export authz.wasm
python verify.py authz.wasm jwks.json < lines
"""

import json
import sys
from pathlib import Path
from typing import Any

from wasmtime import Engine, Store
from wasmtime.component import Component, Linker, Record, Variant


def record(members: dict[str, Any] | None, **nested: Any) -> Record | None:
    """A WIT record has the contract's names, in kebab case."""
    if members is None:
        return None
    result = Record()
    for name, value in (members | nested).items():
        kebab = "".join(f"-{c.lower()}" if c.isupper() else c for c in name)
        setattr(result, kebab, value)
    return result


def context(wire: dict[str, Any]) -> Record | None:
    route = wire.get("route")
    if route is not None:
        route = record(route, credentialSource=record(route["credentialSource"]))
    digest, parent = wire.get("requestDigest", ""), record(wire.get("parent"))
    run = record(wire, parent=parent, route=route, requestDigest=digest)
    return record(wire, binding=run, admittedBefore=wire["seenAdmissionJti"])


def verdict(result: Record | Variant) -> dict[str, str]:
    # wasmtime leaves out the result's tag: `ok` is the permit, and `err` the failure.
    match result:
        case Record():
            return {"outcome": "accept"}
        case Variant("recovered"):
            return {"outcome": "recover", "reason": "AUTH_ADMISSION_REPLAY"}
        case Variant("refused", refusal) if refusal is not None:
            code = refusal.reason.upper().replace("-", "_")
            return {"outcome": "reject", "reason": f"AUTH_{code}"}
    raise ValueError("the call broke the interface's terms")


def main(wasm: str, jwks: str) -> None:
    engine = Engine()
    store, component = Store(engine), Component.from_file(engine, wasm)
    instance = Linker(engine).instantiate(store, component)
    rules = component.get_export_index("celln:authz/rules@0.1.0")
    index = component.get_export_index("verify", rules)
    verify = instance.get_func(store, index) if index else None
    if verify is None:
        raise ValueError("the component has another interface")
    keys = Path(jwks).read_bytes()
    for line in map(json.loads, sys.stdin.buffer):
        signed = line["credential"].encode(), line["decision"].encode()
        result = verify(store, keys, *signed, context(line["context"]))
        print(json.dumps(verdict(result)))


if __name__ == "__main__":
    main(*sys.argv[1:])
