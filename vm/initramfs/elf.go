package initramfs

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"strings"
)

// An elfFile is what matters here of a program or a kernel module.
type elfFile struct {
	processor elf.Machine
	// loader is empty for a static program.
	loader string
}

func readELF(name string) (elfFile, error) {
	file, err := os.Open(name)
	if err != nil {
		return elfFile{}, err
	}
	defer func() { _ = file.Close() }()
	program, ok := parseELF(file)
	if !ok {
		return elfFile{}, fmt.Errorf("%s is not a 64-bit Linux program", name)
	}
	return program, nil
}

// parseELF takes only the 64-bit, little-endian files of the processors that podinit is built for.
func parseELF(content io.ReaderAt) (_ elfFile, ok bool) {
	file, err := elf.NewFile(content)
	if err != nil || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return elfFile{}, false
	}
	parsed := elfFile{processor: file.Machine}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			parsed.loader = strings.TrimRight(string(name), "\x00")
		}
	}
	return parsed, true
}
