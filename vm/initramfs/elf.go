package initramfs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

type elfFile struct {
	processor uint16
	dynamic   bool
}

// readELF reads the two facts needed here, without the weight of debug/elf.
func readELF(name string) (elf elfFile, err error) {
	file, err := os.Open(name)
	if err != nil {
		return elf, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil {
		return elf, err
	}
	elf, ok := parseELF(head)
	if !ok {
		return elf, fmt.Errorf("%s is not a 64-bit Linux program", name)
	}
	return elf, nil
}

func parseELF(head []byte) (elf elfFile, ok bool) {
	const headerSize, atProcessor, atSegments, atSegmentCount, segmentSize, interpreter = 64, 18, 32, 56, 56, 3
	if len(head) < headerSize || !bytes.HasPrefix(head, []byte("\x7fELF\x02\x01")) {
		return elf, false
	}
	order := binary.LittleEndian
	elf.processor = order.Uint16(head[atProcessor:])
	segments := head[min(order.Uint64(head[atSegments:]), uint64(len(head))):]
	for i := range min(int(order.Uint16(head[atSegmentCount:])), len(segments)/segmentSize) {
		elf.dynamic = elf.dynamic || order.Uint32(segments[i*segmentSize:]) == interpreter
	}
	return elf, true
}
