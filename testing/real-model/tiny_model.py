"""Writes a llama model of random weights, small enough to answer at once. Usage: tiny_model.py FILE"""

import sys

import gguf
import numpy as np

WIDTH = 64
HEADS = 4
CONTROL_TOKENS = ["<unk>", "<s>", "</s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = [f"\u2581w{number}" for number in range(32)]


def add_vocabulary(writer: gguf.GGUFWriter) -> int:
    tokens = CONTROL_TOKENS + BYTE_TOKENS + WORDS
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(
        [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS)
        + [gguf.TokenType.BYTE] * len(BYTE_TOKENS)
        + [gguf.TokenType.NORMAL] * len(WORDS)
    )
    return len(tokens)


def add_weights(writer: gguf.GGUFWriter, vocabulary: int) -> None:
    random = np.random.default_rng(1)

    def matrix(rows: int) -> np.ndarray:
        return random.normal(0, 0.02, (rows, WIDTH)).astype(np.float32)

    # Every embedding is large in its first dimension, and only words score on that dimension. So the
    # model writes words until it is stopped, and never an end token or a broken character.
    embeddings, output = matrix(vocabulary), matrix(vocabulary)
    embeddings[:, 0] = 1
    output[-len(WORDS) :, 0] = 5
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output.weight", output)
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in [
        "attn_q",
        "attn_k",
        "attn_v",
        "attn_output",
        "ffn_gate",
        "ffn_up",
        "ffn_down",
    ]:
        writer.add_tensor(f"blk.0.{name}.weight", matrix(WIDTH))


def main(path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(16384)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    add_weights(writer, add_vocabulary(writer))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
