package logs

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"podinit/internal/api"
)

// Lines wait for the disk in blocks that share one header, which may be forty
// times the size of a line. A block is this many bytes (the length of the lines
// in four, and that of the header in one), then the header and the lines.
const blockStart = 5

// writeSize is about how much goes to the disk at once.
const writeSize = 512 << 10

var writeBuffers bufferPool

func appendBlock(out, header, lines []byte, tag api.LogTag) []byte {
	start := len(out)
	out = append(binary.LittleEndian.AppendUint32(out, uint32(len(lines))), 0)
	out = api.AppendLogTag(append(out, header...), tag)
	out[start+blockStart-1] = byte(len(out) - start - blockStart)
	return append(out, lines...)
}

// unpackingBlocks gives put the stored form of the blocks' lines.
func unpackingBlocks(put func([]byte) error) func([]byte) error {
	return func(blocks []byte) (err error) {
		out := writeBuffers.get()
		for len(blocks) > 0 {
			linesAt := blockStart + int(blocks[blockStart-1])
			header, end := blocks[blockStart:linesAt], linesAt+int(binary.LittleEndian.Uint32(blocks))
			for lines := blocks[linesAt:end]; len(lines) > 0; {
				if len(out) >= writeSize {
					err, out = cmp.Or(err, put(out)), out[:0]
				}
				out, lines = appendPrefixed(out, header, lines, writeSize)
			}
			blocks = blocks[end:]
		}
		defer writeBuffers.put(out)
		return cmp.Or(err, put(out))
	}
}

// appendPrefixed appends lines, each after prefix, until out holds enough. It
// returns those that are left.
func appendPrefixed(out, prefix, lines []byte, enough int) (_, left []byte) {
	for len(lines) > 0 && len(out) < enough {
		end := bytes.IndexByte(lines, '\n') + 1
		out, lines = append(append(out, prefix...), lines[:end]...), lines[end:]
	}
	return out, lines
}
