// Answers the lines of `celln-authz verify --batch`, knowing only wit/authz.wit.
//
// celln-authz component export authz.wasm
// npx @bytecodealliance/jco transpile authz.wasm --out-dir authz
// echo '{"type": "module"}' > authz/package.json
// node verify.mjs jwks.json < lines

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { rules } from "./authz/authz.js";

/** @import { Context, Failure } from "./authz/interfaces/celln-authz-rules.js" */

/**
 * jco gives a record's members the contract's own names.
 * @param {any} wire
 * @returns {Context}
 */
function context(wire) {
	const run = { requestDigest: "", ...wire };
	return {
		...wire,
		now: BigInt(wire.now),
		binding: { tag: "expected", val: run },
		admittedBefore: wire.seenAdmissionJti,
	};
}

/**
 * @param {Uint8Array} keys
 * @param {{credential: string, decision: string, context: any}} line
 * @returns {{outcome: string, reason?: string}}
 */
function verdict(keys, line) {
	try {
		const credential = Buffer.from(line.credential);
		const decision = Buffer.from(line.decision);
		rules.verify(keys, credential, decision, context(line.context));
		return { outcome: "accept" };
	} catch (error) {
		const failure = /** @type {{payload?: Failure}} */ (error).payload;
		if (failure?.tag === "recovered") {
			return { outcome: "recover", reason: "AUTH_ADMISSION_REPLAY" };
		}
		if (failure?.tag === "refused") {
			const code = failure.val.reason.toUpperCase().replaceAll("-", "_");
			return { outcome: "reject", reason: `AUTH_${code}` };
		}
		throw error; // A mistake or a trap is no verdict.
	}
}

const keys = readFileSync(process.argv[2]);
for await (const line of createInterface({ input: process.stdin })) {
	console.log(JSON.stringify(verdict(keys, JSON.parse(line))));
}
