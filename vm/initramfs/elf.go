package initramfs

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"slices"
)

// An elfFile is what matters here of a program or a kernel module.
type elfFile struct {
	processor elf.Machine
	dynamic   bool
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
	namesLoader := func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }
	return elfFile{processor: file.Machine, dynamic: slices.ContainsFunc(file.Progs, namesLoader)}, true
}
