"""Runs a command with a new dma-buf from /dev/udmabuf as fd 3, then prints the SHA-256 of a mapping of its own."""
import fcntl, hashlib, mmap, os, struct, subprocess, sys

UDMABUF_CREATE = 0x40187542

size = int(sys.argv[1])
memfd = os.memfd_create("pages", os.MFD_ALLOW_SEALING)
os.ftruncate(memfd, size)
fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
request = bytearray(struct.pack("IIQQ", memfd, 0, 0, size))
os.dup2(fcntl.ioctl(os.open("/dev/udmabuf", os.O_RDWR), UDMABUF_CREATE, request), 3)
view = mmap.mmap(3, size)
subprocess.run(sys.argv[2:], pass_fds=[3], check=True)
print(hashlib.sha256(view).hexdigest())
