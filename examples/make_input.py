"""Writes a safetensors file for small_pool.json, with the standard library alone."""

import argparse
import json
import math
import random
import struct
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
file = parser.parse_args().file

header = {}
data = b""
for name, shape in {"input": [1, 8, 112, 112], "output_grad": [1, 8, 56, 56]}.items():
    count = math.prod(shape)
    header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * count]}
    data += struct.pack(f"<{count}f", *(random.random() for _ in range(count)))
text = json.dumps(header).encode()
file.write_bytes(struct.pack("<Q", len(text)) + text + data)
