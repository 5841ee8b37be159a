{
  "target_defaults": {
    "cflags": ["-std=gnu11", "-Wall", "-Wextra", "-fvisibility=hidden"],
    "defines": ["_GNU_SOURCE"]
  },
  "targets": [
    {
      "target_name": "softverbs",
      "defines": ["NAPI_VERSION=8"],
      "sources": [
        "native/addon/addon.c",
        "native/addon/arguments.c",
        "native/addon/copy.c",
        "native/addon/crc32.c",
        "native/addon/crc32-kernels.c",
        "native/addon/files.c",
        "native/addon/guarded-copy.c",
        "native/addon/interfaces.c",
        "native/addon/pages.c",
        "native/addon/socket-address.c",
        "native/addon/udp-batch.c",
        "native/addon/udp-socket.c",
        "native/addon/unix-socket.c",
        "native/addon/process-memory.c",
        "native/addon/watch.c"
      ]
    }
  ]
}
