"""Writes a safetensors file for small_pool.json, with the standard library alone. Usage: make_input.py FILE"""

import json
import math
import random
import struct
import sys
from pathlib import Path

header = {}
data = b""
for name, shape in {"input": [1, 8, 112, 112], "output_grad": [1, 8, 56, 56]}.items():
    count = math.prod(shape)
    header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * count]}
    data += struct.pack(f"<{count}f", *(random.random() for _ in range(count)))
text = json.dumps(header).encode()
Path(sys.argv[1]).write_bytes(struct.pack("<Q", len(text)) + text + data)
