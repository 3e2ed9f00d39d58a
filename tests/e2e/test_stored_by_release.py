"""What users stored with release 0.1.0 still loads. It wrote no checksums."""

import numpy as np

from tests.support.inference import infer

from .harness import refused
from .models import small_table, write_external, write_file, write_model

ROWS = 140_000
# From `fenc table v.csv --key k -o users`, where the keys were 1000, 1003, 1006 and so on.
TABLE = bytes.fromhex(
    "0809120466656e633ac9020a94020a016b12076b5f696e6465781a016b220c4c6162656c456e636f6465722a560a"
    "0b6b6579735f74656e736f722a4408e0c5081007420d6b2e6b6579735f74656e736f726a2b0a086c6f636174696f"
    "6e121f66656e632d7461626c652d633861303165656634356434386337392e62696e7001a001042a5a0a0d76616c"
    "7565735f74656e736f722a4608e0c5081007420f6b2e76616c7565735f74656e736f726a2b0a086c6f636174696f"
    "6e121f66656e632d7461626c652d336136303131343962346136333438642e62696e7001a001042a350a0e646566"
    "61756c745f74656e736f722a200801100742106b2e64656661756c745f74656e736f724a08ffffffffffffffffa0"
    "01043a0a61692e6f6e6e782e6d6c12067461626c65735a100a016b120b0a09080712050a0312014e62160a076b5f"
    "696e646578120b0a09080712050a0312014e42021014420e0a0a61692e6f6e6e782e6d6c1004"
)
KEYS_FILE, VALUES_FILE = "fenc-table-c8a01eef45d48c79.bin", "fenc-table-3a601149b4a6348d.bin"


def test_a_repository_and_a_table(start_server, tmp_path):
    write_file(tmp_path / "users/model.onnx", TABLE)
    (1000 + 3 * np.arange(ROWS)).tofile(tmp_path / "users" / KEYS_FILE)
    np.arange(ROWS).tofile(tmp_path / "users" / VALUES_FILE)
    write_file(tmp_path / "cities.onnx", small_table(2))
    write_file(tmp_path / "cities/fenc.yaml", b"unknown_keys: error\nindex: sorted\n")
    write_model(tmp_path, "ads", small_table(), 3, pinned_versions=[2])
    write_external(tmp_path / "ads/2", [1, 2], [5, 6])
    # It was ignored, so its file name need not be right.
    write_file(tmp_path / "ads/config.pbtxt", b'default_model_filename: "ads.onnx"')

    server = start_server(tmp_path)

    assert server.index() == [
        ("ads", "2", "READY"),
        ("cities", "1", "READY"),
        ("users", "1", "READY"),
    ]
    outputs = infer(server.client, "users", {"k": np.int64([1003, 1000 + 3 * (ROWS - 1), 1])})
    assert outputs["k_index"].tolist() == [1, ROWS - 1, -1]
    assert (server.look_up("ads", 2), server.look_up("cities", 1)) == ([6], [2])
    with refused("INVALID_ARGUMENT", "unknown"):
        server.look_up("cities", 7)
